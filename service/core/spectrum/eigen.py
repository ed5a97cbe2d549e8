"""The lowest eigenpairs of a large graph: L x = value D x, where D is the diagonal of degrees.

LOBPCG (Knyazev 2001) with a multigrid preconditioner, in the stable form of Duersch, Shao, Yang
and Gu (2018). It works on D^1/2 x, for which the problem is symmetric. Vectors are columns.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from service.core.kernels.graph import WIDTH
from service.core.rows.points import gathered
from service.core.run import Run
from service.core.spectrum import tall
from service.core.spectrum.multigrid import Laplacian
from service.core.types import Floats

BLOCK = 48  # eigenvectors sought together, so that no dense problem grows with their number
TOLERANCE = 5e-5  # the estimated relative error at which an eigenvalue is settled
RATIO_TOLERANCE = 5e-4  # the same, for one that is far below the others
LABEL_TOLERANCE = 2e-2  # of the first value not sought; labels barely change below this
LEAST_NODES_A_VECTOR = 30  # in a smaller graph whose vectors are a start
MOST_ITERATIONS = 200  # for one block; one to twenty are usual
SHIFT = 0.03  # of the largest value sought, added to L so that it can be inverted
FIRST_SHIFT = 1e-4  # before any value is known; less would make the start's columns alike
ROUNDING = 1e-12  # eigenvalues below this cannot be told from 0


class Spectrum(NamedTuple):
    values: Floats  # of the random-walk Laplacian, rising from 0
    vectors: Floats  # (nodes, values)
    converged: bool = True


# From the values so far, spare ones included, the errors that are allowed in the first so many.
Tolerance = Callable[[Floats, int], Floats]


def for_ratios(values: Floats, count: int) -> Floats:
    """The choice of k compares values by their ratios, so each must be right by its own size."""
    sought = values[:count]
    beside_largest = TOLERANCE * np.maximum(sought, max(SHIFT * sought[-1], ROUNDING))
    by_own_size = np.maximum(RATIO_TOLERANCE * sought, 10 * ROUNDING)
    return np.minimum(beside_largest, by_own_size)


def for_labels(values: Floats, count: int) -> Floats:
    """Labels depend only on the vectors' span, which must hold little of any higher vector.

    Where values lie close, as for rows with many features, a small residual proves less.
    """
    following = values[: count + 1][-1]
    spread = values[-1] - values[:count]
    allowed = LABEL_TOLERANCE * np.minimum(following, 2 * spread)
    return np.asarray(np.maximum(allowed, for_ratios(values, count)))


def _block_size(wanted: int) -> int:
    """As few blocks as can hold the vectors share them evenly."""
    blocks = -(-wanted // BLOCK)
    return -(-wanted // blocks)


def block_width(wanted: int) -> int:
    """With spare vectors, which speed up the last wanted ones and catch any close behind them."""
    sought = _block_size(wanted)
    least = sought + max(sought // 3, 2)
    return -(-least // WIDTH) * WIDTH


def lowest_eigenpairs(
    laplacian: Laplacian, wanted: int, tolerance: Tolerance, guesses: Floats | None
) -> Spectrum:
    """Block by block, each one orthogonal to those before it.

    `guesses` are rough first eigenvectors, if any are at hand.
    """
    solver = _Solver(laplacian, tolerance)
    rng = np.random.default_rng(0)  # any start leads to the same answer
    values = np.empty(wanted)
    vectors = np.empty((laplacian.n, wanted))
    size = _block_size(wanted)
    width = block_width(wanted)
    start = solver.start(size, width, rng) if guesses is None else guesses[:, :width] * solver.roots
    converged = True
    for done in range(0, wanted, size):
        count = min(size, wanted - done)
        fresh = max(width - start.shape[1], 0)
        start = tall.beside(start, rng.uniform(-1, 1, (laplacian.n, fresh)))
        block = solver.refine(start, count, known=vectors[:, :done])
        values[done : done + count] = block.values[:count]
        vectors[:, done : done + count] = block.vectors[:, :count]
        start = block.vectors[:, count:].copy()  # the spare ones
        converged &= block.converged
        del block  # before the next block takes as much memory again
    tall.scale_rows(vectors, solver.inverse_roots, laplacian.run, out=vectors)
    # Equal values in different blocks may differ by the tolerance, either way.
    return Spectrum(np.maximum.accumulate(np.maximum(values, 0)), vectors, converged)


class _Solver:
    def __init__(self, laplacian: Laplacian, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
        self.laplacian = laplacian
        self.run = laplacian.run
        self.roots = np.sqrt(laplacian.degrees)[:, None]
        self.inverse_roots = 1 / self.roots

    def start(self, count: int, width: int, rng: np.random.Generator) -> Floats:
        """The vectors of the next smaller graph, if that has nodes enough to show them."""
        laplacian = self.laplacian
        if not laplacian.coarser or laplacian.coarser.n < LEAST_NODES_A_VECTOR * width:
            # A step of inverse iteration costs less than the full step that it saves.
            random = rng.uniform(-1, 1, (laplacian.n, width - 1))
            return np.hstack([self.roots, self.precondition(random, FIRST_SHIFT)])
        coarser = _Solver(laplacian.coarser, for_labels)
        start = coarser.start(count, width, rng)
        values, vectors, _ = coarser.refine(start, count, known=start[:, :0])
        vectors = gathered(vectors[:, :width] / coarser.roots, laplacian.groups, self.run)
        vectors = self._apply(laplacian.smooth, vectors, np.ones_like(self.roots), self.roots)
        return tall.beside(vectors, self._loose_nodes(values[-1], width))

    def _loose_nodes(self, below: float, most: int) -> Floats:
        """A unit vector for each node that keeps nearly all its weight to itself.

        Those are nearly eigenvectors, and the smaller graph lacks them: it groups every node.
        """
        values = self.laplacian.outward_degrees / self.laplacian.degrees
        nodes = np.flatnonzero(values <= below + ROUNDING)
        nodes = nodes[values[nodes].argsort(kind="stable")[:most]]
        vectors = np.zeros((len(values), len(nodes)))
        vectors[nodes, np.arange(len(nodes))] = 1
        return vectors

    def refine(self, start: Floats, count: int, known: Floats) -> Spectrum:
        """Improve the vectors until the first `count` are the lowest orthogonal to `known`.

        `basis` holds the vectors, and then the directions in which they last moved. `projected`
        is the matrix in that basis.
        """
        run = self.run
        basis = np.empty((len(start), 0))
        projected = np.empty((0, 0))
        directions = start
        width = start.shape[1]
        for _ in range(MOST_ITERATIONS):
            directions = _orthonormal(directions, [known, basis], run)
            images = self._times(directions)
            across = tall.inner(basis, images, run)
            among = tall.inner(directions, images, run)
            del images
            projected = np.block([[projected, across], [across.T, among]])

            values, rotation = _rayleigh_ritz(projected, width)
            projected = rotation.T @ projected @ rotation
            basis = tall.combine([basis, directions], rotation, run)

            vectors = basis[:, :width]
            residuals = _without(self._residuals(vectors, values), known, run)
            shift = max(SHIFT * values[count - 1], ROUNDING)
            directions = self.precondition(residuals, shift)
            errors = tall.inner(residuals, directions, run).diagonal()  # about each value's excess
            del residuals
            if (errors[:count] <= self.tolerance(values, count)).all():
                return Spectrum(values, vectors)
        return Spectrum(values, vectors, converged=False)

    def _times(self, vectors: Floats) -> Floats:
        return self._apply(self.laplacian.times, vectors, self.inverse_roots, self.inverse_roots)

    def _residuals(self, vectors: Floats, values: Floats) -> Floats:
        images = self._times(vectors)

        def subtract(rows: slice) -> None:
            images[rows] -= vectors[rows] * values

        return tall.by_rows(subtract, images, self.run)

    def precondition(self, residuals: Floats, shift: float) -> Floats:
        solve = partial(self.laplacian.solve, shift=shift)
        return self._apply(solve, residuals, self.roots, self.roots)

    def _apply(
        self, step: Callable[[Floats], Floats], vectors: Floats, before: Floats, after: Floats
    ) -> Floats:
        """`after * step(before * vectors)`, for as many columns at a time as the kernels take."""
        result = np.empty_like(vectors)

        def apply(first: int) -> None:
            some = slice(first, first + WIDTH)
            count = min(WIDTH, vectors.shape[1] - first)
            padded = self.laplacian.new_vectors()
            padded[:, count:] = 0
            tall.scale_rows(vectors[:, some], before, self.run, out=padded[:, :count])
            tall.scale_rows(step(padded)[:, :count], after, self.run, out=result[:, some])

        self.run.map(apply, range(0, vectors.shape[1], WIDTH))
        return result


def _rayleigh_ritz(projected: Floats, width: int) -> tuple[Floats, Floats]:
    """The lowest values, and an orthonormal rotation to their vectors and then to their moves.

    The moves span the part of the previous vectors, the first `width`, that the new ones lack.
    """
    values, rotation = np.linalg.eigh(projected)
    lowest, rest = rotation[:, :width], rotation[:, width:]
    moves = rest @ np.linalg.qr(rest[:width].T).Q
    return values[:width], np.hstack([lowest, moves])


def _orthonormal(vectors: Floats, bases: list[Floats], run: Run) -> Floats:
    """An orthonormal basis for what the vectors add to the orthonormal `bases`."""
    for _ in range(2):  # the second round removes the rounding errors of the first
        lengths = np.sqrt(tall.inner(vectors, vectors, run).diagonal())
        scales = 1 / np.where(lengths > 0, lengths, np.inf)
        for basis in bases:
            vectors = _without(vectors, basis, run)
        coefficients, least = tall.orthonormalizer(tall.inner(vectors, vectors, run), scales)
        vectors = tall.combine([vectors], coefficients, run)
        if least > tall.DEPENDENT**0.25:  # too little cancelled to leave any
            break
    return vectors


def _without(vectors: Floats, basis: Floats, run: Run) -> Floats:
    """The vectors less their projection on an orthonormal basis."""
    if not basis.size:
        return vectors
    projection = tall.combine([basis], tall.inner(basis, vectors, run), run)
    return tall.by_rows(
        lambda rows: np.subtract(vectors[rows], projection[rows], out=projection[rows]),
        projection,
        run,
    )
