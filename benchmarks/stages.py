"""Stages run in this process, on workers that have already started, so that no start-up is timed."""

import time
from pathlib import Path

import polars as pl

from curation_platform.engine.materialise import materialise
from curation_platform.engine.request import apply_inputs
from curation_platform.home import Home, Project
from curation_platform.resources.locate import open_runtime
from curation_platform.stages.dedup_clusters import dedup_clusters
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.quality_signals import quality_signals
from curation_platform.stages.raw_documents import raw_documents
from curation_platform.stages.text_duplicates import text_duplicates

STAGES = (raw_documents, quality_signals, text_duplicates, embeddings, dedup_clusters)


class Run:
    """The stages up to `last` on a new home, with the input as one snapshot and no cleaning rules."""

    def __init__(self, path: Path, scratch: Path, last, choices: dict | None = None):
        project = Project(choices={"clean.rules": "none"} | (choices or {}))
        apply_inputs(project, [str(path)], snapshot="s")
        runtime = open_runtime(Home(scratch / str(time.time_ns())), project)
        self.store, self.pool, self.made, self.seconds = runtime.store, runtime.pool, {}, {}
        for stage in STAGES[: STAGES.index(last) + 1]:
            started = time.perf_counter()
            self.made[stage] = materialise(runtime, stage, "s").manifest
            self.seconds[stage] = time.perf_counter() - started

    def table(self, stage, *columns, name=None) -> pl.DataFrame:
        return pl.concat(self.store.read(shard, *columns) for shard in self.made[stage].shards(name))

    def documents(self) -> pl.DataFrame:
        return self.table(raw_documents, "doc_id", "url", "text", name="documents")

    def removed(self, *stages) -> int:
        return sum(self.made[stage].rows_in - self.made[stage].rows_out for stage in stages)
