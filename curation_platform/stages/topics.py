from functools import partial

import numpy as np
import polars as pl

from curation_platform.dedup.topics import OPENING_CHARACTERS, label_topics
from curation_platform.dedup.vectors import spherical_kmeans, vectors_of
from curation_platform.engine.calls import describe
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.stages.calibration import MIN_DOCUMENTS
from curation_platform.stages.embedder import Space
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.sampling import sample_rows
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import DOCUMENTS, TOPICS

CENTRES = "_centres"
_MOST_TOPICS = 64
_SAMPLE, _SAMPLE_A_TOPIC, _LABELLED_A_TOPIC = 20_000, 50, 100


@stage(version=2, partitioned=False)
def topics(plan: Plan) -> Planned:
    """Clusters of the embeddings, with labels. Made once for a model, so that a topic is the same in every snapshot."""
    settings = plan.settings
    if {"embeddings", "diversity"} & set(settings.skip):
        return partial(skipped, why="--skip diversity" if "diversity" in settings.skip else "--skip embeddings")
    space = Space.of(plan.input(embeddings, plan.expected(embeddings)[0]))
    choices = {"space": space, "count": settings.diversity.topics}
    if (previous := plan.pinned) and previous.arguments | describe(choices) == previous.arguments:
        return previous
    snapshots = [
        [plan.input(upstream, name) for upstream in (raw_documents, quality_signals, embeddings)]
        for name in plan.expected(embeddings)
    ]
    if space is None or any(Space.of(vectors) != space for *_, vectors in snapshots):
        raise CurationError("the snapshots do not all have embeddings of one model; materialise them again")
    return partial(_build, snapshots=snapshots, space=space, count=settings.diversity.topics, seed=settings.seed)


def _build(step: Step, *, snapshots: list[list[Manifest]], space: Space, count: int | None, seed: int) -> Output:
    if not (pool := sum(vectors.rows_out for *_, vectors in snapshots)):
        return skipped(step, why="no documents are left")
    shards = [
        (documents, signals, embedded)
        for raw, quality, vectors in snapshots
        for documents, signals, embedded in zip(
            raw.shards(DOCUMENTS.name), quality.shards(), vectors.shards(), strict=True
        )
    ]
    count = count or max(1, min(_MOST_TOPICS, round((pool / 8) ** 0.5)))
    table, centres = step.run("clustering", partial(_fit, shards=shards, width=space.width, count=count, seed=seed))
    return Output(
        tables={TOPICS.name: [table], CENTRES: [centres]},
        rows_in=pool,
        rows_out=table.rows,
        summary=f"{table.rows:,} topics",
        pinned=pool >= MIN_DOCUMENTS,
    )


def _fit(
    worker: Worker, *, shards: list[tuple[Shard, Shard, Shard]], width: int, count: int, seed: int
) -> tuple[Shard, Shard]:
    """Topics are numbered from the largest."""
    store = worker.store
    sample = sample_rows(store, [vectors for *_, vectors in shards], max(_SAMPLE, _SAMPLE_A_TOPIC * count), seed)
    vectors = vectors_of(sample["embedding"], width)
    centres = spherical_kmeans(vectors, count, seed)
    used, sizes = np.unique((vectors @ centres.T).argmax(axis=1), return_counts=True)
    centres = centres[used[np.argsort(-sizes, kind="stable")]]
    assigned = sample.select("doc_id", topic=(vectors @ centres.T).argmax(axis=1))
    labelled = assigned.sort("doc_id").group_by("topic").head(_LABELLED_A_TOPIC)
    sampled = set(sample["shard"])
    openings = pl.concat(
        store.read(documents, "doc_id", "text")
        .hstack(store.read(quality, "language"))
        .join(labelled, on="doc_id")
        .with_columns(pl.col("text").str.slice(0, OPENING_CHARACTERS) + "")  # A copy, so that the whole text is freed.
        for documents, quality, _ in shards
        if documents.id in sampled
    )
    shares = assigned.group_by("topic").agg(share=pl.len() / len(assigned)).sort("topic")
    table = shares.join(label_topics(openings), on="topic", how="left", maintain_order="left")
    stored = store.put_file(CENTRES, "f32", centres.astype("<f4").tobytes())
    return store.write(TOPICS, "", table.with_columns(pl.col("label").fill_null(""))), Shard("", stored, len(centres))
