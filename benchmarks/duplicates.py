"""The duplicate stages, with their writes, on every core."""

from pathlib import Path

import faiss
import numpy as np
import polars as pl
from generate import generated
from harness import CORES, Given, Row
from inputs import json_lines, kept
from stages import STAGES, Run

from curation_platform.dedup.vectors import vectors_of
from curation_platform.stages.dedup_clusters import dedup_clusters
from curation_platform.stages.duplicates import ROW_BITS
from curation_platform.stages.embedder import Space
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.neighbours import NEIGHBOURS
from curation_platform.stages.text_duplicates import text_duplicates


def for_the_peer(given: Given, run: Run) -> Path:
    """The same documents, in one file a core."""
    run.pool.stop()
    documents = run.documents().select("text", id="doc_id")
    for at, part in enumerate(documents.iter_slices(-(-len(documents) // CORES))):
        part.write_parquet(given.scratch / f"in/{at:03}.parquet", mkdir=True)
    return given.scratch / "in"


def agreement(ours: int, theirs: int) -> dict:
    return {"agreement": f"{ours:,} removed, against {theirs:,}", "agrees": abs(ours - theirs) <= 10 + 0.1 * theirs}


def minhash(given: Given):
    *_, run = (Run(given.input, given.scratch, text_duplicates) for _ in range(2))
    theirs = given.peer("with_datatrove:minhash", for_the_peer(given, run), given.scratch / "peer")
    work = f"Verified MinHash, {run.made[text_duplicates].rows_in:,} documents"
    found = agreement(run.removed(text_duplicates), theirs["removed"])
    yield Row(work, run.seconds[text_duplicates], "datatrove's four steps", theirs["seconds"], 40, **found)


def static_model(given: Given) -> Path:
    """The default model, distilled, as a folder that both sides load."""

    def make(folder: Path) -> None:
        run = Run(json_lines(given), given.scratch, embeddings, {"embeddings.static": True})
        folder.mkdir()
        (folder / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
        keys = Space.of(run.made[embeddings]).embedder.distilled
        for name, key in zip(("tokenizer.json", "model.safetensors"), keys, strict=True):
            (folder / name).write_bytes(run.store.file(key))

    return kept(given, "static-model", make)


def static_run(given: Given, count: int) -> Run:
    corpus, model = generated(given, count), static_model(given)
    Run(json_lines(given, 100), given.scratch, dedup_clusters, {"embeddings.model": str(model)})
    return Run(corpus, given.scratch, dedup_clusters, {"embeddings.model": str(model)})


def static(given: Given):
    run = static_run(given, 100_000)
    theirs = given.peer("with_semhash:deduplicate", for_the_peer(given, run), static_model(given))
    work, seconds = "MinHash, static vectors and their search, 100,000 generated documents", run.seconds
    found = agreement(run.removed(text_duplicates, dedup_clusters), theirs["removed"])
    yield Row(work, sum(seconds[stage] for stage in STAGES[2:]), "semhash", theirs["seconds"], 2, **found)


def recall(run: Run, floor: float) -> float:
    """Of a sample's neighbours at this cosine or more, by an exact search, the share that the run has stored."""
    shards, width = run.made[embeddings].shards(), Space.of(run.made[embeddings]).width
    matrix = np.concatenate([vectors_of(run.store.read(shard)["embedding"], width) for shard in shards])
    places = np.concatenate([(at << ROW_BITS) + np.arange(shard.rows) for at, shard in enumerate(shards)])
    rows = np.random.default_rng(1).choice(len(matrix), min(10_000, len(matrix)), replace=False)
    cosines, found = faiss.knn(matrix[rows], matrix, 5, faiss.METRIC_INNER_PRODUCT)
    exact = pl.DataFrame(
        {"place": places[rows].repeat(5), "other_place": places[found].ravel(), "exact": cosines.ravel()}
    ).filter(pl.col("place") != pl.col("other_place"), pl.col("exact") >= floor)
    stored = run.table(dedup_clusters, name=NEIGHBOURS.name)
    return len(exact.join(stored, ["place", "other_place"], "semi")) / len(exact)


def million(given: Given):
    run = static_run(given, 1_000_000)
    share = recall(run, floor := run.made[dedup_clusters].facts["rewrite_cosine"])
    checks = {
        text_duplicates: {},
        dedup_clusters: {"agreement": f"Recall {share:.3f} at cosine {floor:.2f} or more", "agrees": share >= 0.95},
    }
    for stage, found in checks.items():
        made = run.made[stage]
        peak = made.work.peak_rss_bytes / 1e9
        yield Row(f"`{stage.name}`, {made.rows_in:,} documents", run.seconds[stage], peak_gb=peak, within_gb=6, **found)
