"""Neighbour searches in memory linear in rows, for the algorithms that follow density."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from service.core.kernels.graph import number_components, unite_pairs
from service.core.kernels.lanes import DOUBLES
from service.core.kernels.radius import (
    find_roots,
    first_members,
    group_leaves,
    link_neighbors,
    number_by_appearance,
    weigh_neighbors,
)
from service.core.kernels.searches import LONGEST_LIST, NO_ROW, nearest_rows, sort_heaps
from service.core.kernels.splits import split_nodes
from service.core.kernels.tiles import padded, tiled
from service.core.kernels.tree import (
    END,
    NONE,
    RIGHT,
    START,
    STEPS_LEFT,
    STOP,
    TILE,
    new_cursor,
    node_sums,
)
from service.core.rows import Points
from service.core.rows.blocks import even_spans
from service.core.rows.points import gathered
from service.core.run import Run
from service.core.types import Cost, Floats, Ints, Mask

TASK_TILES = 64  # tiles of queries that a thread takes at a time
COPIED_TILES = 2**12  # the same, where their rows are only copied
TASK_LINKS = 2**16  # that a thread unites at a time
CALL_CELLS = 2**22  # values that a kernel reads between two checks for cancellation
ROW_OVERHEAD = 8  # handling a row costs about as much as this many more features
SUBTREE_CELLS = 2**17  # a subtree of this size fits in a core's cache, and is built in one call
SHARES_A_THREAD = 4  # tasks: enough to even out the work, and few, since each needs the GIL
REFINEMENT = 8  # each round of weighing opens nodes this many times smaller
PROBE_TILES = 16  # tiles whose search foretells the work of all


class Neighbors(NamedTuple):
    rows: Ints  # (queries, count), nearest first; NO_ROW past the radius
    raw: Floats  # (queries, count) squared or Manhattan distances


class Tree:
    """A k-d tree. `values` and `tiles` hold the rows in tree order, and `order` their numbers."""

    def __init__(self, points: Points) -> None:
        self.manhattan = points.metric.manhattan
        self.tiles = tiled(points.values)
        self.values = np.empty((points.n, points.d))
        self.order = np.arange(points.n, dtype=np.int32)
        self.nodes = np.zeros((_node_count(points.n), 4), np.int32)
        self.boxes = np.empty((len(self.nodes), 2 * points.d))
        self.nodes[0, STOP] = points.n
        level = [range(len(self.nodes))]
        while level:
            level = [half for halves in points.run.map(self._grow, level) for half in halves]

    def _grow(self, subtree: range) -> list[range]:
        """Build a small subtree whole. Of a large one, split the root and return the halves."""
        root = subtree.start
        start, stop = self.nodes[root, [START, STOP]]
        if len(subtree) == 1 or self.values[start:stop].size <= SUBTREE_CELLS:
            self._split(subtree)
            return []
        self._split(subtree[:1])
        right = int(self.nodes[root, RIGHT])
        return [range(root + 1, right), range(right, subtree.stop)]

    def _split(self, nodes: range) -> None:
        arrays = self.tiles, self.order, self.nodes, self.boxes, self.values
        split_nodes(*arrays, nodes.start, nodes.stop)

    @property
    def batches(self) -> list[range]:
        """The tiles' numbers, in tasks for threads."""
        return self.batches_of(TASK_TILES)

    def batches_of(self, size: int) -> list[range]:
        tiles = range(len(self.tiles))
        return [tiles[first : first + size] for first in tiles[::size]]

    @property
    def shares(self) -> list[range]:
        """As `batches`, but few, for work whose memory does not grow with a task."""
        count = SHARES_A_THREAD * Run.threads
        return self.batches_of(max(math.ceil(len(self.tiles) / count), TASK_TILES))

    def span_of(self, tiles: range) -> tuple[int, int]:
        """Where these tiles' rows start and stop."""
        return tiles.start * DOUBLES, min(tiles.stop * DOUBLES, len(self.order))

    def unsorted(self, by_tree_order: Ints, run: Run) -> Ints:
        """Back in the order of the rows as they were given."""
        result = np.empty_like(by_tree_order)

        def put(tiles: range) -> None:
            result[self.order[rows_of(tiles)].astype(np.intp)] = by_tree_order[rows_of(tiles)]

        run.map(put, self.batches_of(COPIED_TILES))
        return result

    def walk(self, search: Callable[..., None], tiles: range, run: Run, *arguments: Any) -> int:
        """Run a walk's kernel for these tiles of queries, and count its steps."""
        most_steps = max(CALL_CELLS // (self.values.shape[1] + ROW_OVERHEAD), 1)
        tree = self.values, self.nodes, self.boxes, self.manhattan
        cursor = new_cursor(tiles)
        steps = 0
        while cursor[TILE] < cursor[END]:
            run.check()
            cursor[STEPS_LEFT] = most_steps
            search(cursor, *tree, *arguments)
            steps += most_steps - int(cursor[STEPS_LEFT])
        return steps

    def nearest(
        self,
        queries: "Tree",
        count: int,
        run: Run,
        radius: float = np.inf,
        among: Mask | None = None,
    ) -> Neighbors:
        """Each query's nearest rows within the raw radius. Ties go to the lower row number.

        The queries come as a tree so that each tile of them lies close together. `among` marks, in
        tree order, the only rows that count.
        """
        found = _no_neighbors(len(queries.order), count, radius)
        numbers = self.order if among is None else np.where(among, self.order, np.int32(NO_ROW))

        def search(tiles: range) -> None:
            some = rows_of(tiles)
            heaps, _ = self._nearest_heaps(queries, tiles, count, radius, numbers, run)
            _sort(heaps, run)
            found.rows[queries.order[some]] = heaps.rows
            found.raw[queries.order[some]] = heaps.raw

        # A few queries in a large tree lie far apart, so a few tiles of them make a task.
        for_threads = len(queries.tiles) / SHARES_A_THREAD / run.threads
        worth_a_task = TASK_TILES * len(queries.order) / len(self.order)
        task_tiles = min(math.ceil(max(for_threads, worth_a_task)), TASK_TILES)
        run.map(search, queries.batches_of(task_tiles))
        return found

    def own_nearest(self, tiles: range, count: int, run: Run) -> Neighbors:
        """For these tiles of the tree's own rows, the nearest rows by their places in the tree."""
        heaps, _ = self._nearest_heaps(self, tiles, count, np.inf, self.places, run)
        _sort(heaps, run)
        return heaps

    @cached_property
    def places(self) -> Ints:
        return np.arange(len(self.order), dtype=np.int32)

    def _nearest_heaps(
        self, queries: "Tree", tiles: range, count: int, radius: float, numbers: Ints, run: Run
    ) -> tuple[Neighbors, int]:
        """The unsorted neighbours of some tiles of queries, and the steps taken to find them.

        The tree's rows go by these `numbers`.
        """
        values = queries.values[rows_of(tiles)]
        heaps = _no_neighbors(len(values), count, radius)
        asking = values, queries.tiles[tiles.start : tiles.stop]
        arguments = self.tiles, numbers, *asking, *heaps
        return heaps, self.walk(nearest_rows, range(len(tiles)), run, *arguments)

    def are_dense(self, weights: Floats | None, radius: float, enough: float, run: Run) -> Mask:
        """Which rows, in tree order, have enough weight within the raw radius, their own included.

        Where that takes many rows, large nodes first bound the weight from both sides. Smaller
        ones are opened only for the rows that those bounds leave undecided.
        """
        n = len(self.order)
        if weights is None:
            weights = np.ones(len(self.tiles) * DOUBLES)
        else:
            weights = padded(gathered(weights, self.order, run))
        node_weights = node_sums(self.nodes, weights)
        given = self.tiles, radius, weights, node_weights, float(enough)

        def weigh(inside: Floats, unopened_rows: int) -> Floats:
            """Adds to `inside`, for rows that lack weight there. Returns the weight in doubt."""
            doubtful = np.zeros(len(inside))
            arguments = *given, unopened_rows, inside, doubtful
            run.map(lambda tiles: self.walk(weigh_neighbors, tiles, run, *arguments), self.shares)
            return doubtful

        is_sparse = np.zeros(len(weights), bool)
        inside = np.zeros(len(weights))  # a row that is decided starts with enough
        rows_needed = int(n * (enough / max(node_weights[0], enough)))
        unopened_rows = rows_needed // REFINEMENT
        while unopened_rows >= 2 * DOUBLES:
            doubtful = weigh(inside, unopened_rows)
            is_sparse |= inside + doubtful < enough
            inside = np.where(is_sparse | (inside >= enough), float(enough), 0.0)
            unopened_rows //= REFINEMENT
        weigh(inside, unopened_rows=0)
        return np.asarray((inside >= enough) & ~is_sparse)[:n]

    def components(self, among: Mask, radius: float, run: Run) -> Ints:
        """A number for each set of rows that steps within the raw radius connect, by first row.

        `among` marks, in tree order, the only rows that count. The others get -1.
        """
        n = len(self.order)
        by_leaf = np.packbits(np.pad(among, (0, -n % DOUBLES)), bitorder="little")
        members = by_leaf.view(f"<u{DOUBLES // 8}").astype(np.uint32)
        firsts = first_members(self.nodes, members)
        groups = np.empty(n, np.uint32)
        parents = np.full(n, NONE, np.int32)
        joined = (firsts == NONE).astype(np.int32)
        components = np.empty(n, np.int32)
        given = self.tiles, radius, members

        def group(tiles: range) -> None:
            group_leaves(
                tiles.start, tiles.stop, self.values, self.manhattan, *given, groups, parents
            )

        def link(tiles: range) -> None:
            self.walk(link_neighbors, tiles, run, *given, firsts, groups, parents, joined)

        def find(tiles: range) -> None:
            find_roots(*self.span_of(tiles), parents, self.order, components)

        for step in (group, link, find):
            run.map(step, self.shares)
        number_by_appearance(components)
        return components

    def afford_search(self, count: int, run: Run, radius: float = np.inf) -> None:
        """Raises if finding its own rows' nearest would be past the limit on work."""
        visiting_all = self.work_of(len(self.tiles) * len(self.order))
        if visiting_all > run.max_work:
            run.afford(self.search_work(count, run, radius))

    def search_work(self, count: int, run: Run, radius: float = np.inf) -> float:
        """The multiply-adds of finding each of the tree's own rows' nearest, by trying a few.

        How much of the tree a search can skip depends on the rows, and not only on their shape.
        """
        total = len(self.tiles)
        probes = min(PROBE_TILES, total)
        middles = [(2 * i + 1) * total // (2 * probes) for i in range(probes)]

        def probe(tile: int) -> int:
            tiles = range(tile, tile + 1)
            return self._nearest_heaps(self, tiles, count, radius, self.order, run)[1]

        return self.work_of(float(np.mean(run.map(probe, middles))) * total)

    def work_of(self, steps: float) -> float:
        """The multiply-adds in so many steps of a walk."""
        return float(steps * DOUBLES * 2 * (self.values.shape[1] + ROW_OVERHEAD))


def rows_of(tiles: range) -> slice:
    return slice(tiles.start * DOUBLES, tiles.stop * DOUBLES)


def _node_count(n: int) -> int:
    leaves = -(-n // DOUBLES)
    return 2 * leaves - 1


def _no_neighbors(queries: int, count: int, radius: float) -> Neighbors:
    shape = queries, count
    return Neighbors(np.full(shape, NO_ROW, np.int32), np.full(shape, radius, np.float64))


def _sort(heaps: Neighbors, run: Run) -> None:
    queries, count = heaps.rows.shape
    if count <= LONGEST_LIST:  # they are in order
        return
    step = max(CALL_CELLS // (count * ROW_OVERHEAD), 1)
    for first in range(0, queries, step):
        run.check()
        sort_heaps(heaps.rows[first : first + step], heaps.raw[first : first + step])


def connected(sources: Ints, targets: Ints, run: Run) -> Ints:
    """Each node's component, numbered by first node. The last node must be a source."""
    parents = np.arange(sources.max() + 1, dtype=np.int32)

    def link(some: slice) -> None:
        unite_pairs(parents, sources[some].astype(np.int32), targets[some].astype(np.int32))

    run.map(link, even_spans(len(sources), len(sources) // TASK_LINKS + 1))
    return number_components(parents)


def tree_cost(n: int, d: int) -> Cost:
    """Building a tree, and then using `are_dense` and `components` but for their walks' work."""
    copies = 2 * 8 * (n + DOUBLES) * d  # the rows in tree order, and as tiles
    nodes = _node_count(n) * (2 * 8 * d + 28)
    by_row = 72 * n
    levels = np.log2(_node_count(n) + 1)
    # Selection branches unpredictably, so a value costs as much as some 16 multiply-adds.
    return Cost(copies + nodes + by_row, float(16 * n * levels * (d + ROW_OVERHEAD)))


def search_memory(queries: int, count: int) -> int:
    """The bytes of `nearest`: its answer, and the heaps that the threads are filling."""
    in_progress = min(queries, Run.threads * TASK_TILES * DOUBLES)
    return (queries + in_progress) * (12 * count + 8)
