"""Why one document is in or out. Its shard is found first, and then only that shard of each table is read."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.clean.rules import CleanSettings, describe_failure
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.selection.policy import Policy
from curation_platform.store.manifest import Manifest, Shard, shards_in
from curation_platform.store.mixes import exports, mix_id, policy_of, whole_mix
from curation_platform.store.sql import connect, parquet_scan
from curation_platform.text.hosts import page_of

Row = dict[str, Any]
_MOST_DOCUMENTS, _MOST_COPIES, _OPENING = 10, 10, 300
_RULES = {
    "selected": "its rank is within the budget",
    "below_budget_cut": "the budget was full before its rank was reached",
    "unknown_host": "the graph lacks its host, and the policy drops those",
    "over_host_cap": "its host had reached mix.host_cap",
    "no_share": "its source, language or topic has a weight or quota of 0",
    "removed": "`curate remove` covers it, or a duplicate of it",
    "blocked_url": "its URL is in clean.block",
    "url_not_allowed": "its URL is not in clean.allow",
}


class Score(NamedTuple):
    signal: str
    value: float | None
    percentile: float | None
    model: str


@dataclass
class Explanation:
    doc_id: str
    snapshot: str
    source: str
    url: str | None
    source_file: str
    position: int
    language: str | None
    tokens: int | None
    opening: str
    selected: bool | None  # None until a stage has decided.
    stage: str | None
    reason: str | None
    rule: str
    scores: list[Score]
    survivor: Row | None  # `doc_id`, `snapshot`, `url` and `reason`, as are the copies.
    cluster_size: int
    copies: list[Row]
    mix: str | None
    policy: str | None
    policy_runs: list[Row]  # `seed`, `dev_bpb` and the `url` in MLflow.
    exports: list[Row]  # `folder` and `mix`, with the columns of `token_map`.


def explain(runtime: Runtime, wanted: str) -> list[Explanation]:
    """For a `doc_id` or its start, a URL, or the input's own id. A page that was crawled twice has two."""
    with connect(runtime.store) as db:
        lookup = _Lookup(runtime, db)
        if not (found := lookup.find(wanted.strip())):
            raise CurationError(f"no document has the doc_id, URL or source_id {wanted}")
        return [lookup.explain(shard, doc_id) for shard, doc_id in found[:_MOST_DOCUMENTS]]


class _Lookup:
    def __init__(self, runtime: Runtime, db: DuckDBPyConnection) -> None:
        self._runtime, self._store, self._db = runtime, runtime.store, db
        heads = self._store.heads()
        order = sort_naturally({head.snapshot or "" for head in heads})
        self._heads = sorted(heads, key=lambda head: order.index(head.snapshot or ""))

    def find(self, wanted: str) -> list[tuple[Shard, str]]:
        documents, page = shards_in(self._heads, "documents"), page_of(wanted)
        if re.fullmatch(r"[0-9a-f]{8,32}", wanted):
            rows = self._scan(documents, "doc_id", "starts_with(doc_id, ?)", wanted)
        else:
            rows = self._scan(documents, "doc_id, url", "host = ?", page.partition("/")[0]) if page else []
            rows = [row for row in rows if row["url"] == wanted or page_of(row["url"]) == page]
        rows = rows or self._scan(documents, "doc_id", "source_id = ?", wanted)
        return [(documents[row["shard"]], row["doc_id"]) for row in rows]

    def explain(self, shard: Shard, doc_id: str) -> Explanation:
        (document,) = self._scan([shard], f"* replace (left(text, {_OPENING}) as text)", "doc_id = ?", doc_id)
        own = {head.asset: head for head in self._heads if head.snapshot in (None, document["snapshot"])}

        def rows(table: str) -> list[Row]:
            shards = [one for one in shards_in(own.values(), table) if one.id == shard.id]
            return self._scan(shards, "columns(lambda name: name != 'text')", "doc_id = ?", doc_id)

        names = ("quality_signals", "token_counts", "contamination", "text_duplicates", "dedup_clusters")
        facts = {name: next(iter(rows(name)), {}) for name in (*names, "ensemble_scores", "_selection", "decisions")}
        decision = facts["decisions"] or _decided_so_far(facts)
        if not decision and any(
            doc_id in self._store.read(one.found)["doc_id"] for one in self._runtime.project.removals
        ):
            decision = {"selected": False, "stage": "budget", "reason": "removed"}
        policy = Policy(**policy_of(self._store, own["budget"])) if "budget" in own else None
        scores = [
            Score(
                signal.name, row.get(signal.stored_value or ""), row[signal.column], _model(own, head, signal.name, row)
            )
            for head in own.values()
            if head.asset != "ensemble_scores"
            for signal in head.signals
            for row in rows(signal.table)
        ]
        survivor = decision.get("duplicate_of") or doc_id
        cluster = self._cluster(survivor)
        return Explanation(
            **{name: document[name] for name in ("doc_id", "snapshot", "source", "url", "source_file", "position")},
            language=facts["quality_signals"].get("language"),
            tokens=facts["token_counts"].get("tokens"),
            opening=document["text"],
            selected=decision.get("selected"),
            stage=decision.get("stage"),
            reason=decision.get("reason"),
            rule=_rule(decision, facts | {"documents": document}, own, policy),
            scores=scores,
            survivor=next((row for row in cluster if row["doc_id"] == survivor), None),
            cluster_size=max(len(cluster), 1),
            copies=[row for row in cluster if row["doc_id"] not in (doc_id, survivor)][:_MOST_COPIES],
            mix=mix_id(parts) if (parts := whole_mix(self._store)) else None,
            policy=own["selection_policy"].summary if "selection_policy" in own else None,
            policy_runs=self._runs(own),
            exports=[
                {"folder": one.folder, "mix": one.mix} | row
                for one in exports(self._store).values()
                for row in self._scan(one.token_map, "repeat, file, row, token_start, token_end", "doc_id = ?", doc_id)
            ],
        )

    def _cluster(self, survivor: str) -> list[Row]:
        """The survivor and its duplicates, if it has any."""
        decisions = shards_in(self._heads, "decisions")
        if not (rows := self._scan(decisions, "doc_id, snapshot, reason", "duplicate_of = ?", survivor)):
            return []
        rows = [*self._scan(decisions, "doc_id, snapshot, reason", "doc_id = ?", survivor), *rows]
        shown = rows[: _MOST_COPIES + 2]
        ids = {decisions[row["shard"]].id for row in shown}
        documents = [one for one in shards_in(self._heads, "documents") if one.id in ids]
        found = self._scan(documents, "doc_id, url", "list_contains(?, doc_id)", [row["doc_id"] for row in shown])
        urls = {row["doc_id"]: row["url"] for row in found}
        return [{**row, "url": urls.get(row["doc_id"])} for row in rows]

    def _runs(self, own: dict[str, Manifest]) -> list[Row]:
        # While a search is repeated, the policy is current and the search is not.
        chosen, search = own.get("selection_policy"), own.get("proxy_runs")
        if not (chosen and search and (evidence := search.facts.get("evidence"))):
            return []
        tracker, policy = self._runtime.tracker, Policy(**chosen.facts["policy"])
        return [
            {"seed": trial.seed, "dev_bpb": trial.dev_bpb, "url": tracker.trial_url(evidence, run_id)}
            for run_id, trial in tracker.trials(evidence).items()
            if trial.policy == policy
        ]

    def _scan(self, shards: list[Shard], columns: str, condition: str, value: object) -> list[Row]:
        """Each row also has `shard`, the index in the list."""
        if not shards:
            return []
        query = f"select {columns}, file_index as shard from {parquet_scan(self._store, shards)} where {condition}"
        result = self._db.execute(query, [value])
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def _decided_so_far(facts: dict[str, Row]) -> Row:
    """For a snapshot that has no mix yet."""
    if reason := facts["quality_signals"].get("reason"):
        return {"selected": False, "stage": "quality_signals", "reason": reason}
    for stage in ("text_duplicates", "dedup_clusters"):
        if method := facts[stage].get("method"):
            return {**facts[stage], "selected": False, "stage": stage, "reason": f"{method}_duplicate"}
    return {}


