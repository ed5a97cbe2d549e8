"""Wide centres as bytes, which find rows' nearest centres sooner than float32 does."""

import numpy as np

from service.core.kernels.codes import CROWDED, encode, nearest_by_codes
from service.core.kernels.lanes import MULTIPLIES_BYTES, SINGLES
from service.core.kernels.nearest import nearest
from service.core.types import Floats, Ints

# Below these, encoding costs more than the quicker products save.
LEAST_ROWS = 256
LEAST_FEATURES = 32
LEAST_CELLS = 2**14  # of the centres
MOST_FEATURES = 2**16  # the products of longer codes could overflow an int32


def code_words(d: int) -> int:
    """The int32 that hold one code: a byte for each feature, padded to whole vectors."""
    return (d + -d % SINGLES) // 4


class Codebook:
    """(k, d) centres with their codes, made once for all blocks. For squared distance only."""

    def __init__(self, centers: Floats, origin: Floats | None = None) -> None:
        k, d = centers.shape
        self.centers = centers
        self.origin = centers.mean(axis=0) if origin is None else origin
        self.codes = np.zeros((k, code_words(d)), np.int32)
        self.scales = np.empty((3, k), np.float32)
        encode(centers, self.origin, self.codes, self.scales)
        self.excess = 128 * self.codes.view(np.int8).sum(axis=1, dtype=np.int32)

    def nearest(self, values: Floats, rows: Ints, among: Ints | None = None) -> tuple[Ints, Floats]:
        """For each of `rows`, its nearest centre (the first of a tie) and its margin.

        `among` numbers the centres to choose from, if not all.
        """
        among = np.arange(len(self.centers), dtype=np.int32) if among is None else among
        labels = np.empty(len(rows), np.int32)
        margins = np.empty(len(rows))
        encoded = self.origin, self.codes, self.scales, self.excess
        if nearest_by_codes(values, rows, among, self.centers, *encoded, labels, margins):
            crowded = labels == CROWDED
            found = nearest_among(values, rows[crowded], self.centers, among, manhattan=False)
            labels[crowded], margins[crowded] = found
        return labels, margins


def nearest_among(
    values: Floats, rows: Ints, centers: Floats, among: Ints, manhattan: bool
) -> tuple[Ints, Floats]:
    """As `Codebook.nearest`, by the float32 screen."""
    places = np.empty(len(rows), np.int32)
    margins = np.empty(len(rows))
    nearest(values, rows, centers[among], manhattan, places, margins)
    return among[places], margins


def codebook_for(n: int, centers: Floats, manhattan: bool) -> Codebook | None:
    """A codebook, if it would be the quicker way to label n rows on this processor."""
    is_wide = LEAST_FEATURES <= centers.shape[1] <= MOST_FEATURES
    is_large = n >= LEAST_ROWS and centers.size >= LEAST_CELLS
    if manhattan or not (MULTIPLIES_BYTES and is_wide and is_large):
        return None
    codebook = Codebook(centers)
    return codebook if np.isfinite(codebook.scales).all() else None
