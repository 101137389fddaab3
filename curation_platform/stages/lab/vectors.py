"""The stored vectors of drawn documents."""

from typing import NamedTuple

import numpy as np
import polars as pl

from curation_platform.dedup.vectors import Vectors, cut, vectors_of
from curation_platform.engine.stage import Plan, Step
from curation_platform.stages.embedder import Space
from curation_platform.stages.embeddings import embeddings
from curation_platform.stages.lab.bench import CutPool
from curation_platform.stages.semantic_diversity import CLOSE_COSINE
from curation_platform.store.manifest import Manifest, shards_in
from curation_platform.store.tables import DOCUMENTS, EMBEDDINGS, TEXT_DUPLICATES

# An arm of the clean documents as they came, with their duplicates.
STREAM = """select doc_id, tokens, 1 as repeats from counts
    semi join copies using (doc_id) join flags using (doc_id) where not contaminated"""


class Meaning(NamedTuple):
    embedded: list[Manifest]
    space: Space
    cosine: float  # Closer documents count as one.

    @classmethod
    def of(cls, plan: Plan, pool: CutPool) -> Meaning | None:
        embedded = [plan.input(embeddings, name) for name in pool.cut.facts["snapshots"]]
        if (space := Space.of(embedded[0])) is None:
            return None
        return cls(embedded, space, space.cosine(plan.settings.diversity.cosine, CLOSE_COSINE))

    def look_up(self, step: Step, pool: CutPool, picks: pl.DataFrame) -> pl.DataFrame:
        """Adds `kind`, `host` and `embedding`. A copy has its survivor's vector, and an illegible text has none."""
        views = {
            "documents": shards_in((one.raw for one in pool.snapshots), DOCUMENTS.name),
            "copies": shards_in((one.copies for one in pool.snapshots), TEXT_DUPLICATES.name),
            "vectors": shards_in(self.embedded, EMBEDDINGS.name),
        }
        with step.sql(**views) as db:
            db.register("wanted", picks.select("doc_id").unique())
            found = db.sql("""
                select wanted.doc_id, kind, host, if(legible, embedding, null) as embedding
                from wanted join documents using (doc_id) join copies using (doc_id)
                left join vectors on vectors.doc_id = cluster_id""").pl()
        return picks.join(found, on="doc_id", how="left", maintain_order="left")


def matrix_of(embeddings: pl.Series, width: int) -> Vectors:
    """A missing vector is zeros, which are close to nothing."""
    matrix = np.zeros((len(embeddings), width), np.float32)
    matrix[embeddings.is_not_null().to_numpy()] = cut(vectors_of(embeddings.drop_nulls(), width), width)
    return matrix