def _rule(decision: Row, facts: dict[str, Row], own: dict[str, Manifest], policy: Policy | None) -> str:
    reason, stage = decision.get("reason"), decision.get("stage")
    signals, ranks, cut = facts["quality_signals"], facts["ensemble_scores"], facts["_selection"]
    if reason is None:
        return "no stage has dropped it, and its snapshot has no mix yet"
    if reason in ("selected", "below_budget_cut") and cut:
        times = f", {repeats} times" if (repeats := cut.get("repeats", 1)) > 1 else ""
        return f"{_RULES[reason]} (score {cut['score']:.3f}, stratum {cut['stratum']}{times})"
    if reason in _RULES:
        return _RULES[reason]
    if stage == "quality_signals" and signals.get("reason") == reason:
        settings = CleanSettings(**own[stage].arguments["rules"])
        return describe_failure(pl.DataFrame([signals | {"kind": facts["documents"]["kind"]}]), settings)
    if stage in ("text_duplicates", "dedup_clusters") and facts[stage].get("method"):
        return (
            f"{facts[stage]['method']} similarity {facts[stage]['similarity']:.3f} to a document that comes before it"
        )
    if reason == "contaminated" and (overlap := facts["contamination"]):
        return f"it contains part of a {overlap['split']} item of {overlap['task']}"
    if reason == "outside_loss_band" and policy and ranks:
        return "its loss is at percentile {:.1f}, and the band is {:g}–{:g}".format(ranks["loss"], *policy.loss_band)
    if reason == "below_vote" and policy and ranks:
        return f"its vote is {ranks['vote']:.2f}, and the policy needs {policy.min_vote:g}"
    return "by results that have changed since; `curate status` says which"


def _model(own: dict[str, Manifest], head: Manifest, signal: str, row: Row) -> str:
    """What gave the score."""
    arguments = head.arguments
    if signal in ("influence", "color"):
        return f"{head.facts['model']}, toward {row['target']}" + ", distilled" * bool(row["distilled"])
    if signal == "quality":
        published = arguments["published"] and arguments["published"]["compute"]["model"]["name"]
        return str(arguments["field"] or published or "a linear classifier")
    if signal in ("benchmark_similarity", "rarity"):
        return str(own["embeddings"].facts.get("model", "embeddings that are now skipped"))
    known = {"dsir": "word n-grams of the target", "coverage": "byte n-grams of the target"}
    return str(
        row.get("model")
        or head.facts.get("measure")
        or known.get(signal, "your function" * (head.asset == "custom_scores"))
    )
