from functools import partial

import polars as pl

from curation_platform.dedup.vectors import cut, vectors_of
from curation_platform.engine.stage import Plan, Planned, Step, skipped, stage
from curation_platform.engine.worker import Worker
from curation_platform.stages.duplicates import measure_slice, survivors
from curation_platform.stages.embedder import WINDOWS_A_TASK, Space, check_model, choose_space, window_measure
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.text_duplicates import text_duplicates
from curation_platform.store.manifest import Manifest, Output, Shard
from curation_platform.store.tables import DOCUMENTS, EMBEDDINGS


@stage(version=3, preflight=check_model)
def embeddings(plan: Plan) -> Planned:
    """A unit vector for the opening of each document that is clean and no copy."""
    raw, copies = plan.input(raw_documents), plan.input(text_duplicates)

    def corpus() -> int:
        return sum(plan.input(quality_signals, name).rows_out for name in plan.completed(quality_signals))

    if (space := choose_space(plan, corpus)) is None:
        return partial(skipped, why="--skip embeddings")
    return partial(_build, raw=raw, copies=copies, space=space)


def _build(step: Step, *, raw: Manifest, copies: Manifest, space: Space) -> Output:
    shards, embedder = list(zip(raw.shards(DOCUMENTS.name), copies.shards(), strict=True)), space.embedder
    measure = window_measure("embeddings", embedder, most=1)
    # A Transformer takes minutes over a shard. In slices, a small snapshot uses every core, and a kill loses little.
    slices = [
        partial(measure_slice, documents=documents, rows=verdicts, measure=measure, start=start, size=WINDOWS_A_TASK)
        for documents, verdicts in shards
        for start in range(0, 0 if embedder.is_static else verdicts.rows, WINDOWS_A_TASK)
    ]
    step.map("embedding", slices)
    gather = partial(_embed_shard, snapshot=str(step.snapshot), space=space)
    tasks = [partial(gather, documents=documents, copies=verdicts) for documents, verdicts in shards]
    form = "static" if embedder.is_static else embedder.hardware.precision
    return Output(
        tables={EMBEDDINGS.name: step.map("embedding", tasks)},
        rows_in=copies.rows_out,
        rows_out=copies.rows_out,
        summary=f"{copies.rows_out:,} vectors of {space.width} dimensions, {form}",
        facts={"model": embedder.model.name, "revision": embedder.model.revision, "form": form},
    )


def _embed_shard(worker: Worker, *, snapshot: str, documents: Shard, copies: Shard, space: Space) -> Shard:
    measure = window_measure("embeddings", space.embedder, most=1)
    rows = worker.measure(measure, documents, survivors(worker.store, copies))
    if len(rows) and space.width < space.stored_width:
        rows = rows.with_columns(embedding=cut(vectors_of(rows["embedding"], space.stored_width), space.width))
    return worker.store.write(EMBEDDINGS, documents.id, rows.with_columns(snapshot=pl.lit(snapshot)))
