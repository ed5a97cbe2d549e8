"""Drawing rows, each with a chance of its own."""

import numpy as np

from service.core.kernels.compiler import Array, Indices, Vector, as_index, inner, kernel

# SplitMix64 (Steele, Lea and Flood 2014). It is a function of a counter, so a row's draw does not
# depend on the rows before it.
GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIXER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MIXER = np.uint64(0x94D049BB133111EB)


@inner
def uniform(counter: int) -> float:
    bits = np.uint64(counter) * GOLDEN_GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MIXER
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MIXER
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def draw_rows(chances: Vector, weights: Vector, first_counter: int) -> tuple[Array, Array]:
    """The rows that are taken, and their weights over their chances."""
    rows = np.empty(len(chances), np.int32)
    count = 0
    for i in range(len(chances)):
        if uniform(first_counter + i) < chances[i]:
            rows[count] = i
            count += 1
    raised = np.empty(count)
    for place in range(count):
        raised[place] = weights[rows[place]] / min(chances[rows[place]], 1.0)
    return rows[:count], raised


@kernel
def sensitivities(
    weights: Vector, labels: Indices, raw: Vector, per_raw: float, per_row: Vector
) -> Array:
    """Each row's chance of being in a coreset: a part for its distance, and one for its cluster."""
    chances = np.empty(len(weights))
    for i in range(len(weights)):
        chances[i] = weights[i] * (raw[i] * per_raw + per_row[as_index(labels[i])])
    return chances
