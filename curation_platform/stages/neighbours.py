"""Index a snapshot's vectors once, and find each one's close neighbours there and in earlier snapshots' indexes."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from curation_platform.dedup.vectors import Vectors, vectors_of
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.stages.duplicates import ROW_BITS
from curation_platform.stages.embedder import Space
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

# Places are rows of `embeddings`. `age` is the neighbour's, and `is_foreign` says that its language is another.
NEIGHBOURS = Table(
    "_neighbours",
    {"place": pl.Int64, "age": pl.Int32, "other_place": pl.Int64, "cosine": pl.Float32, "is_foreign": pl.Boolean},
)
_INDEX, _ENTRIES = "_vector_index", "_vector_entries"
_VECTORS_A_SEGMENT = 2_000_000


class VectorShard(NamedTuple):
    at: int
    vectors: Shard
    quality: Shard

    def read(self, store: Store, width: int) -> Vectors:
        return vectors_of(store.read(self.vectors, "embedding", "legible").filter("legible")["embedding"], width)

    def entries(self, store: Store) -> np.ndarray:
        """For each legible vector, its place and a hash of its language."""
        quality = store.read(self.quality, "doc_id", "language", "predicted_language")
        quality = quality.with_columns(
            language=pl.when(language="unknown").then("predicted_language").otherwise("language")
        )
        rows = store.read(self.vectors, "doc_id", "legible").with_row_index("row").filter("legible")
        rows = rows.join(quality, on="doc_id", maintain_order="left")
        languages = [xxhash.xxh32_intdigest(name) for name in rows["language"].fill_null("").cast(pl.Binary)]
        return np.array([(self.at << ROW_BITS) + rows["row"].to_numpy().astype(np.int64), languages], "<i8").T


class Floors(NamedTuple):
    """The lowest cosines of neighbours that are stored."""

    same_language: float
    foreign: float


class Search(NamedTuple):
    tables: dict[str, list[Shard]]
    recall: float | None  # The lowest of the snapshot's segments; None if all are exact.


def find_neighbours(
    step: Step,
    vectors: Manifest,
    quality: Manifest,
    earlier: list[Manifest],
    space: Space,
    floors: Floors,
    recall: float,
) -> Search:
    """`earlier` holds results with this search's tables, youngest first."""
    pairs = enumerate(zip(vectors.shards(), quality.shards(), strict=True))
    shards = [VectorShard(at, *pair) for at, pair in pairs if pair[0].rows]
    ends = dict(zip(shards, accumulate(shard.vectors.rows for shard in shards), strict=True))
    build = partial(_build_segment, width=space.width, close=space.cosine(None, 0.75), recall=recall)
    groups = groupby(shards, lambda shard: ends[shard] // _VECTORS_A_SEGMENT)
    built = step.map("indexing", [partial(build, shards=list(group)) for _, group in groups])
    tables = {_INDEX: [index for index, _, _ in built], _ENTRIES: [entries for _, entries, _ in built]}
    segments = [
        (age, *segment)
        for age, stored in enumerate([tables, *(old.tables for old in earlier)])
        for segment in zip(stored.get(_INDEX, []), stored.get(_ENTRIES, []), strict=True)
    ]
    search = partial(_search_shard, segments=segments, width=space.width, floors=floors)
    tables[NEIGHBOURS.name] = step.map("searching", [partial(search, shard=shard) for shard in shards])
    return Search(tables, min((measured for _, _, measured in built if measured is not None), default=None))


def _build_segment(
    worker: Worker, *, shards: list[VectorShard], width: int, close: float, recall: float
) -> tuple[Shard, Shard, float | None]:
    from curation_platform.dedup.index import build_index

    store = worker.store

    def batches() -> Iterator[Vectors]:
        return (shard.read(store, width) for shard in shards)

    entries = np.concatenate([shard.entries(store) for shard in shards])
    built = build_index(batches, len(entries), width, close, recall)
    keys = store.put_file(_INDEX, "faiss", built.data), store.put_file(_ENTRIES, "i64", entries.tobytes())
    return Shard("", keys[0], len(entries)), Shard("", keys[1], len(entries)), built.recall


def _search_shard(
    worker: Worker, *, shard: VectorShard, segments: list[tuple[int, Shard, Shard]], width: int, floors: Floors
) -> Shard:
    from curation_platform.dedup import index

    store = worker.store
    queries, own = shard.read(store, width), shard.entries(store)
    parts = [NEIGHBOURS.empty()]
    for age, stored, entries in segments:
        if not (stored.rows and len(queries)):
            continue
        cosines, found = index.search_index(store.view(stored.key), queries)
        rows, columns = np.nonzero((found >= 0) & (cosines >= min(floors)))
        others = np.frombuffer(store.view(entries.key), "<i8").reshape(-1, 2)[found[rows, columns]]
        values = (own[rows, 0], age, others[:, 0], cosines[rows, columns], own[rows, 1] != others[:, 1])
        close = pl.DataFrame(dict(zip(NEIGHBOURS.columns, values, strict=True)), NEIGHBOURS.columns)
        is_other = (pl.col("age") > 0) | (pl.col("place") != pl.col("other_place"))
        parts.append(close.filter(is_other, pl.col("is_foreign") | (pl.col("cosine") >= floors.same_language)))
    return store.write(NEIGHBOURS, shard.vectors.id, pl.concat(parts))
