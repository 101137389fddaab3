"""What enters and what leaves, between two mixes or between the mix and a cut that has not been made."""

from dataclasses import dataclass

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.clean.rules import CleanSettings, apply_rules
from curation_platform.config import Settings, flatten
from curation_platform.engine.materialise import plan_of
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError
from curation_platform.operations.status import changes
from curation_platform.selection.policy import Policy
from curation_platform.stages.budget import SELECTION, budget, cut_pool, require_names
from curation_platform.stages.ensemble_scores import ensemble_scores
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.removed import removed_documents
from curation_platform.store.manifest import Manifest, Shard, shards_in
from curation_platform.store.mixes import Lock, policy_of
from curation_platform.store.sql import scratch


@dataclass
class Difference:
    """`moved` has a row for each document that enters or leaves, or whose repeats change: `doc_id`, `snapshot`, `url`,
    `change`, its reasons `before` and `after`, and the `tokens` that the mix gains or loses by it.
    """

    causes: list[str]
    moved: pl.DataFrame
    documents: tuple[int, int]  # Before and after.
    tokens: tuple[int, int]
    unscored: int = 0  # Documents that a looser rule would let in, and that a dry run cannot rank.


def diff(runtime: Runtime, old: Lock, new: Lock) -> Difference:
    store, views = runtime.store, dict[str, list[Shard]]()
    for name, lock in (("old", old), ("new", new)):
        results = lock.manifests(store)
        views |= {f"{name}_{table}": shards_in(results, table) for table in ("decisions", "documents", "final_mix")}
    causes = [*changes(old.settings, new.settings), *changes(old.models, new.models, "models")]
    before, after = (Policy(**lock.policy).describe() for lock in (old, new))
    causes += [f"the policy: {before} → {after}"] * (old.policy != new.policy)
    for name in old.inputs | new.inputs:
        if old.inputs.get(name) != new.inputs.get(name):
            causes.append(
                f"{name} {'is new' if name not in old.inputs else 'changed' if name in new.inputs else 'is gone'}"
            )
    causes += (f"{entry} is removed" for entry in new.removals if entry not in old.removals)
    causes += (f"{entry} is no longer removed" for entry in old.removals if entry not in new.removals)
    with scratch(store, runtime.home.spill, runtime.pool.workers, views) as db:
        for name in ("old", "new"):
            db.execute(f"""create temp view {name} as
                select doc_id, decided.reason, coalesce(repeats, 0) as repeats, tokens
                from {name}_decisions decided left join {name}_final_mix using (doc_id)""")
        known = "select doc_id, snapshot, url from {}_documents"
        db.execute(f"create temp view documents as {known.format('old')} union {known.format('new')}")
        return _difference(db, causes)


def dry_run(runtime: Runtime, settings: Settings, policy: Policy) -> Difference:
    """The cut that these would make of the stored scores, beside the current one. Nothing is written."""
    store, plan = runtime.store, plan_of(runtime, budget)
    scores = [plan.input(ensemble_scores, name) for name in plan.completed(ensemble_scores)]
    results, current = store.lineage(scores), store.head(budget.name)
    current = current if current and current.code_version >= budget.readable_from else None
    causes = list(changes(plan.settings.model_dump(mode="json"), settings.model_dump(mode="json")))
    _require_only_cuts(plan.settings, settings)
    policy = policy.under(settings.mix)
    if current and (was := Policy(**policy_of(store, current))) != policy:
        causes.append(f"the policy: {was.describe()} → {policy.describe()}")
    removed = removed_documents(store, runtime.home.spill, results, runtime.project.removals)
    views = {"stored": shards_in(scores, ensemble_scores.name), "documents": shards_in(results, "documents")}
    views |= {"old": current.shards(SELECTION.name)} if current else {}
    with scratch(store, runtime.home.spill, runtime.pool.workers, views) as db:
        if not current:
            db.register("old", SELECTION.empty())
        verdicts = _new_verdicts(runtime, results, settings.clean) if settings.clean != plan.settings.clean else []
        db.register("judged", judged := pl.concat([_VERDICTS, *verdicts]))
        db.execute("create temp view scored as from stored anti join judged using (doc_id)")
        require_names(db, policy.mix, " (mix.{})")
        cut_pool(db, policy, settings.budget, settings.seed, removed)
        db.execute("""create temp view new as
            select doc_id, reason, repeats, tokens from selection join scored using (doc_id) union all
            select doc_id, reason, 0, 0 from judged where reason is not null""")
        found = _difference(db, causes)
    found.unscored = judged["reason"].null_count()
    return found


_VERDICTS = pl.DataFrame(schema=dict.fromkeys(("doc_id", "reason"), pl.String))
_CUT_SETTINGS = ("budget.", "mix.", "policy", "clean.limits.", "clean.languages", "clean.min_language_score")


def _require_only_cuts(old: Settings, new: Settings) -> None:
    before, after = (flatten(one.model_dump()) for one in (old, new))
    for name in before | after:
        if before.get(name) != after.get(name) and not name.startswith(_CUT_SETTINGS):
            raise CurationError(
                f"{name} needs more than stored scores; a dry run takes the policy, the budget, mix.*, clean.limits.* "
                "and languages, and `curate run --sample` tries the rest"
            )


def _new_verdicts(runtime: Runtime, results: list[Manifest], rules: CleanSettings) -> list[pl.DataFrame]:
    """`doc_id` and `reason` of the documents that would newly fail, or pass."""
    if any(
        result.asset == quality_signals.name and result.code_version < quality_signals.version for result in results
    ):
        raise CurationError("a dry run of clean.* needs signals that this home's results lack; `curate run` adds them")
    found, documents = [], {shard.id: shard for shard in shards_in(results, "documents")}
    for shard in shards_in(results, "quality_signals"):
        stored = runtime.store.read(shard).hstack(runtime.store.read(documents[shard.id], "kind"))
        listed = {"blocked": pl.col("reason").eq_missing("blocked_url")}
        listed["allowed"] = pl.col("reason").ne_missing("url_not_allowed")
        judged = apply_rules(stored.with_columns(**listed), rules)
        found.append(judged.filter(judged["passed"] != stored["passed"]).select(_VERDICTS.columns))
    return found


def _difference(db: DuckDBPyConnection, causes: list[str]) -> Difference:
    """From the views `old` and `new (doc_id, reason, repeats, tokens)`, and `documents`."""
    db.execute("""create temp table paired as
        select doc_id, coalesce(old.reason, 'absent') as before, coalesce(new.reason, 'absent') as after,
               coalesce(old.repeats, 0) as had, coalesce(new.repeats, 0) as has,
               coalesce(old.repeats * old.tokens, 0) as old_tokens, coalesce(new.repeats * new.tokens, 0) as new_tokens
        from old full join new using (doc_id) where had + has > 0""")
    moved = db.sql("""
        select doc_id, snapshot, url,
               case when had = 0 then 'entered' when has = 0 then 'left' else 'repeats' end as change,
               before, after, (new_tokens - old_tokens)::bigint as tokens
        from paired left join documents using (doc_id) where had != has order by change, doc_id""").pl()
    totals = "count(*) filter (had > 0), count(*) filter (has > 0), sum(old_tokens), sum(new_tokens)"
    had, has, old_tokens, new_tokens = (total or 0 for total in db.sql(f"select {totals} from paired").fetchall()[0])
    return Difference(causes, moved, (had, has), (old_tokens, new_tokens))
