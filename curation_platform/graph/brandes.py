"""Brandes' dependencies on one thread, for 32 sources at a time: one pass over the edges serves them all.

Each node has a lane for each source. Going out, a lane holds the number of shortest paths; coming back,
(1 + dependency) / paths. A node sums its own neighbours in float64, so its float32 lanes are rounded once a level
and not once an edge. Where path counts outgrow float32, the lanes hold logarithms.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.graph.adjacency import Graph, Nodes, Rows, Values
from curation_platform.graph.lanes import LANES, add_lanes, prefetch

MOST_PATHS = 1e30  # float32 must hold a count's reciprocal too.

Masks = NDArray[np.uint32]  # One bit for each lane.
Lanes = NDArray[np.floating[Any]]

_UNCOUNTED: dict[str, Any] = {"_nrt": False}  # Counting references to arrays, node by node, costs a fifth of a sweep.
_INLINED: dict[str, Any] = _UNCOUNTED | {"forceinline": True}
_AHEAD = 32  # Edges between asking for a neighbour's lanes and adding them.


def bytes_needed(nodes: int) -> int:
    """For one sweep of a graph with few levels, as the web's are."""
    return nodes * (4 * LANES + 80)


def dependencies(graph: Graph, sources: Nodes) -> Values:
    """Each node's dependency, summed over at most 32 sources."""
    totals = np.zeros(graph.nodes)
    if not _sweep(graph.outgoing, graph.incoming, sources, _lanes(graph.nodes, np.float32), totals):
        _sweep(graph.outgoing, graph.incoming, sources, _lanes(graph.nodes, np.float64), totals)
    return totals


def _lanes(nodes: int, kind: type[np.floating[Any]]) -> Lanes:
    """Aligned, so that a node's lanes span two cache lines and not three. NumPy's memory has huge pages."""
    flat = np.empty((nodes + 1) * LANES, kind)
    start = -flat.ctypes.data % 128 // flat.itemsize
    return flat[start : start + nodes * LANES].reshape(nodes, LANES)


@njit(cache=True, nogil=True, error_model="numpy")
def _sweep(outgoing: Rows, incoming: Rows, sources: Nodes, values: Lanes, totals: Values) -> bool:
    """False, with `totals` untouched, if float32 lanes overflow. float64 lanes are logarithms."""
    nodes, in_logs = len(totals), values.itemsize == 8
    unseen, marks = np.full(nodes, (1 << len(sources)) - 1, np.uint32), np.zeros(nodes, np.uint32)
    found, found_lanes = np.empty(nodes + 1, np.uint32), np.empty(nodes, np.uint32)
    sums = np.empty(LANES)
    level, lanes = sources.copy(), (1 << np.arange(len(sources))).astype(np.uint32)
    for source in sources:
        values[source] = 0 if in_logs else 1
    levels, unseen_edges = [(level, lanes)], len(incoming.neighbours)
    while len(level):
        level_edges = 0
        for at, node in enumerate(level):
            unseen[node] &= ~lanes[at]
            level_edges += outgoing.offsets[node + 1] - outgoing.offsets[node]
            unseen_edges -= (incoming.offsets[node + 1] - incoming.offsets[node]) * (not unseen[node])
        # Past a wide level, trying every node that is left costs less than finding those next to it.
        if 4 * level_edges > unseen_edges + nodes:
            near = np.flatnonzero(unseen).astype(np.uint32)
        else:
            near = _next_to(outgoing, level, lanes, unseen, marks, found)
        marks[level] = lanes
        count = 0
        for node in near:
            reached = _sum_neighbours(incoming, node, unseen[node], marks, values, sums)
            if reached:
                too_many = False
                for lane in range(LANES):
                    values[node, lane] = sums[lane] if reached >> lane & 1 else values[node, lane]
                    too_many |= sums[lane] > MOST_PATHS
                if too_many:
                    return False
                found[count], found_lanes[count] = node, reached
                count += 1
        marks[level] = 0
        level, lanes = found[:count].copy(), found_lanes[:count].copy()
        levels.append((level, lanes))
    for depth in range(len(levels) - 2, 0, -1):
        (level, lanes), (deeper, deeper_lanes) = levels[depth], levels[depth + 1]
        marks[deeper] = deeper_lanes
        for at, node in enumerate(level):
            _sum_neighbours(outgoing, node, lanes[at], marks, values, sums)
            totals[node] += _turn_back(values, node, lanes[at], sums)
        marks[deeper] = 0
    return True


@njit(cache=True)
def _next_to(rows: Rows, level: Nodes, lanes: Masks, unseen: Masks, listed: Masks, found: Nodes) -> Nodes:
    """The nodes that the level reaches for the first time in some lane. `listed` is all 0 before and after."""
    count = 0
    for at, node in enumerate(level):
        for edge in range(np.uint64(rows.offsets[node]), np.uint64(rows.offsets[node + 1])):
            neighbour = rows.neighbours[edge]
            is_new = (lanes[at] & unseen[neighbour] != 0) & (listed[neighbour] == 0)
            listed[neighbour] |= is_new
            found[count] = neighbour
            count += is_new
    # In order, many nodes read their rows as one stream.
    near = np.flatnonzero(listed).astype(np.uint32) if 64 * count > len(listed) else found[:count].copy()
    listed[near] = 0
    return near


@njit(cache=True, **_INLINED)  # type: ignore[untyped-decorator]
def _sum_neighbours(rows: Rows, node: int, lanes: int, marks: Masks, values: Lanes, sums: Values) -> int:
    """Sums, in each of `lanes`, the neighbours that are marked in it. Returns the lanes that have any."""
    in_logs, reached = values.itemsize == 8, 0
    for lane in range(LANES):
        sums[lane] = -np.inf if in_logs else 0.0
    last = np.uint64(len(rows.neighbours) - 1)
    for edge in range(np.uint64(rows.offsets[node]), np.uint64(rows.offsets[node + 1])):
        # Waiting for memory is most of the cost, and a wrong branch most of the rest: node 0 stands in for a miss.
        prefetch(marks, rows.neighbours[min(edge + np.uint64(2 * _AHEAD), last)])
        ahead = rows.neighbours[min(edge + np.uint64(_AHEAD), last)]
        ahead = ahead * (marks[ahead] != 0) * LANES
        prefetch(values, ahead)
        prefetch(values, ahead + LANES // 2)
        neighbour = rows.neighbours[edge]
        shared = lanes & marks[neighbour]
        reached |= shared
        if not in_logs:
            add_lanes(sums, values, neighbour * (shared != 0), shared)
            continue
        for lane in range(LANES):
            if shared >> lane & 1:
                sums[lane] = np.logaddexp(sums[lane], values[neighbour, lane])
    return reached


@njit(cache=True, error_model="numpy", fastmath={"reassoc"}, **_INLINED)  # type: ignore[untyped-decorator]
def _turn_back(values: Lanes, node: int, lanes: int, sums: Values) -> float:
    """The node's dependency in these lanes, which then hold what its predecessors sum."""
    total = 0.0
    for lane in range(LANES):
        paths, wanted = values[node, lane], lanes >> lane & 1
        if values.itemsize == 4:
            total += paths * sums[lane] if wanted else 0.0
            values[node, lane] = 1 / paths + sums[lane] if wanted else paths
        elif wanted:
            total += np.exp(paths + sums[lane])
            values[node, lane] = np.logaddexp(-paths, sums[lane])
    return total
