"""The peers' half of `centrality.py`."""

import igraph
import networkit
import numpy as np
from harness import CORES, timed


def centralities(path: str, sources: list[int], alpha: float) -> dict:
    """For each measure, each library's seconds, and the values of one of them."""
    edges = np.load(path)
    nodes = int(edges.max()) + 1
    small, large = (
        igraph.Graph(nodes, edges),
        networkit.GraphFromCoo(tuple(edges.T.astype(np.uint64, order="C")), nodes),
    )
    networkit.setNumberOfThreads(CORES)
    measures = networkit.centrality
    # NetworKit draws its own sources. It is the slower, so it is timed on a quarter as many.
    estimate, walk = (
        measures.EstimateBetweenness(large, len(sources) // 4, False, True),
        measures.PageRank(large, 0.85, 1e-9),
    )
    betweenness, betweenness_seconds = timed(lambda: small.betweenness(sources=sources))
    pagerank, pagerank_seconds = timed(small.pagerank)
    katz, katz_seconds = timed(measures.KatzCentrality(large, alpha, 1.0).run)
    return {
        "Betweenness": (betweenness, {"igraph": betweenness_seconds, "NetworKit": 4 * timed(estimate.run)[1]}),
        "Katz": (katz.scores(), {"NetworKit": katz_seconds}),
        "PageRank": (pagerank, {"igraph": pagerank_seconds, "NetworKit": timed(walk.run)[1]}),
    }
