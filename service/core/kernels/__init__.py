"""The hot loops, and the only place that imports Numba. A kernel trusts its input."""
