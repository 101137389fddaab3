"""Group records into chunks, at boundaries that depend only on the files, and parse one chunk."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from pydantic_core import to_json

from curation_platform.errors import CurationError
from curation_platform.ingest.discovery import strip_snapshot_prefix
from curation_platform.ingest.fields import InputSettings, get_url_host
from curation_platform.ingest.formats import SINGLE_DOCUMENT_SUFFIXES, Formats, create_formats, get_format_suffix
from curation_platform.ingest.records import Document, Links, Record, Reject, RowConverter, SkippedMember
from curation_platform.ingest.skipping import SkippedFiles
from curation_platform.ingest.splitting import RawRecord, parse_record, split_file

_MAX_CHUNK_RECORDS = 20_000
_MAX_TOLERATED_UNREADABLE = 6  # A short file with a few broken lines is still in the right format.
_MAX_SINGLE_DOCUMENT_JSON_BYTES = 256 << 10
SINGLE_DOCUMENT_FILES = ""  # The key under which files of one document are counted together.

Chunk = list[RawRecord]
DOCUMENT_COLUMNS = ("doc_id", "source_id", "url", "host", "crawl", "text", "source_file", "position", "metadata")
REJECT_COLUMNS = ("source_file", "position", "reason", "detail")


class RecordCounts(NamedTuple):
    total: int = 0
    unreadable: int = 0
    first_cause: str | None = None

    def merge(self, other: RecordCounts) -> RecordCounts:
        first_cause = self.first_cause or other.first_cause
        return RecordCounts(self.total + other.total, self.unreadable + other.unreadable, first_cause)


@dataclass
class ParsedChunk:
    documents: list[tuple[Any, ...]] = field(default_factory=list)
    rejects: list[tuple[Any, ...]] = field(default_factory=list)
    links: set[tuple[str, str]] = field(default_factory=set)
    link_record_count: int = 0
    counts_by_file: dict[str, RecordCounts] = field(default_factory=dict)
    skipped: SkippedFiles = field(default_factory=SkippedFiles)


def iter_chunks(files: Iterable[tuple[str, Path]], formats: Formats) -> Iterator[Chunk]:
    """Yield the records of `files`, given by name and path, in chunks of about one shard."""
    chunk: Chunk = []
    filled_fraction = 0.0
    for name, path in files:
        for record in split_file(name, path, formats):
            chunk.append(record)
            filled_fraction += record[2] / record[4].shard_bytes
            if filled_fraction >= 1 or len(chunk) >= _MAX_CHUNK_RECORDS:
                yield chunk
                chunk, filled_fraction = [], 0.0
    if chunk:
        yield chunk


def read_records(path: Path, settings: InputSettings, convert_row: RowConverter) -> Iterator[tuple[str, Record]]:
    """Yield the location and the parsed value of each record in `path`. `convert_row` converts a row to a document."""
    for raw_record in split_file(str(path), path, create_formats(settings, convert_row)):
        yield f"{raw_record[0]}, record {raw_record[1]}", parse_record(raw_record)


def parse_chunk(chunk: Chunk, snapshot: str, source: str, kind: str) -> ParsedChunk:
    parsed, totals = ParsedChunk(), Counter(map(itemgetter(0), chunk))
    origins = {name: f"{snapshot}\0{source}\0{kind}\0{strip_snapshot_prefix(name, snapshot)}" for name in totals}
    failures: dict[str, RecordCounts] = {}
    for raw_record in chunk:
        name, position, record = raw_record[0], raw_record[1], parse_record(raw_record)
        if isinstance(record, Document):
            url, text, metadata = record.url, record.text, record.metadata
            host = get_url_host(url) if url else None
            # The id covers every input of a measure, so a stored measurement is never of different content.
            doc_id = xxhash.xxh3_128_hexdigest(f"{origins[name]}\0{position}\0{host}\0{text}".encode())
            encoded = to_json(metadata, bytes_mode="base64", inf_nan_mode="null", fallback=str) if metadata else b"{}"
            row = doc_id, record.source_id, url, host, record.crawl, text, name, position, encoded.decode()
            parsed.documents.append(row)
            if record.links:
                parsed.links |= record.links
        elif isinstance(record, Reject):
            parsed.rejects.append((name, position, *record))
            if record.unreadable:
                failure = RecordCounts(0, 1, f"{name}, record {position}: {record.detail or record.reason}")
                failures[name] = failures.get(name, RecordCounts()).merge(failure)
        elif isinstance(record, Links):
            parsed.links |= record.links
            parsed.link_record_count += 1
        elif isinstance(record, SkippedMember):
            parsed.skipped.add_file(name, record.reason)
            del totals[name]
    single_documents = {record[0] for record in chunk if record[1] == 1 and _is_single(record[0], record[2], totals)}
    for name, total in totals.items():
        key = SINGLE_DOCUMENT_FILES if name in single_documents else name
        counts = RecordCounts(total).merge(failures.get(name, RecordCounts()))
        parsed.counts_by_file[key] = parsed.counts_by_file.get(key, RecordCounts()).merge(counts)
    return parsed


def _is_single(name: str, size: int, totals: Counter[str]) -> bool:
    """Whether the file `name`, whose first record has `size` bytes, holds one document."""
    suffix = get_format_suffix(name)
    is_json_document = suffix == ".json" and totals[name] == 1 and size < _MAX_SINGLE_DOCUMENT_JSON_BYTES
    return is_json_document or suffix in SINGLE_DOCUMENT_SUFFIXES


def require_mostly_readable(subject: str, counts: RecordCounts, has_other_data: bool = False) -> None:
    """Raise if `counts` show that `subject` is not in its format. With `has_other_data`, a few records never do."""
    total, unreadable, first_cause = counts
    if (0 < unreadable == total and not has_other_data) or unreadable > max(total / 2, _MAX_TOLERATED_UNREADABLE):
        raise CurationError(f"{subject}: {unreadable} of {total} records are unreadable ({first_cause})")
