"""The rows of a fit or of a choice of k: in the request, or behind a `source`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from service.core.fitting import Rows
from service.core.placing import place
from service.core.types import Dataset
from service.distributed.source import open_source
from service.operations.context import Context
from service.operations.upload import Request, allowance_of
from service.schemas.options import SelectOptions
from service.tables.allowance import Allowance
from service.tables.read.pages import release_arrow_pages
from service.tables.recipe.learning import Learnt, conclude, draft, learn
from service.tables.recipe.shedding import reads_spellings, without_encoded
from service.tables.recipe.survey import survey_encoded
from service.tables.table import LONG_ROWS
from service.tables.write import FILE_FORMS

PREPARED = 0.1  # a job's progress by then


@contextmanager
def prepared_rows(
    request: Request[Any], options: SelectOptions, context: Context
) -> Iterator[tuple[Learnt, Rows]]:
    """Learn the recipe, and put the rows in the metric's space. A source stays open meanwhile."""
    run = context.run(options.seed)
    if options.source:
        with open_source(options, context.settings, run) as prepared:
            context.progress = PREPARED
            yield prepared
    else:
        learnt, dataset = _learn(request, options, allowance_of(context))
        context.progress = PREPARED
        yield learnt, Rows(place(dataset, options.the_metric, run))


def _learn(
    request: Request[Any], options: SelectOptions, allowance: Allowance
) -> tuple[Learnt, Dataset]:
    """Frees the body and the columns on the way, unless the answer is to repeat them."""
    if request.wanted in FILE_FORMS:
        return learn(request.table, options, allowance)
    drafted = draft(request.table, options, allowance)
    recipe = drafted.recipe
    if not reads_spellings(request.table, recipe):
        request.drop_body(allowance)
    values = recipe.encode(request.table, recipe.locate(request.table), [], allowance)
    request.drop_body(allowance)
    request.sent = without_encoded(request.table, recipe, values, allowance)
    if len(values) >= LONG_ROWS and request.table.matrix is None:
        release_arrow_pages()
    whole = survey_encoded(values, request.table, recipe, options, allowance)
    return conclude(drafted, whole, options, allowance)
