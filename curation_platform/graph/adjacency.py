"""A graph as compressed rows, built from a stream of edges in little more memory than the result."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

Nodes = NDArray[np.uint32]
Offsets = NDArray[np.int64]
Values = NDArray[np.float64]
EdgeStream = Callable[[], Iterable[tuple[Nodes, Nodes]]]  # Each call gives all the tails and heads again.

_BLOCK = 1 << 18  # Entries that are sorted, or summed, at a time: they stay in a core's own cache.


class Rows(NamedTuple):
    """A node's neighbours are `neighbours[offsets[node] : offsets[node + 1]]`, in order."""

    offsets: Offsets
    neighbours: Nodes


class Graph(NamedTuple):
    """Unweighted, with no self-loops and no repeated edges. Undirected if both sides are one object."""

    outgoing: Rows
    incoming: Rows

    @property
    def nodes(self) -> int:
        return len(self.outgoing.offsets) - 1

    @property
    def directed(self) -> bool:
        return self.outgoing is not self.incoming

    @property
    def edges(self) -> int:
        return len(self.outgoing.neighbours) // (1 if self.directed else 2)


def from_edges(tails: ArrayLike, heads: ArrayLike, nodes: int, directed: bool = False, threads: int = 1) -> Graph:
    ends = np.asarray(tails), np.asarray(heads)
    if ends[0].shape != ends[1].shape or any(end.size and not 0 <= end.min() <= end.max() < nodes for end in ends):
        raise ValueError(f"an edge needs two ends from 0 to {nodes - 1}")
    return from_stream(lambda: [(ends[0].astype(np.uint32), ends[1].astype(np.uint32))], nodes, directed, threads)


def from_stream(
    edges: EdgeStream, nodes: int, directed: bool, threads: int, admit: Callable[[int], None] = lambda size: None
) -> Graph:
    """Reads the edges twice: to count them, and to place them. Between, `admit` can refuse the bytes needed."""

    def ways(tails: Nodes, heads: Nodes) -> list[tuple[int, Nodes, Nodes]]:
        return [(0, tails, heads), (int(directed), heads, tails)]

    counts = np.zeros((1 + directed, nodes + 1), np.int64)
    for batch in edges():
        for side, rows, _ in ways(*batch):
            _count(rows, counts[side, 1:])
    offsets = counts.cumsum(axis=1)
    admit(4 * int(offsets[:, -1].sum()))
    neighbours, cursors = [np.empty(ends[-1], np.uint32) for ends in offsets], offsets.copy()
    for batch in edges():
        for side, rows, others in ways(*batch):
            _place(rows, others, cursors[side], neighbours[side])
    sides = [_simplified(Rows(*side), threads) for side in zip(offsets, neighbours, strict=True)]
    return Graph(sides[0], sides[-1])


def summing(rows: Rows, threads: int) -> Callable[[Values], Values]:
    """A function that gives each node the sum of its neighbours' values."""
    blocks = _blocks(rows.offsets, max(_BLOCK, len(rows.neighbours) // (8 * threads)))
    pool = ThreadPoolExecutor(threads)

    def sums(values: Values) -> Values:
        result = np.empty_like(values)
        list(pool.map(lambda block: _sum_rows(rows, block[0], block[1], values, result), blocks))
        return result

    return sums


def _blocks(offsets: Offsets, entries: int) -> list[tuple[int, int]]:
    """Ranges of rows with about as many entries each."""
    starts = np.searchsorted(offsets, np.arange(0, offsets[-1], entries))
    return list(pairwise(np.unique([0, *starts, len(offsets) - 1]).tolist()))


def _simplified(rows: Rows, threads: int) -> Rows:
    """Sorts each row and drops its repeats and self-loops, in place."""
    degrees = np.zeros_like(rows.offsets)

    def sort(block: tuple[int, int]) -> slice:
        keys = _keys(rows, *block)
        keys.sort()  # NumPy's sort uses vector instructions, and numba's does not.
        start = rows.offsets[block[0]]
        return slice(start, start + _distinct(keys, rows.neighbours[start:], degrees[1:]))

    filled = 0
    with ThreadPoolExecutor(threads) as pool:
        for kept in pool.map(sort, _blocks(rows.offsets, _BLOCK)):
            rows.neighbours[filled : filled + kept.stop - kept.start] = rows.neighbours[kept]
            filled += kept.stop - kept.start
    return Rows(degrees.cumsum(), rows.neighbours[:filled])


@njit(cache=True, nogil=True)
def _count(rows: Nodes, counts: Offsets) -> None:
    for row in rows:
        counts[row] += 1


@njit(cache=True, nogil=True)
def _place(rows: Nodes, others: Nodes, cursors: Offsets, neighbours: Nodes) -> None:
    # In two loops, so that the writes' cache misses overlap and do not wait for those of the cursors.
    places = np.empty(4096, np.uint64)
    for first in range(0, len(rows), len(places)):
        some = rows[first : first + len(places)]
        for at, row in enumerate(some):
            places[at] = cursors[row]
            cursors[row] += 1
        for at in range(len(some)):
            neighbours[places[at]] = others[first + at]


@njit(cache=True, nogil=True)
def _keys(rows: Rows, first: int, last: int) -> Offsets:
    start = rows.offsets[first]
    keys = np.empty(rows.offsets[last] - start, np.int64)
    for row in range(first, last):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            keys[at - start] = row << 32 | rows.neighbours[at]
    return keys


@njit(cache=True, nogil=True)
def _distinct(keys: Offsets, neighbours: Nodes, degrees: Offsets) -> int:
    count, before = 0, -1
    for key in keys:
        row, neighbour = key >> 32, key & 0xFFFFFFFF
        if key != before and row != neighbour:
            neighbours[count] = neighbour
            degrees[row] += 1
            count += 1
        before = key
    return count


@njit(cache=True, nogil=True)
def _sum_rows(rows: Rows, first: int, last: int, values: Values, sums: Values) -> None:
    offsets, neighbours = rows
    for row in range(first, last):
        total = 0.0
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total += values[neighbours[at]]
        sums[row] = total
