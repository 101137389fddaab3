"""Each survivor's topic, and its weight among the survivors that are close to it."""

from functools import partial

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.dedup.components import find_components
from curation_platform.dedup.settings import NEAREST
from curation_platform.dedup.vectors import nearest_centres
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.stages.duplicates import Reached
from curation_platform.stages.neighbours import NEIGHBOURS
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.sql import parquet_scan, write_by_shard
from curation_platform.store.tables import DIVERSITY_SCORES, Table

_COUNTS = Table("_close_neighbours", {"doc_id": pl.String, "close_neighbours": pl.Int64})


def score_rarity(
    step: Step,
    db: DuckDBPyConnection,
    clusters_by_age: list[Manifest],
    vectors: Manifest,
    centres: Shard,
    cosine: float,
) -> list[Shard]:
    own = clusters_by_age[0]
    if not own.rows_in:
        return [step.store.write(DIVERSITY_SCORES, shard.id, DIVERSITY_SCORES.empty()) for shard in own.shards()]
    close = f"from {parquet_scan(step.store, own.shards(NEIGHBOURS.name))} where cosine >= {cosine}"
    reached = Reached(step, db, len(own.shards()), db.sql(f"select age, other_place as place from ({close})").pl())
    reached.view("verdicts", [one.shards() for one in clusters_by_age])
    db.execute(f"""
        create temp view kept as select *, (age << 48) + place as node from verdicts where duplicate_of is null;
        create temp table close as select place as node, (age::bigint << 48) + other_place as other from ({close})""")
    find_components(db, "from close")
    # One whose every neighbour found is close is counted by the group that they link it to.
    counts = f"""
        with counted as (
            select close.node, count(*) as found, count(kept.node) as found_kept
            from close left join kept on kept.node = other group by all),
        groups as (
            select rank as node, count(*) over (partition by component) - 1 as group_kept
            from components semi join kept on node = rank)
        select doc_id, shard, row, coalesce(if(found >= {NEAREST}, group_kept, found_kept), 0) as close_neighbours
        from kept left join counted using (node) left join groups using (node) where age = 0"""
    counted = write_by_shard(step.store, db, counts, _COUNTS, own.shards())
    tasks = [
        partial(_score_shard, counts=rows, vectors=shard, centres=centres)
        for rows, shard in zip(counted, vectors.shards(), strict=True)
    ]
    return step.map("assigning topics", tasks)


def _score_shard(worker: Worker, *, counts: Shard, vectors: Shard, centres: Shard) -> Shard:
    store = worker.store
    rows = store.read(counts).join(store.read(vectors), on="doc_id", maintain_order="left")
    topic, _ = nearest_centres(rows["embedding"], store.file(centres.key), centres.rows)
    rarity = 1 / (1 + pl.col("close_neighbours"))
    return store.write(
        DIVERSITY_SCORES, vectors.id, rows.with_columns(topic=topic, rarity=rarity, rarity_percent=100 * rarity)
    )
