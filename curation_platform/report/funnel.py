"""The summary that ends a run: documents and tokens after each stage, and where the mix is."""

from collections.abc import Collection

from duckdb import DuckDBPyConnection

from curation_platform.home import Home
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.report.search import search_findings
from curation_platform.report.tables import format_table, printable
from curation_platform.store.mixes import gather_mix, mix_id, whole_mix
from curation_platform.store.store import Store

# For each stage: the documents that are left, and the causes of removal.
_STAGES = {
    "raw_documents": ("documents", "select reason from rejects"),
    "quality_signals": (
        "quality_signals where passed",
        "select reason from quality_signals where not passed",
    ),
    **{
        table: (f"{table} where duplicate_of is null", f"select method from {table} where method is not null")
        for table in ("text_duplicates", "dedup_clusters")
    },
    "final_mix": (
        "final_mix",
        "select reason from decisions where stage in ('contamination', 'budget') and not selected",
    ),
}


def funnel(db: DuckDBPyConnection, assets: Collection[str]) -> str:
    rows = funnel_rows(db, assets)
    return format_table(("after", "documents", "tokens", "removed", "why"), rows, thousands=True) if rows else ""


def funnel_rows(db: DuckDBPyConnection, assets: Collection[str]) -> list[tuple[str, int, int | None, int, str]]:
    rows = []
    for stage, (left, removed) in _STAGES.items():
        if stage in assets:
            query = f"""select count(*), coalesce(sum(tokens * times), 0)
                        from (select doc_id, {"repeats" if stage == "final_mix" else 1} as times from {left})
                        left join token_counts using (doc_id)"""
            ((documents, tokens),) = db.sql(query).fetchall()
            causes = db.sql(f"select #1, count(*) from ({removed}) group by 1 order by 2 desc, 1").fetchall()
            why = ", ".join(f"{count:,} {cause}" for cause, count in causes[:3]) + (", …" if causes[3:] else "")
            counted = tokens if "token_counts" in assets else None
            rows.append((stage, documents, counted, sum(count for _, count in causes), why))
    return rows


def central_hosts(db: DuckDBPyConnection) -> str:
    """The most central hosts of the last snapshot that has any."""
    if not (snapshots := sort_naturally(db.sql("select distinct snapshot from host_centrality").pl()["snapshot"])):
        return ""
    top = db.sql(
        """select host as "most central hosts", * exclude (host, snapshot, percentile) from host_centrality
           where snapshot = ? order by percentile desc, host limit 5""",
        params=[snapshots[-1]],
    ).pl()
    top = top.select(column.name for column in top if column.count())
    return format_table(
        [f"{top.columns[0]} of {printable(snapshots[-1])}", *top.columns[1:]], top.rows(), thousands=True
    )


def outcome(home: Home, store: Store) -> str:
    policy, budget, folder = store.head("selection_policy"), store.head("budget"), gather_mix(store)
    if not (policy and budget and folder):
        return ""
    where = (
        str(home.mix) if home.mix.exists() and home.store in home.mix.resolve().parents else store.objects.url(folder)
    )
    lines = [f"Policy  {policy.summary}"]
    lines += (f"Search  {line}" for line in search_findings(store, policy))
    if budget.facts["overlap"] is not None:
        lines.append(f"Halves  {budget.facts['overlap']:.0%} of the smaller half was wanted by the other too")
    lines += [f"Budget  {budget.summary}", f"Mix id  {mix_id(whole_mix(store))}", f"Mix     {where}/*.parquet"]
    if not budget.rows_out:
        lines.append("The mix is empty: no document is left after the stages above.")
    return "\n".join(map(printable, lines))
