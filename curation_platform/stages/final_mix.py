from functools import partial

import polars as pl

from curation_platform.clean.editing import Edits
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import NotReady
from curation_platform.stages.budget import SELECTION, budget
from curation_platform.stages.dedup_clusters import REDIRECTS
from curation_platform.stages.ensemble_scores import ensemble_scores
from curation_platform.stages.scores import Survivors, SurvivorShard
from curation_platform.stages.text_duplicates import text_duplicates
from curation_platform.stages.token_counts import token_counts
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import DECISIONS, FINAL_MIX


@stage(version=3)
def final_mix(plan: Plan) -> Planned:
    """The selected documents with their text, and for every document the stage and reason that decided it."""
    plan.input(ensemble_scores)
    cut = plan.input(budget)
    if plan.snapshot not in cut.facts["snapshots"]:
        raise NotReady(f"budget does not cover {plan.snapshot}; materialise budget again")
    # The text gets the edits that its tokens were counted with, so that the mix meets the budget.
    edits = Edits(**plan.input(token_counts).arguments["edits"])
    if edits.version != Edits.version:
        raise NotReady(f"token_counts for {plan.snapshot} has edits of version {edits.version}; materialise it again")
    return partial(_build, pool=Survivors.of(plan), copies=plan.input(text_duplicates), cut=cut, edits=edits)


def _build(step: Step, *, pool: Survivors, copies: Manifest, cut: Manifest, edits: Edits) -> Output:
    selection = cut.by_id(SELECTION.name)
    redirects = pool.clusters.by_id(REDIRECTS.name)
    decide = partial(_decide, edits=edits)
    tasks = [
        partial(
            decide, shard=shard, copies=verdicts, redirects=redirects.get(verdicts.id), selection=selection[verdicts.id]
        )
        for shard, verdicts in zip(pool.shards(), copies.shards(), strict=True)
    ]
    mix, decisions, tokens = zip(*step.map("writing the mix", tasks), strict=True)
    selected = sum(shard.rows for shard in mix)
    return Output(
        tables={FINAL_MIX.name: list(mix), DECISIONS.name: list(decisions)},
        rows_in=pool.raw.rows_out,
        rows_out=selected,
        summary=f"{selected:,} documents, {sum(tokens):,} tokens",
    )


def _decide(
    worker: Worker, *, shard: SurvivorShard, copies: Shard, redirects: Shard | None, selection: Shard, edits: Edits
) -> tuple[Shard, Shard, int]:
    store = worker.store
    quality, choices = store.read(shard.quality, "doc_id", "language", "reason"), store.read(selection)
    duplicate = {"reason": pl.col("method") + "_duplicate"}
    text_copies = store.read(copies).drop_nulls("method")
    if redirects:
        text_copies = text_copies.update(store.read(redirects), on="doc_id")
    verdicts = {
        "quality_signals": quality.drop_nulls("reason"),
        "text_duplicates": text_copies.with_columns(**duplicate),
        "dedup_clusters": store.read(shard.clusters).drop_nulls("method").with_columns(**duplicate),
        "contamination": choices.filter(reason="contaminated"),
        "budget": choices.filter(pl.col("reason") != "contaminated"),
    }
    # Rows are not deduplicated: a document with two verdicts, or none, must fail the accounting check.
    decided = pl.concat(
        (rows.with_columns(stage=pl.lit(name)) for name, rows in verdicts.items()), how="diagonal"
    ).select("doc_id", "stage", "reason", "duplicate_of", pl.col("selected").fill_null(False))
    documents = store.read(shard.documents, "doc_id", "snapshot", "source", "kind", "url", "text")
    decisions = documents.select("doc_id", "snapshot").join(decided, on="doc_id", maintain_order="left")
    mix = documents.hstack(quality.select("language"))
    mix = mix.join(choices.filter("selected"), on="doc_id", maintain_order="left")
    return (
        store.write(
            FINAL_MIX, shard.documents.id, mix.with_columns(edits.edit_texts(mix), edits.mask_values(mix["url"]))
        ),
        store.write(DECISIONS, shard.documents.id, decisions),
        int((mix["tokens"] * mix["repeats"]).sum()),
    )
