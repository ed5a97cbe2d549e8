"""The rows of a fit or of a choice of k: in the request, or behind a `source`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from service.core import pipeline
from service.core.describe import describe
from service.core.run import Run
from service.core.selection import select_k
from service.core.types import Dataset, Description, Fit, Plan, Selection
from service.distributed.source import Source, open_source
from service.operations.context import Context
from service.operations.upload import Request
from service.schemas.options import SelectOptions
from service.tables.learning import Learnt, learn


@dataclass
class Sent:
    learnt: Learnt
    sample: Dataset  # here, every row

    @property
    def n_rows(self) -> int:
        return len(self.sample.values)

    def fit(self, plan: Plan, run: Run) -> tuple[Fit, Description]:
        fit = pipeline.fit(self.sample, plan, run)
        run.progress(0.9)
        return fit, describe(fit.clustering, self.sample, fit.assignment, run)


@contextmanager
def rows_of(request: Request[Any], context: Context) -> Iterator[Sent | Source]:
    options, run = request.options, context.run(request.options.seed, 0, 0.1)
    if options.source:
        with open_source(options, context.settings, run) as source:
            yield source
    else:
        context.claim.grow(16 * request.table.n * request.table.width)
        yield Sent(*learn(request.table, options, context.settings, run))


def choose_k(rows: Sent | Source, options: SelectOptions, plan: Plan, run: Run) -> Selection:
    selection = select_k(
        rows.sample, plan, run, options.k_min, options.k_max, options.method or "auto"
    )
    if (sampled := len(rows.sample.values)) == rows.n_rows:
        return selection
    candidates = [
        each._replace(inertia=each.inertia * rows.n_rows / sampled) for each in selection.candidates
    ]
    return selection._replace(candidates=candidates, sample_size=selection.sample_size or sampled)
