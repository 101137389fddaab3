"""The user's input in the shapes that benchmarks need. Each is made once, and kept."""

import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb
import polars as pl
from harness import Given
from measure import curate

from curation_platform.home import Home


def kept(given: Given, name: str, make: Callable[[Path], object]) -> Path:
    if not (path := given.kept / name).exists():
        make(draft := given.scratch / name)
        shutil.move(draft, path)
    return path


def documents(given: Given) -> pl.DataFrame:
    """The `id`, `url` and `text` of every document, as ingest reads them."""

    def make(path: Path) -> None:
        home = Home(given.scratch / "read")
        curate(home.root, "run", given.input, "--until", "raw_documents")
        with duckdb.connect(home.catalogue, read_only=True) as catalogue:
            query = "select doc_id as id, url, text from documents order by snapshot, source_file, position"
            catalogue.sql(query).pl().write_parquet(path)

    return pl.read_parquet(kept(given, "documents.parquet", make))


def json_lines(given: Given, count: int | None = None) -> Path:
    """The first `count` documents as one plain file."""
    return kept(given, f"documents-{count or 'all'}.jsonl", lambda path: documents(given)[:count].write_ndjson(path))
