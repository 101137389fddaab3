"""Betweenness from a seeded sample of sources, and how far its ranking can be trusted."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from curation_platform.graph.adjacency import Nodes, Values
from curation_platform.graph.lanes import LANES

Sweep = Callable[[Nodes], Values]  # The summed dependencies of up to 32 sources.

FIRST_ROUND = 8 * LANES
_COMPARED_NODES = 200_000


def sample_sources(nodes: int, count: int, seed: int) -> Nodes:
    """A larger sample starts with a smaller one."""
    return np.random.default_rng(seed).permutation(nodes)[:count].astype(np.uint32)


def each_sweep(sweep: Sweep, sources: Nodes, threads: int) -> Iterator[Values]:
    """In the sources' order, so that the number of threads changes no sum."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(sweep, by_sweep(sources))


def by_sweep(sources: Nodes) -> list[Nodes]:
    return [sources[first : first + LANES] for first in range(0, len(sources), LANES)]


def normalised(totals: Values, sources: int) -> Values:
    nodes = len(totals)
    return totals * (nodes / max(sources * (nodes - 1) * (nodes - 2), 1))


def rounds(sources: int) -> Iterator[slice]:
    """Parts of the sample, after each of which it can stop or resume. They grow, so that a million make under 40."""
    done = 0
    while done < sources:
        size = max(1, done // (4 * FIRST_ROUND)) * FIRST_ROUND
        yield slice(done, min(done + size, sources))
        done += size


def stability(one_half: Values, other_half: Values) -> float | None:
    """The rank correlation between two disjoint halves of the sample, or None if either ranks nothing.

    It is taken over the nodes that are on some path so far: leaves, which all score 0, would flatter it.
    """
    from scipy.stats import spearmanr

    nodes = np.flatnonzero(one_half + other_half)
    nodes = nodes[:: 1 + len(nodes) // _COMPARED_NODES]
    halves = one_half[nodes], other_half[nodes]
    return float(spearmanr(*halves).statistic) if len(nodes) and all(map(np.ptp, halves)) else None
