from collections.abc import Sequence
from functools import partial

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.errors import CurationError
from curation_platform.home import Removal
from curation_platform.selection.cut import select
from curation_platform.selection.diversity import entropies
from curation_platform.selection.policy import Policy
from curation_platform.selection.settings import Budget, Mix
from curation_platform.stages.ensemble_scores import ensemble_scores
from curation_platform.stages.removed import removed_documents
from curation_platform.stages.selection_policy import selection_policy
from curation_platform.store.manifest import Manifest, Output
from curation_platform.store.sql import write_by_shard
from curation_platform.store.tables import BUDGET, MIX_DIVERSITY, document_table

SELECTION = document_table(
    "_selection",
    score=pl.Float64,
    tokens=pl.Int64,
    stratum=pl.String,
    repeats=pl.Int64,
    selected=pl.Boolean,
    reason=pl.String,
)
_QUOTA_SLACK = 0.01


@stage(version=3, partitioned=False, readable_from=2)
def budget(plan: Plan) -> Planned:
    """The policy's ranking, cut at the token budget. Each source and language keeps its share, unless told not to."""
    work = partial(
        _build,
        scores=[plan.input(ensemble_scores, name) for name in plan.completed(ensemble_scores)],
        chosen=plan.input(selection_policy),
        limit=plan.settings.budget,
        mix=plan.settings.mix,
        seed=plan.settings.seed,
    )
    return partial(work, removals=removals) if (removals := plan.runtime.project.removals) else work


def cut_pool(db: DuckDBPyConnection, policy: Policy, limit: Budget, seed: int, removed: pl.DataFrame) -> None:
    """From the view `scored`, makes `pool` and `selection`. A removed document is barred as a contaminated one is."""
    db.register("removed", removed)
    db.execute("""create temp view pool as select * replace (
        contaminated or doc_id in (select doc_id from removed) as contaminated) from scored""")
    select(db, policy, limit, seed)
    db.execute("update selection set reason = 'removed' where doc_id in (select doc_id from removed)")


def _build(
    step: Step,
    *,
    scores: list[Manifest],
    chosen: Manifest,
    limit: Budget,
    mix: Mix,
    seed: int,
    removals: Sequence[Removal] = (),
) -> Output:
    shards = [shard for manifest in scores for shard in manifest.shards()]
    policy = Policy(**chosen.facts["policy"]).under(mix)
    removed = removed_documents(step.store, step.runtime.home.spill, step.store.lineage(scores), removals)
    with step.sql(scored=shards) as db:
        require_names(db, mix, "; `--set mix.{}=` takes it back")
        require_names(db, policy.mix if chosen.facts["pinned"] else Mix(), "; correct mix.{} in the policy's file")
        cut_pool(db, policy, limit, seed, removed)
        db.execute("create temp view decided as from pool join selection using (doc_id)")
        selection = write_by_shard(step.store, db, "from decided", SELECTION, shards)
        groups = db.sql("""
            select snapshot, source, language, count(*) as pool_documents, sum(tokens)::bigint as pool_tokens,
                   count(*) filter (selected) as documents, sum(tokens * repeats)::bigint as tokens
            from decided group by all order by all""").pl()
        pool_tokens, tokens = int(groups["pool_tokens"].sum()), int(groups["tokens"].sum())
        wanted = limit.tokens or int(limit.keep * pool_tokens)
        summary = f"{tokens:,} tokens of a pool of {pool_tokens:,}, for a budget of {wanted:,}"
        summary += _shortfall(db, wanted, pool_tokens, tokens, policy.mix.max_repeats)
        facts = {"unmet": _unmet_quotas(db, policy.mix, tokens), "overlap": _overlap(db, policy.central_share)}
        diversity = entropies(db)
    if lost := sorted(set(groups["language"].drop_nulls()) - set(groups.filter(pl.col("documents") > 0)["language"])):
        summary += f"; no text in {', '.join(lost[:8])}{', …' * (len(lost) > 8)}"
    return Output(
        tables={
            BUDGET.name: [step.store.write(BUDGET, "", groups)],
            MIX_DIVERSITY.name: [step.store.write(MIX_DIVERSITY, "", diversity)],
            SELECTION.name: selection,
        },
        rows_in=sum(shard.rows for shard in shards),
        rows_out=int(groups["documents"].sum()),
        summary=summary,
        facts={
            "snapshots": [one.snapshot for one in scores],
            "budget_tokens": wanted,
            "tokens": tokens,
            "policy": policy.model_dump(mode="json"),
            **facts,
        },
    )


def require_names(db: DuckDBPyConnection, mix: Mix, remedy: str) -> None:
    """A mistyped name would otherwise change nothing, in silence."""
    for kind, groups in (("weights", mix.weights), ("quotas", mix.quotas)):
        for group, own in groups.items():
            known = (
                db.sql(f"select {group}::varchar from scored group by all order by count(*) desc, 1").pl().to_series()
            )
            if len(known) and (unknown := own.keys() - set(known)):
                there = ", ".join(known.drop_nulls().head(10)) or "none"
                way_out = remedy.format(f"{kind}.{group}.{min(unknown)}")
                raise CurationError(f"the pool has no {group} {min(unknown)} (it has {there}){way_out}")


def _shortfall(db: DuckDBPyConnection, wanted: int, pool_tokens: int, tokens: int, max_repeats: int) -> str:
    ((repeated,),) = db.sql("select sum(tokens * (repeats - 1)) from decided where repeats > 1").fetchall()
    said = f"; {repeated:,} of them are repeats" if repeated else ""
    if wanted > max_repeats * pool_tokens:
        hint = ", and mix.max_repeats lets documents repeat" * (max_repeats == 1)
        return f"{said}; the pool is too small for it{hint}"
    if tokens >= wanted:
        return said
    causes = db.sql("select reason from decided where not selected group by all order by sum(tokens) desc, 1").pl()
    return f"{said}; the rest is barred: {', '.join(causes['reason']) or 'over_host_cap'}"


def _unmet_quotas(db: DuckDBPyConnection, mix: Mix, tokens: int) -> list[str]:
    unmet = []
    for group, quotas in mix.quotas.items():
        held = dict(db.sql(f"select {group}::varchar, sum(tokens * repeats) from decided group by all").fetchall())
        shares = {name: held.get(name, 0) / max(tokens, 1) for name in quotas}
        unmet += [
            f"the {group} {name} has {share:.1%} of the mix, for a quota of {quotas[name]:.1%}"
            for name, share in shares.items()
            if abs(share - quotas[name]) > _QUOTA_SLACK
        ]
    return unmet


def _overlap(db: DuckDBPyConnection, central_share: float | None) -> float | None:
    """Of the tokens of the smaller half, the share that the other half, if it chose alone, would take too."""
    ((both, halves),) = db.sql("""
        select coalesce(sum(tokens) filter (wanted_by_both), 0), sum(tokens)
        from decided where selected and stratum in ('central', 'peripheral')""").fetchall()
    smaller = min(central_share or 0, 1 - (central_share or 0)) * (halves or 0)
    return float(min(1, both / smaller)) if smaller else None
