"""Select the reader for a file by its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from io import BufferedReader
from pathlib import Path
from typing import Any

from curation_platform.errors import CurationError
from curation_platform.ingest.arc import split_arc
from curation_platform.ingest.arrow import split_arrow
from curation_platform.ingest.batches import parse_batch_row
from curation_platform.ingest.delimited import split_table
from curation_platform.ingest.fields import Fields, InputSettings
from curation_platform.ingest.jsonl import parse_json, split_json
from curation_platform.ingest.parquet import split_parquet
from curation_platform.ingest.plain import parse_html_file, split_html_file, split_text_file
from curation_platform.ingest.records import Document, Format, RowConverter
from curation_platform.ingest.streams import (
    BUFFER_BYTES,
    COMPRESSION_SUFFIXES,
    decompress,
    report_read_errors,
    split_suffixes,
)
from curation_platform.ingest.warc import parse_capture, parse_wat, split_warc

TEXT_SUFFIXES = (".txt", ".md", ".markdown")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
SINGLE_DOCUMENT_SUFFIXES = (*TEXT_SUFFIXES, *HTML_SUFFIXES)
JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
ARROW_SUFFIXES = (".arrow", ".feather")
LINK_SUFFIXES = (".warc", ".arc", ".wat")
ARCHIVE_SUFFIXES = (".tar", ".zip")
ROW_SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", *ARROW_SUFFIXES)
_SUFFIXES = (*ROW_SUFFIXES, *LINK_SUFFIXES, ".wet", *SINGLE_DOCUMENT_SUFFIXES, *ARCHIVE_SUFFIXES)
_MARKUP_SHARD_BYTES = 64 << 20  # Most of a page's bytes are markup, which is not stored.

Formats = dict[str, Format[Any]]  # By suffix. An archive has the formats of its members.


@lru_cache(maxsize=1 << 10)
def get_format_suffix(name: str) -> str | None:
    """Return the suffix that selects the reader for the file `name`, under any compression, or None if none does."""
    suffix = split_suffixes(name)[0]
    return suffix if suffix in _SUFFIXES else None


def require_known_format(path: Path) -> None:
    if get_format_suffix(path.name) is None:
        raise CurationError(
            f"{path} is in no known format; expected {', '.join(_SUFFIXES)} "
            f"(each also as {', '.join(COMPRESSION_SUFFIXES)})"
        )


def create_formats(settings: InputSettings, convert_row: RowConverter | None = None) -> Formats:
    """`convert_row` replaces the default conversion of a row of named fields to a document."""
    fields, encoding = Fields(settings), settings.encoding
    convert_row = convert_row or fields.to_document
    parse_arrow_row = partial(parse_batch_row, convert_row)
    groups: dict[tuple[str, ...], Format[Any]] = {
        JSON_SUFFIXES: Format(partial(split_json, encoding=encoding), partial(parse_json, convert_row)),
        TABLE_SUFFIXES: Format(partial(split_table, encoding=encoding, fields=fields), convert_row),
        (".parquet",): Format(split_parquet, parse_arrow_row),
        ARROW_SUFFIXES: Format(split_arrow, parse_arrow_row),
        (".warc",): Format(split_warc, parse_capture, _MARKUP_SHARD_BYTES),
        (".arc",): Format(split_arc, parse_capture, _MARKUP_SHARD_BYTES),
        (".wet",): Format(split_warc, parse_capture),
        (".wat",): Format(partial(split_warc, is_wat=True), parse_wat, _MARKUP_SHARD_BYTES),
        TEXT_SUFFIXES: Format(partial(split_text_file, encoding=encoding), Document),
        HTML_SUFFIXES: Format(split_html_file, parse_html_file, _MARKUP_SHARD_BYTES),
    }
    return {suffix: file_format for suffixes, file_format in groups.items() for suffix in suffixes}


@contextmanager
def open_input(path: Path) -> Iterator[BufferedReader]:
    """Yield the decompressed bytes of `path`. Any failure to read them names the file."""
    with report_read_errors(path), path.open("rb", buffering=BUFFER_BYTES) as file:
        assert isinstance(file, BufferedReader)
        yield decompress(file, path.name)
