"""Draw calibration's sample from the clean documents that are no copies, and split it in two folds."""

from dataclasses import replace

import polars as pl

from curation_platform.engine.stage import Step
from curation_platform.stages.reference import Folds
from curation_platform.stages.sample_text import SAMPLE
from curation_platform.stages.sampling import sampled_shards
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.sql import write_by_shard
from curation_platform.store.tables import DOCUMENTS, document_table

_SAMPLE_TABLE = document_table(SAMPLE, source=pl.String, language=pl.String)


def draw_sample(
    step: Step, snapshots: list[list[Manifest]], size: int, least_natural: int, seed: int
) -> tuple[list[Shard], list[Shard], Folds]:
    all_documents = {key: shard for raw, _, _ in snapshots for key, shard in raw.by_id(DOCUMENTS.name).items()}
    all_quality = {key: shard for _, quality, _ in snapshots for key, shard in quality.by_id().items()}
    copies = sampled_shards((shard for _, _, found in snapshots for shard in found.shards()), 4 * size, seed)
    documents = [all_documents[shard.id] for shard in copies]
    with step.sql(documents=documents, copies=copies, quality=[all_quality[shard.id] for shard in copies]) as db:
        db.execute(
            """create temp table sample as
               select doc_id, documents.snapshot, source, kind, language, host, documents.shard, documents.row
               from documents join quality using (doc_id) join copies using (doc_id)
               where duplicate_of is null
               -- Up to half of the sample is kept for text that is not synthetic, since only that is trained on.
               order by kind = 'synthetic' or row_number() over (
                            partition by kind = 'synthetic' order by md5($seed || doc_id)) > $size // 2,
                        md5($seed || doc_id)
               limit $size""",
            {"seed": f"calibration {seed}/", "size": size},
        )
        rows = write_by_shard(step.store, db, "from sample", _SAMPLE_TABLE, documents)
        natural = db.sql("select host, doc_id as text from sample where kind != 'synthetic'").pl()
        natural_only = len(natural) >= min(least_natural, sum(shard.rows for shard in rows))
        trained_on = natural if natural_only else db.sql("select host, doc_id as text from sample").pl()
    # When a few hosts hold most of the text, a split by host would starve one model.
    by_host = Folds("host", seed, natural_only)
    return documents, rows, by_host if 0.3 <= by_host.of(trained_on).mean() <= 0.7 else replace(by_host, by="text")
