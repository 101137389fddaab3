from functools import partial
from typing import Any, NamedTuple

import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.graph.settings import GraphSettings
from curation_platform.stages.bundles import LINKS
from curation_platform.stages.host_graph import EDGES, RANKS, VERTICES, host_graph, number_links
from curation_platform.stages.pretrained import device_of
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.store.manifest import Manifest, Output, Shard, Signal
from curation_platform.store.sql import write_by_shard, write_in_parts
from curation_platform.store.tables import CENTRALITY_STABILITY, DOCUMENTS, HOST_CENTRALITY, Table, document_table

DOCUMENT_CENTRALITY = document_table("_document_centrality", percentile=pl.Float64, value=pl.Float64)
CENTRAL_HOSTS = Table(
    "_central_hosts", {name: kind for name, kind in HOST_CENTRALITY.columns.items() if name != "snapshot"}
)
_SHOWN_HOSTS = 20


class Scores(NamedTuple):
    shards: list[Shard]  # Of `host_centrality`, for all the graph's hosts, with no percentile yet.
    origin: str
    progress: list[tuple[int, float | None]]
    facts: dict[str, Any]


@stage(version=3)
def host_centrality(plan: Plan) -> Planned:
    """Betweenness, Katz and PageRank of the snapshot's hosts. A host that the graph lacks has no row."""
    if "centrality" in plan.settings.skip:
        return partial(skipped, why="--skip centrality")
    raw, graph = plan.input(raw_documents), plan.input(host_graph)
    if not graph.tables and not raw.shards(LINKS.name):
        return partial(skipped, why="no --graph, and the input has no links")
    measure = plan.settings.graph.measure.replace("auto", "harmonic" if RANKS.name in graph.tables else "betweenness")
    # The graph is named by its content.
    settings = plan.settings.graph.model_copy(update={"path": None, "measure": measure})
    return partial(_build, raw=raw, graph=graph, settings=settings, seed=plan.settings.seed, device=device_of(plan))


def _build(step: Step, *, raw: Manifest, graph: Manifest, settings: GraphSettings, seed: int, device: str) -> Output:
    documents, measure = raw.shards(DOCUMENTS.name), settings.measure
    if RANKS.name in graph.tables:
        scores = _ready_made(step, graph.shards(RANKS.name), documents)
    else:
        scores = _measured(step, raw, graph, settings, seed, device)
    with step.sql(documents=documents, scores=scores.shards) as db:
        # Ties share their middle rank.
        db.execute(f"""
            create temp table hosts as
            select * replace (100 * (rank() over (order by {measure}) - 1 + count(*) over (partition by {measure}) / 2)
                              / count(*) over () as percentile)
            from (select * exclude (documents, shard, row) from scores)
            join (select host, count(*) as documents from documents group by host) using (host)""")
        # Harmonic centrality is in the millions, and would drown any score that it is combined with.
        value = "harmonic / (select max(harmonic) from hosts)" if measure == "harmonic" else measure
        query = f"select doc_id, documents.snapshot, shard, row, percentile, {value} as value from documents"
        by_document = write_by_shard(step.store, db, f"{query} join hosts using (host)", DOCUMENT_CENTRALITY, documents)
        by_host = write_in_parts(step.store, db, "from hosts order by host", HOST_CENTRALITY)
        central = db.sql(f"from hosts order by {measure} desc, host limit {_SHOWN_HOSTS}").pl()
        ((with_host,),) = db.sql("select count(host) from documents").fetchall()
        ((isolated,),) = db.sql("select coalesce(sum(documents), 0) from hosts where degree = 0").fetchall()
    hosts, covered = (sum(shard.rows for shard in shards) for shards in (by_host, by_document))
    coverage = covered / max(with_host, 1)
    rounds = pl.DataFrame(
        [(step.snapshot, *row) for row in scores.progress], CENTRALITY_STABILITY.columns, orient="row"
    )
    return Output(
        tables={
            HOST_CENTRALITY.name: by_host,
            CENTRALITY_STABILITY.name: [step.store.write(CENTRALITY_STABILITY, "", rounds)],
            CENTRAL_HOSTS.name: [step.store.write(CENTRAL_HOSTS, "", central)],
            DOCUMENT_CENTRALITY.name: by_document,
        },
        rows_in=raw.rows_out,
        rows_out=hosts,
        summary=f"{hosts:,} hosts, {coverage:.0%} of documents with a host; {measure} {scores.origin}",
        facts={
            "measure": measure,
            "documents_with_a_host": with_host,
            "coverage": coverage,
            "isolated": isolated / max(covered, 1),
            **scores.facts,
        },
        signals=[Signal("centrality", DOCUMENT_CENTRALITY.name, "percentile", "value")] if covered else [],
    )


def _ready_made(step: Step, ranks: list[Shard], documents: list[Shard]) -> Scores:
    with step.sql(documents=documents, ranks=ranks) as db:
        # A release that keeps `www.` has two rows for a host.
        scores = db.sql("""
            select host, max(harmonic) as harmonic, sum(pagerank order by pagerank) as pagerank
            from ranks semi join documents using (host) group by host order by host""").pl()
    return Scores([_store_scores(step, scores)], "from the rank file", [], {})


def _measured(step: Step, raw: Manifest, graph: Manifest, settings: GraphSettings, seed: int, device: str) -> Scores:
    from curation_platform.stages.graph_cut import cut_graph
    from curation_platform.stages.graph_measures import measure_graph

    given = graph.shards(VERTICES.name), graph.shards(EDGES.name)
    vertices, edges = given if graph.tables else number_links(step, raw.shards(LINKS.name))
    cut = cut_graph(step, vertices, edges, raw.shards(DOCUMENTS.name), settings)
    scores, progress = measure_graph(step, cut.graph, settings, seed, device)
    shards, first = [], 0
    for hosts in cut.hosts:
        shards.append(_store_scores(step, step.store.read(hosts, "host").hstack(scores.slice(first, hosts.rows))))
        first += hosts.rows
    sources, stability = progress[-1] if progress else (0, 1.0)
    origin = f"on the {'whole' if cut.is_whole else 'cut'} graph of {'--graph' if graph.tables else 'its own links'}"
    if settings.measure == "betweenness" and sources < cut.graph.nodes:
        origin += f", from {sources:,} sources" + ("" if stability is None else f" at stability {stability:.3f}")
    facts = {"nodes": cut.graph.nodes, "edges": cut.graph.edges, "sources": sources, "stability": stability}
    return Scores(shards, origin, progress, facts)


def _store_scores(step: Step, rows: pl.DataFrame) -> Shard:
    rows = pl.concat(
        [rows.with_columns(snapshot=pl.lit(step.snapshot)), HOST_CENTRALITY.empty()], how="diagonal_relaxed"
    )
    return step.store.write(HOST_CENTRALITY._replace(name="_host_scores"), "", rows)
