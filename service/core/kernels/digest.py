"""One pass over a labelling, for profiles and samples."""

import numpy as np

from service.core.kernels.compiler import Array, Indices, Vector, as_index, as_int, kernel

TYPICAL = 3


@kernel
def digest(labels: Indices, distances: Vector, weights: Vector, k: int) -> tuple[Array, Array]:
    """By cluster: (k, 4) sums of 1, w, w x distance and w x distance^2, and its nearest rows."""
    sums, typical = np.zeros((k, 4)), np.empty((k, TYPICAL), np.int32)
    nearest = np.empty((k, TYPICAL))
    for c in range(k):
        for place in range(TYPICAL):
            typical[c, place], nearest[c, place] = -1, np.inf
    for i in range(len(labels)):
        if labels[i] < 0:
            continue
        c, weight, far = as_index(labels[i]), weights[i], distances[i]
        sums[c, 0] += 1
        sums[c, 1] += weight
        sums[c, 2] += weight * far
        sums[c, 3] += weight * far * far
        if far < nearest[c, TYPICAL - 1]:
            place = TYPICAL - 1
            while place and far < nearest[c, place - 1]:
                typical[c, place], nearest[c, place] = typical[c, place - 1], nearest[c, place - 1]
                place -= 1
            typical[c, place], nearest[c, place] = i, far
    return sums, typical


@kernel
def pick_by_cluster(labels: Indices, sizes: Indices, quotas: Indices) -> Array:
    """Exactly its quota of each cluster's rows, evenly by chance (Knuth's algorithm S)."""
    left, wanted, count = sizes.copy(), quotas.copy(), 0
    rows, state = np.empty(len(labels), np.int32), np.uint64(1)
    for i in range(len(labels)):
        if labels[i] >= 0:
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            c = as_index(labels[i])
            if as_int(state >> np.uint64(33)) * left[c] < as_int(wanted[c]) << 31:
                rows[count], count = i, count + 1
                wanted[c] -= 1
            left[c] -= 1
    return rows[:count]
