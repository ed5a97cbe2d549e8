"""A mixture of Gaussians, fitted by EM from k-means starts, with its covariance chosen by BIC
(Fraley and Raftery 2002)."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, cast

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.contract import Algorithm, Details, Fit
from service.core.algorithms.params import LloydParams, SearchParams, option
from service.core.lloyd import Ending
from service.core.mixture.covariances import FORMS, Form, FormName, blur_of
from service.core.mixture.em import EM, Estimate, TiledRows
from service.core.mixture.gaussians import Gaussians, chunk_spans
from service.core.mixture.starts import brief_partition, round_start, sphered_starts
from service.core.partition import Partition
from service.core.rows import Nearest, Points, count_distinct
from service.core.run import WAITING_CELLS
from service.core.search.moves import could_improve
from service.core.search.sampling import coreset
from service.core.types import FLOAT_BYTES, Cost, about
from service.errors import Invalid, Notice

STARTS = {"fast": 1, "balanced": 4, "thorough": 20}
LEAST_GAIN = {"fast": 1e-3, "balanced": 3e-4, "thorough": 1e-6}  # in log likelihood, for each row
SAMPLE_ROWS = 2**11  # on which starts are compared, at least
SAMPLE_ROWS_A_CLUSTER = 128
KMEANS_ECONOMY = 16  # k-means searches so many times less, since EM moves its centres anyway
START_ITERATIONS = 10  # from each start, before the starts are compared
FORM_ITERATIONS = 1  # on every row, before the forms are compared
LEAST_CAP = 10  # times the weight of a heavy row: a lesser cap would touch ordinary weights
MOST_CORRELATED = 1536  # features. Inverting a larger covariance could not be cancelled in time
USUAL_ITERATIONS = 30  # for the estimate of cost
SAMPLE_COPIES = 3  # as drawn, centred and sphered
ROW_BYTES = 64  # a row's scaled weight, label and distance, in parts and joined
COVARIANCE_COPIES = 16  # the sums of each thread and of the best starts, and the steps to invert


@dataclass(frozen=True, kw_only=True)
class MixtureParams(SearchParams):
    covariance: Literal["auto", FormName] = option(
        "auto", "For `gaussian_mixture`: the clusters' shapes. Default: `auto`, the best by BIC."
    )


@dataclass(frozen=True)
class Evidence(Details):
    bic: Annotated[
        dict[FormName, float],
        about("Of each `covariance` that was tried. Lower is better."),
    ]


class Candidate(NamedTuple):
    em: EM
    found: Estimate

    @property
    def bic(self) -> float:
        return self.em.bic(self.found)


class Search:
    """Its starts are drawn once, so a form is fitted alike whether it was named or not."""

    def __init__(self, points: Points, params: MixtureParams, forms: list[Form]) -> None:
        self.params = params
        k = params.k
        roughly = LloydParams(k=k, init=params.init, economy=max(KMEANS_ECONOMY, params.economy))
        pilot = kmeans.solve(points, roughly).partition
        sample = _sample(points, pilot)
        blur = blur_of(points, sample)
        self.rows = TiledRows(points, blur, k)
        self.sample = self.rows if sample is points else TiledRows(sample, blur, k)

        # Unless `n_init` insists, a clear k-means solution is the only start.
        is_unclear = k > 1 and could_improve(points, pilot)
        count = _start_count(params) if params.n_init or is_unclear else 1
        others = [brief_partition(sample, k, params.init) for _ in range(count - 1)]
        self.starts = [round_start(each, self.rows) for each in [pilot, *others]]
        self.sphered_starts = []
        if count > 1 and k > 1 and any(form.is_correlated for form in forms):
            count = count if sample is points else count // 2  # many rows leave less to luck
            self.sphered_starts = sphered_starts(sample, k, params.init, count, self.rows)

    def try_form(self, form: Form) -> Candidate:
        """Fitted far enough to be compared with other forms."""
        em = EM(self.rows, form)
        starts = self.starts + self.sphered_starts if form.is_correlated else self.starts
        if len(starts) == 1:
            found = em.expect(starts[0])
        elif self.sample is self.rows:
            found = self._best_of(starts, em)
        else:
            # Many parameters may have fitted the sample's noise, which the other rows then show.
            best = self._best_of(starts, EM(self.sample, form))
            found = max(em.expect(starts[0]), em.expect(best.mixture), key=_merit)
        steps = self.params.most_iterations if self.sample is self.rows else FORM_ITERATIONS
        return Candidate(em, em.settle(found, LEAST_GAIN[self.params.effort], steps))

    def _best_of(self, starts: list[Gaussians], em: EM) -> Estimate:
        """A few steps from each start tell which deserves the rest (Biernacki et al. 2003)."""
        briefly = min(START_ITERATIONS, self.params.most_iterations)

        def tried(start: Gaussians) -> Estimate:
            return em.settle(em.expect(start), LEAST_GAIN["fast"], briefly)

        k, d = starts[0].centers.shape
        return max(em.rows.run.stream(tried, starts, em.rows.n + em.form.cells(k, d)), key=_merit)


def fit(points: Points, params: MixtureParams) -> Fit:
    points, about_weights = _with_capped_weights(points)
    forms = _forms(points, params)
    # The richest form takes longest, so it starts first.
    candidates = points.fit_each(Search(points, params, forms).try_form, forms[::-1])[::-1]
    em, found = min(candidates, key=lambda each: each.bic)
    least_gain = LEAST_GAIN[params.effort]
    found = em.settle(found, least_gain, params.most_iterations)

    bics = {each.em.form.name: each.bic for each in [*candidates, Candidate(em, found)]}
    mean_log_density = found.log_likelihood / points.n - em.rows.log_integral(found.mixture)
    ending = Ending(max(found.n_iter, 1), converged=found.gain <= least_gain)
    return Fit(
        state=found.mixture,
        params=replace(params, covariance=em.form.name, max_iter=params.most_iterations),
        objective=-mean_log_density * points.moments.mass,
        ending=ending,
        details=Evidence(bics),
        notices=params.notices_of(ending) + about_weights + _about_spare_clusters(found),
        assignment=Nearest(found.labels, points.raw_to_own(found.labels, found.mixture.centers)),
    )


def _with_capped_weights(points: Points) -> tuple[Points, list[Notice]]:
    """A few rows with most of the weight would leave the others too little to have a shape.

    As in truncated importance sampling (Ionides 2008), the cap grows with the root of the rows.
    """
    if points.given_weights is None:
        return points, []
    few = math.isqrt(points.n)
    cap = max(few, LEAST_CAP) * np.partition(points.weights, -few)[-few]
    count = np.count_nonzero(points.weights > cap)
    if not count:
        return points, []
    message = (
        f"The weight of {count:,} of the distinct rows was capped at {cap:g}, so that the others "
        "still shape the Gaussians. To count all weights in full, use `algorithm=kmeans` or `ward`."
    )
    capped = Points(points.values, np.minimum(points.weights, cap), points.metric, points.run)
    return capped, [Notice("heavy_rows", message)]


def _merit(found: Estimate) -> tuple[bool, float]:
    """The higher the better. A mixture with an empty cluster loses to any without."""
    return bool(found.sums.sizes.all()), found.log_likelihood


def _forms(points: Points, params: MixtureParams) -> list[Form]:
    """The one that was named, or those that the rows are enough for."""
    allowed = [form for form in FORMS.values() if form.height(points.d) <= MOST_CORRELATED]
    if params.covariance == "auto":
        return [
            form
            for form in allowed
            if form.is_round or form.count(params.k) * form.rows_needed(points.d) <= points.n
        ]
    if FORMS[params.covariance] not in allowed:
        raise Invalid(
            f"covariance={params.covariance} takes at most {MOST_CORRELATED:,} features, and there "
            f"are {points.d:,}. Use covariance=diagonal."
        )
    return [FORMS[params.covariance]]


def _sample_size(k: int) -> int:
    return max(SAMPLE_ROWS, SAMPLE_ROWS_A_CLUSTER * k)


def _sample(points: Points, pilot: Partition) -> Points:
    """A weighted sample that keeps small clusters, or all the rows if they are few."""
    k = len(pilot.centers)
    if points.n <= 2 * _sample_size(k):
        return points
    sample = coreset(points, pilot.checkpoint, _sample_size(k))
    return sample if count_distinct(sample, k) == k else points


def _start_count(params: MixtureParams) -> int:
    return params.n_init or math.ceil(STARTS[params.effort] / params.economy**0.25)


def _about_spare_clusters(found: Estimate) -> list[Notice]:
    if not found.is_cut_short:
        return []
    message = "The fit stopped where a cluster was about to lose its last row. Lower k."
    return [Notice("centers_merged", message)]


def cost(points: Points, params: MixtureParams) -> Cost:
    """An iteration whitens each row for each covariance, and then adds it to the moments."""
    k, d = params.k, points.d
    starts = 2 * _start_count(params)
    iterations = min(USUAL_ITERATIONS, params.most_iterations)
    sample_steps = starts * START_ITERATIONS + iterations
    sample_rows = min(points.n, 2 * _sample_size(k))
    cells = sum(form.cells(k, d) for form in _forms(points, params))
    row_steps = sample_steps * sample_rows + iterations * points.n + (sample_steps + iterations) * d
    start = kmeans.search_cost(points, LloydParams(k=k, effort="fast"))
    by_row = (ROW_BYTES + FLOAT_BYTES * d) * (points.n + SAMPLE_COPIES * sample_rows)
    waiting = min(len(chunk_spans(points, k, d)) * cells, WAITING_CELLS) * points.run.threads
    return Cost(
        memory=start.memory + by_row + FLOAT_BYTES * (COVARIANCE_COPIES * cells + waiting),
        work=start.work + row_steps * cells,
    )


ALGORITHM = Algorithm(
    name="gaussian_mixture",
    params=MixtureParams,
    fit=fit,
    state=Gaussians,
    details=Evidence,
    metrics=("euclidean",),
    cost=cost,
    cheaper_choice="covariance=diagonal, or algorithm=kmeans",
    merges_copies=True,
    sweep_rows=4_000,
    bic=lambda fitted: min(cast(Evidence, fitted.details).bic.values()),
)
