"""What every per-document score shares: only survivors are scored, and values become percentiles."""

from functools import partial
from itertools import product
from typing import NamedTuple

import polars as pl

from curation_platform.engine.stage import Plan, Step, skipped
from curation_platform.engine.worker import Measure, Worker
from curation_platform.scoring.percentiles import Quantiles, fit_quantiles, percentiles
from curation_platform.stages.dedup_clusters import dedup_clusters
from curation_platform.stages.duplicates import measure_slice, survivors
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.sample_text import Sample, sample_of
from curation_platform.store.manifest import Manifest, Output, Shard, Signal
from curation_platform.store.store import Store
from curation_platform.store.tables import DOCUMENTS, Table

# Called as scorer(worker, documents, doc_ids). Returns `doc_id` and the table's value columns.
Scorer = partial[pl.DataFrame]
_SLICE_DOCUMENTS = 128


class Survivors(NamedTuple):
    """The documents of a snapshot that are clean and no duplicate."""

    raw: Manifest
    quality: Manifest
    clusters: Manifest

    @classmethod
    def of(cls, plan: Plan, snapshot: str | None = None) -> Survivors:
        return cls(*(plan.input(stage, snapshot) for stage in (raw_documents, quality_signals, dedup_clusters)))

    def shards(self) -> list[SurvivorShard]:
        tables = (self.raw.shards(DOCUMENTS.name), self.quality.shards(), self.clusters.shards())
        return [SurvivorShard(*shards) for shards in zip(*tables, strict=True)]


class SurvivorShard(NamedTuple):
    documents: Shard
    quality: Shard
    clusters: Shard

    def read(self, store: Store) -> pl.DataFrame:
        """`doc_id`, `snapshot`, `source` and `language`."""
        rows = store.read(self.documents, "doc_id", "snapshot", "source").hstack(store.read(self.quality, "language"))
        return rows.filter(pl.col("doc_id").is_in(survivors(store, self.clusters).implode()))


class Ranked(NamedTuple):
    """A signal, the column of values behind it, and the column that gets their percentiles."""

    signal: str
    value: str
    percentile: str


def measured(worker: Worker, documents: Shard, ids: pl.Series, *, measure: Measure) -> pl.DataFrame:
    """The scorer of a signal whose values are its measure's, unchanged."""
    return worker.measure(measure, documents, ids)


def measure_ahead(step: Step, pool: Survivors | None, sample: Sample, measures: list[Measure], device: str) -> None:
    """For large models: one model at a time, in tasks short enough to share the cores and to lose little to a kill."""
    size = _SLICE_DOCUMENTS if device == "cpu" else 32 * _SLICE_DOCUMENTS
    own = [(shard.documents, shard.clusters) for shard in pool.shards()] if pool else []
    for measure, shards in product(measures, (own, sample)):
        tasks = [
            partial(measure_slice, documents=documents, rows=rows, measure=measure, start=start, size=size)
            for documents, rows in shards
            for start in range(0, rows.rows, size)
        ]
        step.map("scoring", tasks)


def score_sample(step: Step, sample: Sample, scorer: Scorer, values: list[str], by: str | None) -> list[Shard]:
    score = partial(_score_sample, scorer=scorer, values=values, by=by)
    return step.map("scoring the sample", [partial(score, documents=one, sample=rows) for one, rows in sample])


def score_survivors(
    step: Step,
    pool: Survivors,
    calibrated: Manifest,
    scorer: Scorer,
    table: Table,
    ranked: list[Ranked],
    by: str | None = None,
) -> Output:
    """Percentiles are against calibration's sample, so a new snapshot moves no score of an old one.

    Where the scorer gives a document several rows, `by` is the column that tells them apart. Each is ranked apart.
    """
    if not sample_of(calibrated):
        return skipped(step, why="there is no calibration")
    values = [column.value for column in ranked]
    sample = pl.concat(map(step.store.read, score_sample(step, sample_of(calibrated), scorer, values, by)))
    quantiles = {name: {value: fit_quantiles(rows, value) for value in values} for name, rows in _groups(sample, by)}
    score = partial(_score_shard, scorer=scorer, table=table, ranked=ranked, by=by, quantiles=quantiles)
    shards = step.map("scoring", [partial(score, shard=shard) for shard in pool.shards()])
    return Output(
        tables={table.name: shards},
        rows_in=pool.clusters.rows_out,
        rows_out=sum(shard.rows for shard in shards),
        summary=f"{pool.clusters.rows_out:,} scored",
        signals=[
            Signal(one.signal, table.name, one.percentile, one.value) for one in ranked if sample[one.value].count()
        ],
    )


def _groups(rows: pl.DataFrame, by: str | None) -> list[tuple[str, pl.DataFrame]]:
    return [(group[by][0], group) for group in rows.partition_by(by)] if by else [("", rows)]


def _score_sample(
    worker: Worker, *, documents: Shard, sample: Shard, scorer: Scorer, values: list[str], by: str | None
) -> Shard:
    rows = worker.store.read(sample, "doc_id", "source", "language")
    rows = rows.join(scorer(worker, documents, rows["doc_id"]), on="doc_id", maintain_order="left_right")
    names = dict.fromkeys(["doc_id", "source", "language", *filter(None, [by])], pl.String)
    return worker.store.write(
        Table("_sample_scores", {**names, **dict.fromkeys(values, pl.Float64)}), documents.id, rows
    )


def _score_shard(
    worker: Worker,
    *,
    shard: SurvivorShard,
    scorer: Scorer,
    table: Table,
    ranked: list[Ranked],
    by: str | None,
    quantiles: dict[str, dict[str, Quantiles]],
) -> Shard:
    rows = shard.read(worker.store)
    rows = rows.join(scorer(worker, shard.documents, rows["doc_id"]), on="doc_id", maintain_order="left_right")
    parts = [
        group.with_columns(
            **{one.percentile: percentiles(group, one.value, quantiles[name][one.value]) for one in ranked}
        )
        for name, group in _groups(rows.with_row_index("turn"), by)
    ]
    return worker.store.write(table, shard.documents.id, pl.concat(parts).sort("turn") if parts else table.empty())
