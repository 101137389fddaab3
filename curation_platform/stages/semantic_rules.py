"""The two rules by which dedup_clusters removes. Each gives `doc_id`, `better` and `similarity`."""

import math
import sys
from functools import partial

import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.dedup import semantic
from curation_platform.dedup.components import SURVIVOR_ORDER
from curation_platform.dedup.vectors import nearest_centres, spherical_kmeans, vectors_of
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Measure, Worker
from curation_platform.stages.duplicates import PAIRS, settle_components
from curation_platform.stages.embedder import WINDOWS_A_TASK, Space, window_measure
from curation_platform.stages.sampling import sample_rows
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.sql import parquet_scan
from curation_platform.store.tables import Table

_WINDOWS = Table("_windows", {"doc_id": pl.String, "embedding": pl.List(pl.Float16), "legible": pl.Boolean})
_CLUSTERS = Table("_clusters", {"doc_id": pl.String, "cluster": pl.Int64, "cosine": pl.Float32})
_VECTORS_A_CLUSTER = 5000
_SAMPLE_A_CLUSTER = 100
_WORDS_A_VECTOR = 200  # The text that is as large as a vector, which sizes the tasks.


def rank_candidates(db: DuckDBPyConnection, neighbours: str) -> None:
    """Create `candidates`: this snapshot's documents and the earlier survivors near them. `edges` joins their ranks."""
    db.execute(f"""
        create temp table candidates as
        select doc_id, age, place, words, language, row_number() over (order by {SURVIVOR_ORDER}) as rank
        from (select doc_id, age, place from vectors where age = 0
              union all select doc_id, age, place from vectors semi join hits using (age, place))
        -- The label `unknown` covers many languages, and the model's best guess tells them apart.
        join (select doc_id, words, coalesce(nullif(language, 'unknown'), predicted_language, '') as language
              from quality) using (doc_id)
        semi join (from verdicts where duplicate_of is null) using (doc_id);

        create temp table edges as
        select own.rank as one, other.rank as other, cosine from ({neighbours}) near
        join (from candidates where age = 0) own on own.place = near.place
        join candidates other on other.age = near.age and other.place = near.other_place""")


def by_windows(
    step: Step,
    db: DuckDBPyConnection,
    documents_by_age: list[list[Shard]],
    space: Space,
    opening_cosine: float,
    cosine: float,
    rewrite_cosine: float,
) -> pl.DataFrame:
    """Only the documents whose words leave it open are embedded whole."""
    semantic.candidate_pairs(db, opening_cosine)
    semantic.group_pairs(db)
    screen = partial(semantic.screen_wording, cosine=cosine, rewrite_cosine=rewrite_cosine)
    rows = "select suspects.*, text from documents join suspects using (doc_id)"
    db.register("screened", settle_components(step, db, "comparing words", rows, screen))
    db.execute("create or replace temp table pairs as select doc_id, better, similarity as bar from screened")
    semantic.group_pairs(db)
    wanted = db.sql("""
        select age, shard, list(doc_id order by row) from vectors semi join suspects using (doc_id)
        group by all order by all""").fetchall()
    if not wanted:
        return pl.DataFrame(schema=PAIRS)
    embed = partial(_embed_windows, measure=window_measure("window_embeddings", space.embedder, semantic.MAX_WINDOWS))
    most = sys.maxsize if space.embedder.is_static else WINDOWS_A_TASK // 8
    tasks = [
        partial(embed, documents=documents_by_age[age][at], ids=ids[start : start + most])
        for age, at, ids in wanted
        for start in range(0, len(ids), most)
    ]
    rows = f"from {parquet_scan(step.store, step.map('embedding windows', tasks))} join suspects using (doc_id)"
    compare = partial(semantic.compare_windows, stored_width=space.stored_width, width=space.width)
    return settle_components(step, db, "comparing windows", rows, compare)


def _embed_windows(worker: Worker, *, documents: Shard, ids: list[str], measure: Measure) -> Shard:
    return worker.store.write(_WINDOWS, documents.id, worker.measure(measure, documents, pl.Series(ids)))


def by_semdedup(
    step: Step, db: DuckDBPyConnection, vectors: Manifest, space: Space, cosine: float, seed: int
) -> pl.DataFrame:
    """On openings alone, as published. The survivors of earlier snapshots come before all of this one."""
    clusters = math.ceil(vectors.rows_out / _VECTORS_A_CLUSTER)
    fit = partial(_fit_clusters, shards=vectors.shards(), width=space.width, clusters=clusters, seed=seed)
    assign = partial(_assign_clusters, centres=step.run("clustering", fit), count=clusters)
    assigned = step.map("clustering", [partial(assign, shard=shard) for shard in vectors.shards()])
    db.execute(f"""
        create temp table suspects as
        select doc_id, cluster as component, row_number() over (order by cosine, doc_id) as rank,
               {_WORDS_A_VECTOR} as words
        from {parquet_scan(step.store, assigned)}""")
    rows = "select suspects.*, embedding from vectors join suspects using (doc_id)"
    db.register("within", settle_components(step, db, "comparing", rows, partial(semantic.semdedup, cosine=cosine)))
    query = """
        with across as (
            select own.doc_id, old.doc_id as better, least(cosine, 1)::double as similarity
            from edges join candidates own on own.rank = one join candidates old on old.rank = other
            where old.age > 0 and cosine >= $cosine
            qualify row_number() over (partition by one order by cosine desc, other) = 1)
        from across union all from within anti join across using (doc_id)"""
    return pl.DataFrame(db.sql(query, params={"cosine": cosine}).pl())


def _fit_clusters(worker: Worker, *, shards: list[Shard], width: int, clusters: int, seed: int) -> str:
    sample = sample_rows(worker.store, shards, _SAMPLE_A_CLUSTER * clusters + _VECTORS_A_CLUSTER, seed)
    centres = spherical_kmeans(vectors_of(sample["embedding"], width), clusters, seed)
    return worker.store.put_file("centres", "f32", centres.astype("<f4").tobytes())


def _assign_clusters(worker: Worker, *, shard: Shard, centres: str, count: int) -> Shard:
    rows = worker.store.read(shard).filter("legible")
    cluster, cosine = nearest_centres(rows["embedding"], worker.store.file(centres), count)
    return worker.store.write(_CLUSTERS, shard.id, rows.with_columns(cluster=cluster, cosine=cosine))
