"""Katz centrality and PageRank. Both count walks into a node, and need only its incoming neighbours' sums."""

from collections.abc import Callable

import numpy as np

from curation_platform.graph.adjacency import Graph, Values

DAMPING = 0.85

Sums = Callable[[Values], Values]  # For each node, the sum over the nodes that link to it.


def katz(graph: Graph, sums: Sums, alpha: float | None = None) -> Values:
    """x = αAx + 1. By default α is WebGraphMix's 1 / largest degree, held under 1 / λ_max, where x diverges."""
    degrees = np.diff(graph.incoming.offsets).astype(np.float64)
    if not graph.edges:
        return np.ones(graph.nodes)
    # λ_max² is at most the largest number of two-step walks into a node.
    bound = max(float(np.sqrt(sums(degrees).max())), 1.0)
    weight = min(1 / degrees.max(), 0.9 / bound) if alpha is None else alpha
    if not 0 < weight * bound < 1:
        raise ValueError(f"Katz's α must be between 0 and {1 / bound:.4g} on this graph")
    # Most nodes are very near 1, so it is their distance from 1 that has to be precise.
    start = weight * degrees
    return 1 + _fixed_point(lambda x: weight * sums(x) + start, start, weight * bound, graph.directed)


def pagerank(graph: Graph, sums: Sums) -> Values:
    """A node with no links passes its rank to all the nodes."""
    degrees = np.diff(graph.outgoing.offsets)
    passed = DAMPING / np.maximum(degrees, 1)

    def step(ranks: Values) -> Values:
        received = sums(ranks * passed)
        received += (1 - received.sum()) / graph.nodes
        return received

    # Undirected, ranks are close to degrees.
    start = np.ones(graph.nodes) if graph.directed else degrees + 1.0
    return _fixed_point(step, start / start.sum(), DAMPING, graph.directed) if graph.nodes else start


def _fixed_point(step: Callable[[Values], Values], start: Values, radius: float, directed: bool) -> Values:
    """Until every node is within about 1e-8 of its own value. A step shrinks the error to `radius` or less."""
    # Undirected, the spectrum is real, and momentum turns PageRank's worst rate of 0.85 into 0.56.
    momentum = 0.0 if directed else 2 / (1 + np.sqrt(1 - radius**2)) - 1
    before, values, last_change, is_slow = start, start, np.inf, False
    while True:
        stepped = step(values)
        change = float(np.max(np.abs(stepped - values) / np.maximum(np.abs(stepped), 1e-300)))
        if change <= 1e-8 * (1 - radius):
            return stepped
        is_slow = is_slow or (momentum > 0 and change > np.sqrt(momentum) * last_change)
        if is_slow:
            stepped += momentum * (stepped - before)
        before, values, last_change = values, stepped, change
