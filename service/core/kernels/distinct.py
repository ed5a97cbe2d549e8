"""Equal rows, by a hash table. The hash says where to look; only the values say what is equal."""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Hashes,
    OutHashes,
    OutIndices,
    Rows,
    as_index,
    inner,
    kernel,
)
from service.core.kernels.lanes import prefetch

FREE = -1  # a slot of the table that holds no row
AHEAD = 16  # rows, by which a slot is fetched before it is read


@inner
def _scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def hash_rows(X: Rows, salts: Hashes) -> Array:
    """(n,) hashes, equal for equal rows. `salts` holds a random number for each column."""
    hashes = np.empty(len(X), np.uint32)
    for i in range(len(X)):
        mixed = np.uint64(0)
        for j in range(X.shape[1]):
            value = np.float64(np.float64(X[i, j]) + 0.0)  # -0.0 becomes 0.0
            mixed += _scramble(value.view(np.uint64) + np.uint64(salts[j]))
        hashes[i] = mixed >> np.uint64(32)
    return hashes


@inner
def _are_equal(X: Array, a: int, b: int) -> bool:
    for j in range(X.shape[1]):  # noqa: SIM110  # Numba has no generator expressions
        if X[as_index(a), j] != X[as_index(b), j]:
            return False
    return True


@kernel
def number_rows(
    X: Rows,
    start: int,
    hashes: Hashes,
    table: OutIndices,
    first_rows: OutIndices,
    first_hashes: OutHashes,
    count: int,
    numbers: OutIndices,
) -> int:
    """Give `numbers` to the rows from `start` on, one for each hash. Equal rows share a number.

    `count` distinct rows are known so far: `first_rows` says where each first stood, and `table`
    holds their numbers. Its length is a power of two, and above that of `first_rows`.
    Returns the new count, and stops early if `first_rows` is full.
    """
    last_slot = len(table) - 1
    for i in range(len(hashes)):
        if count == len(first_rows):
            break
        prefetch(table, hashes[min(i + AHEAD, len(hashes) - 1)] & last_slot)
        row = start + i
        slot = hashes[i] & last_slot
        while table[slot] != FREE:
            known = table[slot]
            if first_hashes[known] == hashes[i] and _are_equal(X, first_rows[known], row):
                break
            slot = (slot + 1) & last_slot
        if table[slot] == FREE:
            table[slot] = count
            first_rows[count] = row
            first_hashes[count] = hashes[i]
            count += 1
        numbers[row] = table[slot]
    return count
