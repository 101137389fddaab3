"""Cut a graph down to a snapshot's hosts as its edges stream by, and store it for any snapshot that it fits."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.machine import free_memory
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.graph.adjacency import Graph, Nodes, Rows, from_stream
from curation_platform.graph.betweenness import FIRST_ROUND
from curation_platform.graph.settings import GraphSettings
from curation_platform.hashing import hash_bytes
from curation_platform.store.manifest import Shard
from curation_platform.store.sql import write_in_parts
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

_MAX_UNCUT_EDGES, _MAX_UNCUT_HOSTS = 500_000_000, 20_000_000  # What 12 GB of memory can measure.
_MAX_UNCUT_WORK = 1e12  # Links × sources: about half an hour on two cores.
_HOSTS = Table("_graph_hosts", {"node": pl.UInt32, "host": pl.String})


class StoredRows(NamedTuple):
    """Keys of bare arrays."""

    offsets: str
    neighbours: str | None


class StoredGraph(NamedTuple):
    sides: tuple[StoredRows, ...]  # Outgoing; then incoming, if it is directed.
    nodes: int
    edges: int
    linked: int  # Nodes with any edge.

    def open(self, store: Store) -> Graph:
        """Mapped into memory, not read."""
        sides = [
            Rows(
                np.frombuffer(store.view(offsets), np.int64),
                np.frombuffer(store.view(neighbours) if neighbours else b"", np.uint32),
            )
            for offsets, neighbours in self.sides
        ]
        return Graph(sides[0], sides[-1])


class Cut(NamedTuple):
    graph: StoredGraph
    hosts: list[Shard]  # `node` and `host`.
    is_whole: bool


def sources_wanted(settings: GraphSettings, nodes: int) -> int:
    wanted = min(nodes, max(settings.sources, math.ceil(settings.source_share * nodes)))
    # Hours must not go to a column that selects nothing.
    return min(wanted, FIRST_ROUND) if settings.measure in ("katz", "pagerank") and wanted < nodes else wanted


def cut_graph(
    step: Step, vertices: list[Shard], edges: list[Shard], documents: list[Shard], settings: GraphSettings
) -> Cut:
    """With "auto", a graph small enough to keep whole is cut only if three quarters of the snapshot's hosts would
    still have a link: the hosts of a small crawl are mostly joined through hosts that it lacks.
    """
    cut, directed = settings.cut, settings.directed
    found = _subgraph(step, vertices, edges, documents if cut else None, directed)
    hosts, links = (sum(shard.rows for shard in shards) for shards in (vertices, edges))
    is_small = hosts <= _MAX_UNCUT_HOSTS and links <= _MAX_UNCUT_EDGES
    is_small &= links * sources_wanted(settings, hosts) <= _MAX_UNCUT_WORK
    if cut == "auto" and is_small and 0 < found.graph.nodes >= found.graph.linked / 0.75:
        return _subgraph(step, vertices, edges, None, directed)
    return found


def _subgraph(
    step: Step, vertices: list[Shard], edges: list[Shard], documents: list[Shard] | None, directed: bool
) -> Cut:
    step.runtime.report("finding the hosts", 0, 1)
    with step.sql(vertices=vertices, **{"documents": documents} if documents else {}) as db:
        # Vertices that share a host, as `www.` and the bare name do, become one node. Hosts of one domain link
        # to each other, so they are kept side by side in memory.
        db.execute(f"""
            create temp table nodes as
            select id, host, (dense_rank() over (order by reverse(host)) - 1)::uinteger as node
            from vertices {"semi join documents using (host)" if documents else ""}""")
        kept = db.sql("select id, node from nodes").fetchnumpy()
        ((last_id,),) = db.sql("select coalesce(max(id), 0) from vertices").fetchall()
        places = np.zeros(last_id + 1, np.uint32)  # For each id, 1 + its node, or 0 if it is cut.
        places[kept["id"]] = kept["node"] + 1
        build = partial(
            _store_cut,
            vertices=vertices,
            edges=edges,
            kept=hash_bytes(np.sort(kept["id"]).data),
            directed=directed,
            step=Unnamed(step),
            places=Unnamed(places),
        )
        if found := step.worker.recall(partial(build, hosts=Unnamed([]))):
            return found
        hosts = write_in_parts(step.store, db, "select distinct node, host from nodes order by node", _HOSTS)
    return step.worker.run(partial(build, hosts=Unnamed(hosts)))


def _store_cut(
    worker: Worker,
    *,
    vertices: list[Shard],
    edges: list[Shard],
    kept: str,
    directed: bool,
    step: Unnamed[Step],
    places: Unnamed[Nodes],
    hosts: Unnamed[list[Shard]],
) -> Cut:
    runtime, nodes = step.value.runtime, sum(shard.rows for shard in hosts.value)
    labels = iter(("counting links", "placing links"))

    def kept_edges(shard: Shard) -> tuple[Nodes, Nodes]:
        tails, heads = (places.value.take(end.to_numpy()) for end in worker.store.read(shard))
        both = (tails != 0) & (heads != 0)
        return tails[both] - 1, heads[both] - 1

    def stream() -> Iterator[tuple[Nodes, Nodes]]:
        label, size = next(labels), runtime.pool.here.workers
        with ThreadPoolExecutor(size) as readers:
            ahead = [readers.submit(kept_edges, shard) for shard in edges[:size]]
            for done in range(len(edges)):
                runtime.report(label, done, len(edges))
                ahead += [readers.submit(kept_edges, shard) for shard in edges[done + size : done + size + 1]]
                yield ahead.pop(0).result()

    graph = from_stream(stream, nodes, directed, runtime.pool.here.workers, _require_memory)
    sides = (graph.outgoing, graph.incoming)[: 1 + directed]
    put = partial(worker.store.put_array, "_graph", spill=runtime.home.spill)
    stored = [StoredRows(put(offsets), put(others) if len(others) else None) for offsets, others in sides]
    linked = np.count_nonzero(sum(np.diff(side.offsets) for side in sides))
    is_whole = np.count_nonzero(places.value) == sum(shard.rows for shard in vertices)
    return Cut(StoredGraph(tuple(stored), nodes, graph.edges, int(linked)), hosts.value, bool(is_whole))


def _require_memory(size: int) -> None:
    if size > (free := free_memory()):
        raise CurationError(
            f"the graph's links need {size / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free; "
            "give --graph a rank file or, if the graph is being kept whole, set graph.cut=true"
        )
