"""Two cheap scores of likeness to the target: DSIR on n-grams, and BETR on the stored embeddings."""

from functools import partial

import numpy as np
import polars as pl

from curation_platform.dedup.vectors import Vectors, cut, vectors_of
from curation_platform.engine.worker import Worker
from curation_platform.scoring.benchmark_similarity import best_rank_scores, rank_marks
from curation_platform.stages.embedder import Space, window_measure
from curation_platform.stages.linear_scores import linear_measure, store_weights
from curation_platform.stages.sample_text import Sample, item_texts, sample_documents
from curation_platform.store.manifest import Shard

_TARGET_BYTES = 50_000_000
_LONGEST_CHARACTERS = 20_000  # One book must not be the pool.
_MOST_ITEMS, _MOST_SAMPLED = 1024, 50_000


def fit_dsir(worker: Worker, *, items: Shard, sample: Sample) -> str:
    from curation_platform.scoring.ngrams import count, dsir_weights

    store = worker.store
    pool = count(text[:_LONGEST_CHARACTERS] for part in sample_documents(store, sample) for text in part["text"])
    return store_weights(store, dsir_weights(count(item_texts(store, items, _TARGET_BYTES)), pool))


def dsir(worker: Worker, documents: Shard, ids: pl.Series, *, weights: str) -> pl.DataFrame:
    """The sum mostly tells a document's length, so the mean is what is ranked."""
    found = worker.measure(linear_measure("dsir", weights), documents, ids)
    return found.select("doc_id", dsir="sum_0", dsir_per_gram=pl.col("sum_0") / pl.col("grams"))


def _unit(embedded: pl.DataFrame, space: Space) -> Vectors:
    """Zeros for text that the model cannot spell."""
    vectors = vectors_of(embedded["embedding"], space.stored_width) * embedded["legible"].to_numpy()[:, None]
    return cut(vectors, space.width)


def _openings(worker: Worker, documents: Shard, ids: pl.Series, space: Space) -> Vectors:
    return _unit(worker.measure(window_measure("embeddings", space.embedder, 1), documents, ids), space)


def embed_items(worker: Worker, *, items: Shard, space: Space) -> str:
    texts = worker.store.read(items).head(_MOST_ITEMS)
    vectors = _unit(window_measure("embeddings", space.embedder, 1).compute(worker.store, texts), space)
    return worker.store.put_file("item_vectors", "f32", vectors.astype("<f4").tobytes())


def fit_ranks(worker: Worker, *, items: Shard, sample: Sample, space: Space) -> tuple[str, str]:
    store, share = worker.store, _MOST_SAMPLED / sum(rows.rows for _, rows in sample)
    pool = [
        _openings(worker, shard, store.read(rows)["doc_id"].head(round(share * rows.rows)), space)
        for shard, rows in sample
    ]
    vectors = worker.run(partial(embed_items, items=items, space=space))
    marks = rank_marks(np.frombuffer(store.file(vectors), "<f4").reshape(-1, space.width), np.concatenate(pool))
    return vectors, store.put_file("rank_marks", "f32", marks.astype("<f4").tobytes())


def benchmark_similarity(
    worker: Worker, documents: Shard, ids: pl.Series, *, fitted: tuple[str, str], space: Space
) -> pl.DataFrame:
    items, marks = (np.frombuffer(worker.store.file(key), "<f4") for key in fitted)
    vectors = items.reshape(-1, space.width)
    scores = best_rank_scores(_openings(worker, documents, ids, space), vectors, marks.reshape(len(vectors), -1))
    return ids.to_frame("doc_id").with_columns(benchmark_similarity=scores).fill_nan(None)
