"""From a request's options to an algorithm's parameters, and back."""

from service.core.algorithms.contract import Algorithm, AnyAlgorithm, Offer
from service.core.algorithms.params import CHOOSING_OPTIONS, Params
from service.core.auto import OFFERS
from service.core.bounded import Sizes
from service.core.metrics import METRICS
from service.errors import Invalid
from service.schemas.options import FitOptions, SelectOptions
from service.settings import Limits
from service.tables.recipe import Learnt


def params_of(options: SelectOptions, limits: Limits) -> Params:
    """Refuses whatever can be told to be wrong without the rows."""
    algorithm = options.the_algorithm
    _check_algorithm(options, algorithm)
    params: Params = algorithm.params.from_options(options.given(*algorithm.params.options()))
    _check_k(options, params.clusters, limits)
    _check_sizes(options, params.sizes)
    return params


def _takes(algorithm: Offer, name: str) -> bool:
    return FitOptions.rules(name).suits(algorithm)


def _check_algorithm(options: SelectOptions, algorithm: Offer) -> None:
    name = algorithm.name
    for option in options.all_given():
        if not _takes(algorithm, option):
            users = ", ".join(other.name for other in OFFERS.values() if _takes(other, option))
            raise Invalid(f"{name} cannot use `{option}`, which is for {users}. Leave it out.")
    if options.method not in (None, "auto") and not isinstance(algorithm, Algorithm):
        raise Invalid(f"{name} cannot use `method`={options.method}. Leave it out.")
    if not isinstance(options, FitOptions) and not algorithm.takes_k:
        raise Invalid(f"{name} finds its own number of clusters, so there is no k to choose.")
    if options.the_metric.name not in algorithm.metrics:
        metrics = ", ".join(algorithm.metrics)
        raise Invalid(f"{name} cannot use metric={options.metric}. It takes {metrics}.")
    if options.source and not algorithm.streams:
        streaming = " or ".join(other.name for other in OFFERS.values() if other.streams)
        raise Invalid(
            f"{name} needs its rows in the request. A `source` is for algorithm={streaming}."
        )


def _check_k(options: SelectOptions, k: int | None, limits: Limits) -> None:
    if options.k_min and options.k_max and options.k_min > options.k_max:
        raise Invalid(f"k_min is {options.k_min}, above k_max {options.k_max}.")
    choosing = list(options.given(*CHOOSING_OPTIONS))
    if k and choosing:
        raise Invalid(f"`{choosing[0]}` is for choosing k, but k is given. Leave one of them out.")
    most = max(k or 1, options.k_min or 1, options.k_max or 1)
    if most > limits.max_k:
        raise Invalid(
            f"k is {most:,}, past the limit of {limits.max_k:,} (PARTITA_MAX_K). Use a smaller k."
        )


def _check_sizes(options: SelectOptions, sizes: Sizes) -> None:
    if sizes and options.source:
        raise Invalid(
            f"{sizes.in_words} needs the rows in the request, and cannot be used with a `source`."
        )
    if sizes and options.the_metric.manhattan:
        others = ", ".join(name for name, metric in METRICS.items() if not metric.manhattan)
        raise Invalid(f"{sizes.in_words} cannot be used with metric=manhattan. Use {others}.")
    sizes.require_ordered()


def resolved(
    options: FitOptions, algorithm: AnyAlgorithm, params: Params, learnt: Learnt
) -> FitOptions:
    """The options that repeat the fit, with every choice that was made for it."""
    echoed = {
        name: value
        for name, value in options.all_given().items()
        if FitOptions.rules(name).is_echoed
        and _takes(algorithm, name)
        and name not in params.options()
    }
    chosen = {
        "algorithm": algorithm.name,
        "metric": options.the_metric.name,
        "seed": options.seed or 0,
        "categories": options.categories or "auto",
        **params.as_options(),
        **learnt.as_options(),
    }
    return FitOptions.model_construct(**echoed | chosen)
