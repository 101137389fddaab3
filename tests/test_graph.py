from functools import partial

import igraph
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from curation_platform.graph import tensors
from curation_platform.graph.adjacency import from_edges, summing
from curation_platform.graph.betweenness import each_sweep, normalised, rounds, sample_sources, stability
from curation_platform.graph.brandes import dependencies
from curation_platform.graph.centrality import Kernels
from curation_platform.graph.walks import katz, pagerank
from curation_platform.ingest.host_graph import list_graph_files, read_graph_file

# With self-loops, repeats, isolated nodes and several components.
EDGES = st.lists(st.tuples(st.integers(0, 69), st.integers(0, 69)), max_size=200)


def graph_of(edges, nodes, directed=False):
    return from_edges(*np.array(edges, np.int64).reshape(-1, 2).T, nodes, directed)


def sums_of(graph):
    return summing(graph.incoming, 2)


def betweenness(graph, sources, threads=1):
    sweeps = each_sweep(partial(dependencies, graph), sources.astype(np.uint32), threads)
    return normalised(sum(sweeps, np.zeros(graph.nodes)), len(sources))


def oracle(edges, nodes, directed=False):
    return igraph.Graph(nodes, edges, directed).simplify()


def oracle_betweenness(peer, sources):
    nodes = peer.vcount()
    scale = (1 if peer.is_directed() else 2) * nodes / (len(sources) * (nodes - 1) * (nodes - 2))
    return scale * np.array(peer.betweenness(sources=sources.tolist()))


def test_known_answers():
    path = graph_of([(0, 1), (1, 2), (2, 3), (3, 4)], 5)
    assert betweenness(path, np.arange(5)) == pytest.approx([0, 0.5, 2 / 3, 0.5, 0])
    path = graph_of([(0, 1), (1, 2)], 3)
    assert katz(path, sums_of(path), 0.1) == pytest.approx([1.1224, 1.2245, 1.1224], abs=1e-4)


@pytest.mark.parametrize("directed", [False, True])
def test_on_a_regular_graph_katz_converges_and_all_nodes_tie(directed):
    cycle = graph_of([(n, (n + 1) % 101) for n in range(101)], 101, directed)
    assert pagerank(cycle, sums_of(cycle)) == pytest.approx([1 / 101] * 101)
    assert katz(cycle, sums_of(cycle)) == pytest.approx([10] * 101)
    assert np.ptp(betweenness(cycle, np.arange(101))) < 1e-12


@given(EDGES, st.integers(1, 70), st.booleans())
def test_betweenness_and_pagerank_equal_igraphs(edges, count, directed):
    graph, peer, sources = graph_of(edges, 70, directed), oracle(edges, 70, directed), sample_sources(70, count, count)
    assert graph.edges == peer.ecount()
    np.testing.assert_allclose(betweenness(graph, sources), oracle_betweenness(peer, sources), rtol=1e-6)
    np.testing.assert_allclose(pagerank(graph, sums_of(graph)), peer.pagerank(), rtol=1e-6)
    small = Kernels(graph)
    np.testing.assert_allclose(small.dependencies(sources[:32]), dependencies(graph, sources[:32]), rtol=1e-6)
    np.testing.assert_allclose(small.pagerank(), peer.pagerank(), rtol=1e-6)


def direct_katz(peer, alpha):
    return np.linalg.solve(np.eye(70) - alpha * np.array(peer.get_adjacency().data).T, np.ones(70))


@given(EDGES, st.booleans())
def test_katz_equals_a_direct_solve_and_its_default_never_diverges(edges, directed):
    graph, peer = graph_of(edges, 70, directed), oracle(edges, 70, directed)
    alpha = 0.9 / max(peer.maxdegree(mode="in"), 1)
    np.testing.assert_allclose(katz(graph, sums_of(graph), alpha), direct_katz(peer, alpha), rtol=1e-6)
    assert 1 <= katz(graph, sums_of(graph)).min() < 100


@given(EDGES, st.booleans(), st.sampled_from([40, 1 << 20]))
def test_the_gpus_kernels_give_the_same_answers_on_a_cpu(edges, directed, chunk):
    graph, sources = graph_of(edges, 70, directed), sample_sources(70, 20, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensors, "_CHUNK", chunk * 10)
        patch.setattr(tensors, "_BAG", 3)
        on_device = tensors.TensorGraph(graph, "cpu")
        np.testing.assert_allclose(on_device.dependencies(sources), dependencies(graph, sources), rtol=1e-5)
        np.testing.assert_allclose(pagerank(graph, on_device.sums), pagerank(graph, sums_of(graph)), rtol=1e-6)


