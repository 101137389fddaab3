from functools import partial

import polars as pl

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.engine.worker import Worker
from curation_platform.hashing import digest
from curation_platform.selection.diversity import STYLE_SIGNALS
from curation_platform.stages.classifier_scores import classifier_scores
from curation_platform.stages.contamination import contamination
from curation_platform.stages.custom_scores import custom_scores
from curation_platform.stages.host_centrality import host_centrality
from curation_platform.stages.influence_groups import sum_influence
from curation_platform.stages.influence_scores import influence_scores
from curation_platform.stages.loss_scores import loss_scores
from curation_platform.stages.scores import Survivors, SurvivorShard
from curation_platform.stages.semantic_diversity import semantic_diversity
from curation_platform.stages.token_counts import token_counts
from curation_platform.store.manifest import Manifest, Output, Shard, Signal
from curation_platform.store.tables import INFLUENCE_GROUPS, ensemble_table

# Every signal that these stages declare gets a column here, and a weight in the policy search.
SCORING_STAGES = (loss_scores, influence_scores, classifier_scores, host_centrality, semantic_diversity, custom_scores)


@stage(version=4, readable_from=4)
def ensemble_scores(plan: Plan) -> Planned:
    """Each surviving document's signals side by side, as percentiles, with the reference models' vote."""
    scores = [plan.input(upstream) for upstream in SCORING_STAGES]
    return partial(
        _build,
        pool=Survivors.of(plan),
        tokens=plan.input(token_counts),
        overlaps=plan.input(contamination),
        scores=scores,
    )


def _build(step: Step, *, pool: Survivors, tokens: Manifest, overlaps: Manifest, scores: list[Manifest]) -> Output:
    signals = [(signal, manifest.shards(signal.table)) for manifest in scores for signal in manifest.signals]
    flags = overlaps.by_id()
    tasks = [
        partial(
            _join,
            shard=shard,
            tokens=counts,
            flags=flags.get(counts.id),
            signals=[(signal, shards[at]) for signal, shards in signals],
        )
        for at, (shard, counts) in enumerate(zip(pool.shards(), tokens.shards(), strict=True))
    ]
    names = [signal.name for signal, _ in signals]
    joined = step.map("joining scores", tasks)
    tables = {"ensemble_scores": [shard for shard, _ in joined]}
    made = {manifest.asset: manifest for manifest in scores}
    if (influence := made[influence_scores.name]).rows_out:
        tables[INFLUENCE_GROUPS.name] = [
            sum_influence(step, pool.raw, tokens, influence, made[semantic_diversity.name])
        ]
    return Output(
        tables=tables,
        rows_in=pool.clusters.rows_out,
        rows_out=pool.clusters.rows_out,
        summary=f"{pool.clusters.rows_out:,} documents with {', '.join(names) or 'no signals'}",
        facts={"tokens": sum(count for _, count in joined)},
        signals=[Signal(name, "ensemble_scores", name) for name in names],
    )


def signal_names(ensembles: list[Manifest]) -> list[str]:
    """The signals that any of the snapshots has."""
    return sorted({signal.name for manifest in ensembles for signal in manifest.signals})


def score_digests(ensembles: list[Manifest]) -> dict[str, str]:
    """By snapshot, a name for its documents and their scores. Unlike a fingerprint, it depends on nothing else."""
    return {str(one.snapshot): digest([shard.key for shard in one.shards()])[:16] for one in ensembles}


def _join(
    worker: Worker, *, shard: SurvivorShard, tokens: Shard, flags: Shard | None, signals: list[tuple[Signal, Shard]]
) -> tuple[Shard, int]:
    parts = [worker.store.read(tokens, "doc_id", "tokens")]
    if flags:
        parts.append(worker.store.read(flags, "doc_id", "contaminated"))
    for signal, scores in signals:
        # A table can have several rows a document: one for each model or target.
        column = pl.col(signal.column)
        columns = {signal.name: column.mean()} | ({"vote": (column > 50).mean()} if signal.name == "loss" else {})
        if signal.value and signal.name in ("centrality", "quality"):  # WebGraphMix combines these as they are.
            columns[f"{signal.name}_value"] = pl.col(signal.value).mean()
        if signal.name == "rarity":
            columns["topic"] = pl.col("topic").first()
        parts.append(worker.store.read(scores).group_by("doc_id").agg(**columns))
    parts.append(worker.store.read(shard.documents, "doc_id", "host"))
    style = pl.concat_list(pl.col(STYLE_SIGNALS).fill_nan(0).fill_null(0))
    parts.append(worker.store.read(shard.quality, "doc_id", *STYLE_SIGNALS).select("doc_id", style_signals=style))
    rows = shard.read(worker.store)
    for part in parts:
        rows = rows.join(part, on="doc_id", how="left", maintain_order="left")
    table = ensemble_table([signal.name for signal, _ in signals])
    rows = pl.concat([rows, table.empty()], how="diagonal_relaxed")
    return worker.store.write(table, shard.documents.id, rows), int(rows["tokens"].sum())
