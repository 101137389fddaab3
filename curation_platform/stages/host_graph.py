from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.ingest.host_graph import Kind, list_graph_files, read_graph_file
from curation_platform.stages.bundles import LINKS
from curation_platform.stages.files import HashedFile, hash_files
from curation_platform.store.manifest import Output, Shard
from curation_platform.store.sql import write_in_parts
from curation_platform.store.tables import Table

VERTICES = Table("_vertices", {"id": pl.UInt32, "host": pl.String})
EDGES = Table("_edges", {"tail": pl.UInt32, "head": pl.UInt32})
RANKS = Table("_ranks", {"host": pl.String, "harmonic": pl.Float64, "pagerank": pl.Float64})
_TABLES = {"vertices": VERTICES, "edges": EDGES, "ranks": RANKS, "links": LINKS}


def _files(plan: Plan) -> dict[Kind, list[Path]]:
    path, measure = plan.settings.graph.path, plan.settings.graph.measure
    if "centrality" in plan.settings.skip:
        return {}
    found = list_graph_files(plan.runtime.local(path), prefer_ranks=measure == "harmonic") if path else {}
    if measure in (("betweenness", "katz") if "ranks" in found else ("harmonic",)):
        raise CurationError(
            f"graph.measure is {measure}; rank files alone have harmonic, and lack betweenness and katz"
        )
    return found


@stage(version=2, partitioned=False, preflight=_files, readable_from=2)
def host_graph(plan: Plan) -> Planned:
    """The link graph or the ready-made ranks that `--graph` names, parsed once for all snapshots."""
    if "centrality" in plan.settings.skip:
        return partial(skipped, why="--skip centrality")
    if not (found := _files(plan)):
        return partial(skipped, why="no --graph, so each snapshot's own links are used")
    files = {kind: hash_files(plan, [(path.name, path) for path in paths]) for kind, paths in found.items()}
    return partial(_build, files=files)


def number_links(step: Step, links: list[Shard]) -> tuple[list[Shard], list[Shard]]:
    """Links between hosts as vertices and edges."""
    with step.sql(links=links) as db:
        db.execute("""
            create temp table vertices as
            select row_number() over (order by host) - 1 as id, host
            from (select distinct unnest([tail, head]) as host from links)""")
        edges = """select tails.id as tail, heads.id as head
                   from links join vertices tails on tails.host = tail join vertices heads on heads.host = head"""
        return write_in_parts(step.store, db, "from vertices", VERTICES), write_in_parts(step.store, db, edges, EDGES)


def _build(step: Step, *, files: dict[Kind, list[HashedFile]]) -> Output:
    def read(kind: Kind, ids: str | None = None) -> list[Shard]:
        tasks = [partial(_read, file=file, kind=kind, ids=ids) for file in files[kind]]
        parts = step.map(f"reading {kind}", tasks, here=True)
        return [shard for part in parts for shard in part] or [
            step.store.write(_TABLES[kind], "", _TABLES[kind].empty())
        ]

    if "ranks" in files:
        ranks = read("ranks")
        hosts = sum(shard.rows for shard in ranks)
        return Output(tables={RANKS.name: ranks}, rows_in=hosts, rows_out=hosts, summary=f"ranks of {hosts:,} hosts")
    if "links" in files:
        vertices, edges = number_links(step, read("links"))
    else:
        vertices = read("vertices")
        edges = read("edges", _store_ids(step, vertices))
    hosts, links = (sum(shard.rows for shard in shards) for shards in (vertices, edges))
    return Output(
        tables={VERTICES.name: vertices, EDGES.name: edges},
        rows_in=hosts + links,
        rows_out=hosts,
        summary=f"{hosts:,} hosts, {links:,} links",
    )


def _store_ids(step: Step, vertices: list[Shard]) -> str:
    """The vertices' ids as runs, `start, end, start, end, …`. Common Crawl's are one run."""
    ids = np.sort(np.concatenate([step.store.read(shard, "id")["id"].to_numpy() for shard in vertices]))
    if len(twice := ids[1:][ids[1:] == ids[:-1]]):
        raise CurationError(
            f"the graph has two vertices with the id {twice[0]}; ids differ by release, so name only one"
        )
    last = np.flatnonzero(np.diff(ids) != 1)
    starts, ends = np.r_[ids[:1], ids[last + 1]], np.r_[ids[last], ids[-1:]].astype(np.int64) + 1
    return step.store.put_file("_vertex_ids", "int64", np.column_stack([starts, ends]).tobytes())


def _read(worker: Worker, *, file: HashedFile, kind: Kind, ids: str | None) -> list[Shard]:
    shards, runs = [], None if ids is None else np.frombuffer(worker.store.file(ids), np.int64)
    for rows in read_graph_file(file.path, kind):
        if runs is not None and len(rows):
            _require_known(file.path, rows, runs)
        shards.append(worker.store.write(_TABLES[kind], file.content, rows))
    file.require_unchanged()
    return shards


def _require_known(path: Path, edges: pl.DataFrame, runs: NDArray[np.int64]) -> None:
    ends = edges.select("tail", "head").to_numpy(order="fortran")
    low, high = np.searchsorted(runs, [ends.min(), ends.max()], "right")
    if low == high and low % 2:  # All within one run.
        return
    for row, side in np.argwhere(np.searchsorted(runs, ends, "right") % 2 == 0)[:1].tolist():
        raise CurationError(f"{path}, line {edges['line'][row]}: no vertex has the id {ends[row, side]}")
