"""The report: one page of HTML with no script, that loads nothing."""

from importlib.resources import files
from typing import Any

import jinja2
import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.clean.masking import mask_column
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.report import charts
from curation_platform.report.evaluation import arm_rows
from curation_platform.report.examples import select_examples
from curation_platform.report.funnel import funnel_rows
from curation_platform.report.search import search_findings
from curation_platform.report.tables import printable
from curation_platform.selection.policy import Policy
from curation_platform.store.manifest import Manifest, Signal, shards_in
from curation_platform.store.mixes import mix_id, policy_of, whole_mix
from curation_platform.store.sql import parquet_scan
from curation_platform.store.store import Store

_SAMPLE = 100_000
_SNAPSHOTS, _ROWS = 6, 12
_UNITS = {"loss": "bits per byte", "dsir": "log weight an n-gram", "influence": "influence a token"}


def render(store: Store, db: DuckDBPyConnection, removed: pl.Series, behind: list[str]) -> str:
    """`behind` names the assets that are not up to date."""
    heads = store.heads()
    last = {head.asset: head for head in heads}
    signals = {
        signal.name: (signal, [one for one in heads if signal in one.signals])
        for head in heads
        if head.asset != "ensemble_scores"
        for signal in head.signals
    }
    pool, share = _sample_pool(db)
    names = [name for name in signals if name in pool.columns and pool[name].count()]
    deciding = Policy(**policy_of(store, last["budget"])).signals if "budget" in last else set()
    names.sort(key=lambda name: name not in deciding)
    snapshots = sort_naturally(str(head.snapshot) for head in heads if head.asset == "raw_documents")
    context = {
        "mix": mix_id(parts) if (parts := whole_mix(store)) else None,
        "summaries": {asset: head.summary for asset, head in last.items()},
        "snapshots": snapshots,
        "behind": behind,
        "funnel": funnel_rows(db, last),
        "share": share,
        "scores": {name: _score_charts(store, db, pool, *signals[name], snapshots) for name in names},
        "correlations": _correlations(pool, names),
        "examples": select_examples(db, pool, names, removed),
        **_diversity(db, snapshots),
        "hosts": _central_hosts(db),
        **_search(store, db, last.get("selection_policy")),
        **_evaluation(store, db, last.get("evaluation")),
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_shown)
    return environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(context)


def _shown(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value + 0.0:.4g}"  # Not -0.
    if type(value) is int:
        return f"{value:,}"
    return printable(value) if type(value) is str else "" if value is None else value


def _sample_pool(db: DuckDBPyConnection) -> tuple[pl.DataFrame, float]:
    """A `doc_id` is a hash, so the lowest are a random sample."""
    ((size,),) = db.sql("select count(*) from ensemble_scores").fetchall()
    share = min(1.0, _SAMPLE / max(size, 1))
    below = f"{int(share * 16**12):012x}" if share < 1 else "g"
    query = """select * from (from ensemble_scores where doc_id < $below)
               left join (select doc_id, selected from decisions where doc_id < $below) using (doc_id)"""
    return db.sql(query, params={"below": below}).pl(), share


def _score_charts(
    store: Store, db: DuckDBPyConnection, pool: pl.DataFrame, signal: Signal, results: list[Manifest], order: list[str]
) -> list[str]:
    # Most hosts have a centrality near 0, so that is shown by rank.
    column = signal.column if signal.name == "centrality" else signal.stored_value or signal.column
    scan = parquet_scan(store, shards_in(results, signal.table))
    query = (
        f"""select doc_id, avg("{column}") as value from {scan} where doc_id <= ? group by all having isfinite(value)"""
    )
    rows = pool.select("doc_id", "snapshot", "selected").join(
        db.sql(query, params=[pool["doc_id"].max()]).pl(), on="doc_id"
    )
    if rows.is_empty():
        return []
    unit = _UNITS.get(signal.name, "the host's percentile" if signal.name == "centrality" else signal.name)
    kept = pl.col("selected").fill_null(False)
    by_decision = {"kept": rows.filter(kept)["value"], "dropped": rows.filter(~kept)["value"]}
    by_snapshot = {name: own for name in order if len(own := rows.filter(snapshot=name)["value"])}
    return [
        charts.distributions(by_decision, unit, (charts.KEPT, charts.DROPPED)),
        charts.distributions(dict([*by_snapshot.items()][-_SNAPSHOTS:]), unit),
    ]


