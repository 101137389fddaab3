"""Measure a stored graph. Each result is kept under the graph's own name, so no snapshot repeats another's work.

On one machine the threads are the driver's: they share one mapping of the graph, which worker processes would each
fault in. On a cluster each sweep of betweenness is a task. Either way the sweeps are added up in order.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.machine import free_memory
from curation_platform.engine.pool import WORKER_BYTES, Needs
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.graph.adjacency import Nodes, Values
from curation_platform.graph.betweenness import by_sweep, each_sweep, normalised, rounds, sample_sources, stability
from curation_platform.graph.brandes import bytes_needed
from curation_platform.graph.centrality import Kernels
from curation_platform.graph.lanes import LANES
from curation_platform.graph.settings import GraphSettings
from curation_platform.hashing import hash_bytes
from curation_platform.models.resident import resident
from curation_platform.stages.graph_cut import StoredGraph, sources_wanted
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

_WALKS = Table("_walks", dict.fromkeys(("katz", "pagerank"), pl.Float64))
_HALVES = Table("_dependencies", dict.fromkeys(("one", "other"), pl.Float64))


class Measured(NamedTuple):
    scores: pl.DataFrame  # One row for each node, in order.
    progress: list[tuple[int, float | None]]  # After each round: the sources so far, and their stability.


def measure_graph(step: Step, stored: StoredGraph, settings: GraphSettings, seed: int, device: str) -> Measured:
    graph = stored.open(step.store)
    pool = step.runtime.pool
    # The machine that drives a cluster need have no GPU.
    kernels = Kernels(graph, device if pool is pool.here else "cpu", pool.here.workers)
    step.runtime.report("Katz and PageRank", 0, 1)
    walks = step.worker.run(partial(_walk, graph=stored, device=device, kernels=Unnamed(kernels)))
    sources = sample_sources(graph.nodes, sources_wanted(settings, graph.nodes), seed)
    values, progress = _betweenness(step, stored, kernels, sources, settings, device)
    kernels.release()
    degrees = np.diff(graph.outgoing.offsets) + np.diff(graph.incoming.offsets) * graph.directed
    # Sums in another order differ in their last digits, and hosts in the same position must tie exactly.
    scores = step.store.read(walks).select(
        betweenness=pl.Series(values).round_sig_figs(kernels.betweenness_figures),
        katz=1 + (pl.col("katz") - 1).round_sig_figs(9),
        pagerank=pl.col("pagerank").round_sig_figs(9),
        degree=degrees,
    )
    return Measured(scores, progress)


def _walk(worker: Worker, *, graph: StoredGraph, device: str, kernels: Unnamed[Kernels]) -> Shard:
    return worker.store.write(
        _WALKS, "", pl.DataFrame({"katz": kernels.value.katz(), "pagerank": kernels.value.pagerank()})
    )


def _betweenness(
    step: Step, stored: StoredGraph, kernels: Kernels, sources: Nodes, settings: GraphSettings, device: str
) -> tuple[Values, list[tuple[int, float | None]]]:
    halves, label = np.zeros((2, stored.nodes)), "betweenness, sources"
    progress: list[tuple[int, float | None]] = []
    threads = kernels.sweeps_at_once(int(0.8 * free_memory()) - 8 * stored.edges)
    on_threads = partial(each_sweep, kernels.dependencies, threads=threads)
    sweeps = on_threads if step.runtime.pool is step.runtime.pool.here else partial(_on_cluster, step, stored, device)

    def sweep(worker: Worker, *, graph: StoredGraph, device: str, named: str, part: Unnamed[slice]) -> Shard:
        sums = np.zeros_like(halves)
        for at, found in enumerate(sweeps(sources[part.value])):
            sums[at % 2] += found
            step.runtime.report(label, min(part.value.start + (at + 1) * LANES, part.value.stop), len(sources))
        return worker.store.write(_HALVES, "", pl.DataFrame({"one": sums[0], "other": sums[1]}))

    for part in rounds(len(sources)):
        task = partial(sweep, graph=stored, device=device, named=hash_bytes(sources[part].data), part=Unnamed(part))
        halves += step.store.read(step.worker.run(task)).to_numpy().T
        agreement = 1.0 if part.stop == stored.nodes else stability(*halves)
        progress.append((part.stop, agreement))
        if agreement is not None:
            label = f"betweenness, stability {agreement:.3f}, sources"
            if len(sources) < stored.nodes and settings.stability <= agreement and settings.stability < 1:
                break
    return normalised(halves.sum(axis=0), progress[-1][0] if progress else 0), progress


def _on_cluster(step: Step, stored: StoredGraph, device: str, sources: Nodes) -> Iterator[Values]:
    calls = [partial(_sweep_in_worker, step.store, stored, device, group) for group in by_sweep(sources)]
    needs = Needs(device == "cuda", max(WORKER_BYTES, bytes_needed(stored.nodes)))
    early, wanted = {}, 0
    for at, found in step.runtime.pool.run(calls, needs):
        early[at] = found
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1


def _sweep_in_worker(store: Store, stored: StoredGraph, device: str, sources: Nodes) -> Values:
    return resident(_load, store, stored, device).dependencies(sources)


def _load(store: Store, stored: StoredGraph, device: str) -> Kernels:
    return Kernels(stored.open(store), device)
