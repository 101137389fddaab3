"""Betweenness, Katz and PageRank beside the faster of igraph and NetworKit, on every core. Loading is not timed."""

import numpy as np
import polars as pl
from generate_graph import power_law_edges
from harness import CORES, Given, Row, best_of, timed

from curation_platform.graph.adjacency import from_edges
from curation_platform.graph.betweenness import each_sweep, sample_sources
from curation_platform.graph.centrality import Kernels
from curation_platform.graph.lanes import LANES


def beside_peers(given: Given):
    generated = np.concatenate(list(power_law_edges(1_000_000, 12_000_000)), axis=1)
    yield from measures(given, "a power law", generated, sources=CORES * LANES, times=20)
    if given.links:
        yield from measures(given, given.links.stem, pl.read_parquet(given.links).to_numpy().T, 4 * LANES, times=1)


def measures(given: Given, name: str, ends: np.ndarray, sources: int, times: float):
    graph = from_edges(*ends, int(ends.max()) + 1, threads=CORES)
    kernels, chosen = Kernels(graph, threads=CORES), sample_sources(graph.nodes, sources, 0)
    kernels.dependencies(chosen[:1])  # Compiles, or loads what was compiled.
    ours = {
        "Betweenness": timed(lambda: sum(each_sweep(kernels.dependencies, chosen, CORES)) / 2),
        "Katz": best_of(2, kernels.katz),
        "PageRank": timed(kernels.pagerank),
    }
    degrees = np.diff(graph.outgoing.offsets)
    edges = np.column_stack([np.repeat(np.arange(graph.nodes), degrees), graph.outgoing.neighbours])
    np.save(path := given.scratch / f"{name}.npy", edges[edges[:, 0] < edges[:, 1]])
    theirs = given.peer("with_graph_libraries:centralities", path, chosen.tolist(), 1 / degrees.max())
    for measure, (values, seconds) in ours.items():
        expected, peers = np.array(theirs[measure][0]), theirs[measure][1]
        if measure == "Katz":  # NetworKit solves x = αA(1 + x) + 1, which is twice ours less 1, and rescales it.
            expected = (expected * (2 * values - 1).sum() / expected.sum() + 1) / 2
        error, peer = np.max(np.abs(values - expected) / np.maximum(expected, 1e-300)), min(peers, key=peers.get)
        is_sampled = measure == "Betweenness"
        yield Row(
            f"{measure}{f' from {sources} sources' * is_sampled}, {name}, {graph.edges / 1e6:.1f}M edges",
            seconds,
            peer,
            peers[peer],
            times=times if is_sampled else 1,
            agreement=f"Within {error:.0e}",
            agrees=bool(error < 1e-5),
        )