def _correlations(pool: pl.DataFrame, names: list[str]) -> dict[str, list[float | None]]:
    def spearman(one: str, other: str) -> float | None:
        both = pool.select(one=one, other=other).drop_nulls()
        found: float | None = both.select(pl.corr("one", "other", method="spearman").fill_nan(None)).item()
        return found

    names = [*names, "tokens"] if names else []
    return {one: [spearman(one, other) for other in names[:at]] for at, one in enumerate(names)}


def _diversity(db: DuckDBPyConnection, snapshots: list[str]) -> dict[str, Any]:
    rungs = db.sql("from diversity_ladder where source is null order by documents").pl()
    by_snapshot = {name: own for name in snapshots[-_SNAPSHOTS:] if len(own := rungs.filter(snapshot=name))}
    query = """select snapshot, documents, departure, verdict from semantic_diversity
               where source is null and list_contains($shown, snapshot) order by list_position($shown, snapshot)"""
    return {
        "ladder": charts.ladder(by_snapshot) if by_snapshot else None,
        "diversity": db.sql(query, params={"shown": snapshots[-_ROWS:] or [""]}).pl(),
        "entropy": db.sql("from mix_diversity").pl(),
    }


def _central_hosts(db: DuckDBPyConnection) -> pl.DataFrame:
    hosts: pl.DataFrame = db.sql(f"""
        select host, max(percentile) as percentile, max(columns('betweenness|katz|pagerank|harmonic|degree')),
               sum(documents)::bigint as documents
        from host_centrality group by host order by percentile desc, host limit {_ROWS}""").pl()
    hosts = hosts.with_columns(mask_column(hosts["host"], strict=True))
    return hosts.select(column.name for column in hosts if column.count())


def _search(store: Store, db: DuckDBPyConnection, chosen: Manifest | None) -> dict[str, Any]:
    policies, effects = db.sql("from policies order by dev_bpb").pl(), db.sql("from signal_effects limit 10").fetchall()
    predicted = policies.drop_nulls(["predicted_bpb", "dev_bpb"])
    listed = policies.filter(
        (pl.int_range(pl.len()) < 8) | pl.col("chosen") | pl.col("role").is_in(["prior", "random"])
    )
    return {
        "findings": search_findings(store, chosen)[:1] if chosen else [],
        "policies": listed.select(
            pl.when("chosen").then(pl.lit("chosen")).otherwise("role").alias("role"),
            pl.col("description").alias("policy"),
            "runs",
            pl.col("dev_bpb").alias("dev bits per byte"),
            pl.col("gain").round(4).alias("gain on the prior"),
            pl.col("margin").round(4).alias("noise"),
        ),
        "search_charts": ([charts.effects(effects, "change in dev bits per byte, with more")] if effects else [])
        + ([charts.predictions(predicted)] if len(predicted) else []),
    }


def _evaluation(store: Store, db: DuckDBPyConnection, result: Manifest | None) -> dict[str, Any]:
    if not (result and result.tables):
        return {"arms": None}
    query = """select arm, bits_per_byte, low, high from evaluation_summary
               where scope = 'all' and name = ? and high is not null"""
    return {
        "arms": arm_rows(store, result),
        "evaluated": result.facts,
        "is_of_this_mix": (cut := store.head("budget")) and result.arguments["cut"] == cut.fingerprint,
        "arm_charts": [
            charts.intervals(db.execute(query, [name]).fetchall(), f"bits per byte on {text}", "selected")
            for name, text in (("target", "test text"), ("off_target", "other web text"))
        ],
        "tasks": db.sql("""
            select scope, name, round(difference, 4) as "selected less random_clean", round(low, 4) as low,
                   round(high, 4) as high, verdict
            from evaluation_differences where arm = 'selected' and baseline = 'random_clean' and scope != 'all'
            order by all""").pl(),
    }
