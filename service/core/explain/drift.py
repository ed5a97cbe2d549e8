"""How new rows differ from those that a model was fitted on."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from service.core.explain.column_drift import ColumnDrift
from service.core.explain.outliers import are_outliers
from service.core.explain.profiles import Profiles, spreads_of
from service.core.fitting import Labelling
from service.core.types import Floats, Ints, about


@dataclass(frozen=True)
class ClusterDrift:
    label: int
    fitted_share: float
    share: float
    distance_ratio: float | None


@dataclass(frozen=True)
class Drift:
    share_shift: Annotated[
        float, about("The share of rows that would have to change cluster to match the fit.")
    ]
    distance_ratio: Annotated[
        float | None, about("The root mean square distance to centres, over the fit's.")
    ]
    outlier_share: float
    clusters: list[ClusterDrift]
    columns: Annotated[list[ColumnDrift], about("The model's columns, worst first.")]


def drift(
    profiles: Profiles,
    fitted_weights: Floats,
    labels: Ints,
    new: Labelling,
    outlier_scores: Floats,
    columns: list[ColumnDrift],
) -> Drift:
    """`labels` are the clusters' public ones, by position."""
    fitted_shares = fitted_weights / (fitted_weights.sum() or 1)
    shares = new.totals.weights / (new.totals.weights.sum() or 1)
    spreads = spreads_of(new.totals)
    clusters = [
        ClusterDrift(
            label=int(labels[c]),
            fitted_share=float(fitted_shares[c]),
            share=float(shares[c]),
            distance_ratio=_ratio(spreads[c], profiles.spreads[c]) if shares[c] else None,
        )
        for c in labels.argsort()
    ]
    spread = np.sqrt(shares @ spreads**2)
    fitted_spread = np.sqrt(fitted_shares @ profiles.spreads**2)
    return Drift(
        share_shift=float(np.abs(shares - fitted_shares).sum() / 2),
        distance_ratio=_ratio(spread, fitted_spread) if shares.any() else None,
        outlier_share=float(are_outliers(outlier_scores).mean()),
        clusters=clusters,
        columns=columns,
    )


def _ratio(new: float, old: float) -> float | None:
    return float(new) / float(old) if old else None