@pytest.mark.parametrize("on_tensors", [False, True])
def test_path_counts_past_float32_change_nothing(on_tensors):
    peer = igraph.Graph.Lattice([100, 100], circular=False)  # 1e58 paths from corner to corner.
    graph, sources = graph_of(peer.get_edgelist(), 10_000), np.array([0, 5050, 9999], np.uint32)
    found = tensors.TensorGraph(graph, "cpu").dependencies(sources) if on_tensors else dependencies(graph, sources)
    np.testing.assert_allclose(found, 2 * np.array(peer.betweenness(sources=sources.tolist())), rtol=1e-9)


def test_path_counts_past_float64_change_nothing():
    side = 600  # 1e359 paths, where igraph overflows. Each node at distance d passes d − 1 others.
    found = dependencies(
        graph_of(igraph.Graph.Lattice([side] * 2, circular=False).get_edgelist(), side**2), np.zeros(1, np.uint32)
    )
    distances = np.add.outer(np.arange(side), np.arange(side)).ravel()
    further = side**2 - np.bincount(distances).cumsum()
    np.testing.assert_allclose(np.bincount(distances, found)[1:], further[1:], rtol=1e-9)


@pytest.mark.parametrize(("nodes", "edges"), [(0, []), (1, [(0, 0)]), (2, [(0, 1)]), (5, [])])
def test_the_smallest_graphs(nodes, edges):
    graph = graph_of(edges, nodes)
    assert betweenness(graph, np.arange(nodes)).tolist() == [0] * nodes
    for ranks in (Kernels(graph).pagerank(), pagerank(graph, sums_of(graph))):
        assert ranks.tolist() == pytest.approx([1 / (nodes or 1)] * nodes)
    assert len(set(Kernels(graph).katz())) == min(nodes, 1)


def test_nodes_that_do_not_exist_are_refused():
    with pytest.raises(ValueError, match="from 0 to 2"):
        graph_of([(0, 3)], 3)


def test_threads_change_no_digit():
    edges = np.random.default_rng(0).integers(0, 5000, (300_000, 2))
    one, many = (from_edges(*edges.T, 5000, threads=threads) for threads in (1, 5))
    assert np.array_equal(one.outgoing.neighbours, many.outgoing.neighbours)
    assert np.array_equal(betweenness(one, np.arange(200)), betweenness(many, np.arange(200), threads=5))


@given(st.integers(0, 2_000_000))
def test_rounds_cover_the_sample_once(sources):
    parts = list(rounds(sources))
    assert [part.start for part in parts] + [sources] == [0] + [part.stop for part in parts]
    assert len(parts) < 45


def real_edges(shared, name):
    if name.endswith(".parquet"):
        return pl.read_parquet(shared / "graphs" / name).to_numpy()
    files = list_graph_files(str(shared / "graphs" / name))["edges"]
    return pl.concat(rows for path in files for rows in read_graph_file(path, "edges")).drop("line").to_numpy()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", ["crawl-hosts", "uk-1996-hosts", "cnr-2000.parquet"])
def test_real_graphs_equal_igraph(shared, name, directed):
    edges = real_edges(shared, name)
    nodes = int(edges.max()) + 1
    graph, peer, sources = (
        graph_of(edges, nodes, directed),
        oracle(edges, nodes, directed),
        sample_sources(nodes, 40, 0),
    )
    np.testing.assert_allclose(betweenness(graph, sources, 2), oracle_betweenness(peer, sources), rtol=1e-5)
    np.testing.assert_allclose(pagerank(graph, sums_of(graph)), peer.pagerank(), rtol=1e-5)


def test_stability_does_not_overstate_the_agreement_with_the_exact_ranking(shared):
    graph = graph_of(edges := real_edges(shared, "crawl-hosts"), int(edges.max()) + 1)
    sources, exact = sample_sources(graph.nodes, 1024, 0), betweenness(graph, np.arange(graph.nodes), 2)
    one, other = betweenness(graph, sources[::2]), betweenness(graph, sources[1::2])
    assert 0.9 < stability(one, other) < spearmanr(one + other, exact).statistic
