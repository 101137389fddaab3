"""Keep removed documents removed when a later version of `raw_documents` reads their files again.

A removal lists documents by `doc_id` and by hashes of their text. A new reader can extract a different text or find a
URL, which changes both. So a removed record keeps its stored row, with its `doc_id` and, if purged, without its text.
"""

from collections.abc import Collection, Sequence

import polars as pl

from curation_platform.engine.stage import Step
from curation_platform.home import Removal
from curation_platform.store.manifest import Shard
from curation_platform.store.tables import DOCUMENTS, ERASED


def store_removed_rows(
    step: Step, documents: Sequence[Shard], removals: Sequence[Removal], source: str, unchanged_files: Collection[str]
) -> Shard | None:
    """Store the rows of `source` in `documents` that `removals` cover, or return None if there are none.

    In a file that is not in `unchanged_files`, a position identifies a record only together with a URL or an id.
    """
    with step.sql(documents=documents, removed=[removal.found for removal in removals]) as db:
        query = """
            select * from documents
            where source = $source
              and (text = $erased or doc_id in (select doc_id from removed) or md5(text) in (select md5 from removed))
              and (url is not null or source_id is not null or source_file in (select unnest($unchanged::text[])))
            order by source_file, position"""
        rows = db.sql(query, params={"source": source, "erased": ERASED, "unchanged": list(unchanged_files)}).pl()
    # A shard of `documents`, so that a later purge finds these texts too.
    return step.store.write(DOCUMENTS, "", rows) if len(rows) else None


def restore_removed_rows(documents: pl.DataFrame, removed_rows: pl.DataFrame, snapshot: str) -> pl.DataFrame:
    """Replace each row of `documents` with the row in `removed_rows` that came from the same record."""
    record_key = pl.col("source_file").str.strip_prefix(f"{snapshot}/"), pl.col("position")
    joined = documents.join(
        removed_rows, left_on=record_key, right_on=record_key, how="left", suffix="_removed", maintain_order="left"
    )
    has_no_identifier = pl.col("url_removed").is_null() & pl.col("source_id_removed").is_null()
    has_same_identifier = (pl.col("url") == pl.col("url_removed")) | (
        pl.col("source_id") == pl.col("source_id_removed")
    )
    is_removed = pl.col("doc_id_removed").is_not_null() & (has_no_identifier | has_same_identifier)
    restored = (
        pl.when(is_removed).then(f"{name}_removed").otherwise(name).alias(name)
        for name in ("doc_id", "source_id", "url", "host", "text", "metadata")
    )
    return joined.with_columns(restored).select(documents.columns)
