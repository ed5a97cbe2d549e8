"""Products of matrices with many rows and few columns, on the shared threads."""

from collections.abc import Callable

import numpy as np

from service.core.run import Run
from service.core.types import Floats

DEPENDENT = 1e-12  # a direction with less of the squared length than this is rounding error
TASK_CELLS = 2**17  # values of a tall matrix that a thread takes at a time
LEAST_TASK_ROWS = 512  # fewer make slow products
PARTIAL_SUMS = 8  # of a product; fixed, so that it does not depend on the number of threads


def _row_spans(*matrices: Floats) -> list[slice]:
    columns = sum(matrix.shape[1] for matrix in matrices)
    step = max(TASK_CELLS // max(columns, 1), LEAST_TASK_ROWS)
    return [slice(first, first + step) for first in range(0, len(matrices[0]), step)]


def by_rows(work: Callable[[slice], object], matrix: Floats, run: Run) -> Floats:
    """The matrix, after `work` has written to each span of its rows."""
    run.map(work, _row_spans(matrix))
    return matrix


def scale_rows(matrix: Floats, scales: Floats, run: Run, out: Floats) -> None:
    """Fill `out` with each row times its entry in the (n, 1) `scales`."""
    by_rows(lambda rows: np.multiply(matrix[rows], scales[rows], out=out[rows]), out, run)


def beside(a: Floats, b: Floats) -> Floats:
    """The columns of both."""
    return np.hstack([a, b]) if b.size else a


def inner(a: Floats, b: Floats, run: Run) -> Floats:
    """a.T @ b, in tasks that can be cancelled."""
    spans = _row_spans(a, b)

    def add_up(first: int) -> Floats:
        total = np.zeros((a.shape[1], b.shape[1]))
        for rows in spans[first::PARTIAL_SUMS]:
            run.check()
            total += np.dot(a[rows].T, b[rows])  # `@` keeps the GIL if its result is small
        return total

    return np.asarray(sum(run.map(add_up, range(min(PARTIAL_SUMS, len(spans))))))


def combine(parts: list[Floats], coefficients: Floats, run: Run) -> Floats:
    """hstack(parts) @ coefficients, in tasks that can be cancelled."""
    result = np.empty((len(parts[0]), coefficients.shape[1]))
    parts = [part for part in parts if part.size] or parts

    def combine_rows(rows: slice) -> None:
        first = parts[0].shape[1]
        np.matmul(parts[0][rows], coefficients[:first], out=result[rows])
        for part in parts[1:]:
            result[rows] += part[rows] @ coefficients[first : first + part.shape[1]]
            first += part.shape[1]

    run.map(combine_rows, _row_spans(*parts))
    return result


def orthonormalizer(products: Floats, scales: Floats) -> tuple[Floats, float]:
    """The coefficients that make orthonormal the vectors with these inner products, and the least
    share of squared length that a direction had. `scales` is one over the vectors' lengths."""
    squares, axes = np.linalg.eigh(products * scales * scales[:, None])
    kept = squares > DEPENDENT
    return scales[:, None] * axes[:, kept] / squares[kept] ** 0.5, squares[kept].min(initial=1)
