"""Read the first records of input files, to estimate a run and to validate the field settings before it."""

from collections.abc import Sequence
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from curation_platform.errors import CurationError
from curation_platform.hashing import unit_hash
from curation_platform.ingest.arrow import count_arrow_rows
from curation_platform.ingest.discovery import InputFile
from curation_platform.ingest.fields import Fields, InputSettings, Role
from curation_platform.ingest.formats import (
    ARCHIVE_SUFFIXES,
    ARROW_SUFFIXES,
    ROW_SUFFIXES,
    Formats,
    create_formats,
    get_format_suffix,
    open_input,
    require_known_format,
)
from curation_platform.ingest.parquet import count_parquet_rows
from curation_platform.ingest.records import Reject, Row
from curation_platform.ingest.s3 import fetch_object, get_local_name
from curation_platform.ingest.splitting import RawRecord, parse_record, split_stream
from curation_platform.ingest.streams import BUFFER_BYTES, decompress, report_read_errors

_HEAD_FILE_BYTES = 16 << 20
_HEAD_DECODED_BYTES = 64 << 20
_HEAD_RECORDS = 200_000
_ROW_COUNTERS = {".parquet": count_parquet_rows, **dict.fromkeys(ARROW_SUFFIXES, count_arrow_rows)}
_MIN_CHECKED_FILES, _MIN_CHECKED_RECORDS = 12, 20_000


class FileHead(NamedTuple):
    records: list[RawRecord]
    estimated_record_count: int  # In the whole file.


def read_head(file: InputFile, formats: Formats) -> FileHead:
    """Read the first records of `file`. From S3, only the start of a sequential format is downloaded."""
    require_known_format(file.path)
    if not file.remote:
        return _read_local_head(file.path, str(file.path), file.stat()[0], formats)
    needs_whole_file = get_format_suffix(file.path.name) in (".zip", *_ROW_COUNTERS)
    max_bytes = None if needs_whole_file or file.remote.size <= _HEAD_FILE_BYTES else _HEAD_FILE_BYTES
    with TemporaryDirectory() as directory:
        fetch_object(file.remote, path := Path(directory, get_local_name("head", file.path.name)), max_bytes)
        return _read_local_head(path, file.remote.url, file.remote.size, formats)


def _read_local_head(path: Path, location: str, file_size: int, formats: Formats) -> FileHead:
    records: list[RawRecord] = []
    decoded_bytes, offset, records_per_byte = 0, 0, 0.0
    count_rows = _ROW_COUNTERS.get(str(get_format_suffix(path.name)))
    with report_read_errors(location), path.open("rb", buffering=BUFFER_BYTES) as file:
        assert isinstance(file, BufferedReader)
        is_partial_copy = path.stat().st_size < file_size
        # A partial copy ends inside a record.
        with suppress(*[CurationError] * is_partial_copy), report_read_errors(location):
            for record in split_stream(decompress(file, path.name), path.name, location, formats):
                if file.tell() != offset:  # Readers read ahead, so the ratio is exact only when a buffer is used up.
                    records_per_byte = len(records) / offset if offset else 0
                    offset = file.tell()
                records.append(record)
                decoded_bytes += record[2]
                is_full = decoded_bytes > _HEAD_DECODED_BYTES or len(records) >= _HEAD_RECORDS
                if is_full or (_HEAD_FILE_BYTES < offset < file_size and not count_rows):
                    break
            else:
                if not is_partial_copy:
                    return FileHead(records, len(records))
    if count_rows:
        with open_input(path) as stream:
            return FileHead(records, count_rows(stream))
    records_per_byte = records_per_byte or len(records) / max(offset, 1)
    return FileHead(records, max(len(records), round(records_per_byte * file_size)))


def require_matching_fields(settings: InputSettings, file_groups: Sequence[Sequence[InputFile]]) -> None:
    """Raise if `input.id_field` or `input.url_field` matches no record in a sample of each of `file_groups`.

    A wrong `input.text_field` needs no sample, because it makes every record unreadable.
    """
    configured: dict[Role, str | None] = {"id": settings.id_field, "url": settings.url_field}
    unmatched = {role: name for role, name in configured.items() if name}
    if not unmatched or not any(file_groups):
        return
    fields, seen_keys = Fields(settings), dict[str, None]()

    def check_row(row: Row) -> Reject:
        seen_keys.update(dict.fromkeys(row) if len(seen_keys) < 12 else ())
        for role in [role for role in unmatched if fields.has_field(row, role)]:
            del unmatched[role]
        return Reject("null_text")

    formats, total_count = create_formats(settings, check_row), 0
    for files in file_groups:
        candidates = [file for file in files if get_format_suffix(file.path.name) in (*ROW_SUFFIXES, *ARCHIVE_SUFFIXES)]
        record_count = 0
        for file_count, file in enumerate(sorted(candidates, key=lambda file: unit_hash(file.name, 0))):
            if file_count >= _MIN_CHECKED_FILES and record_count >= _MIN_CHECKED_RECORDS:
                break
            for record in read_head(file, formats).records:
                record_count += 1
                if get_format_suffix(record[0]) in ROW_SUFFIXES:
                    parse_record(record)
                if not unmatched:
                    return
        total_count += record_count
    role, name = next(iter(unmatched.items()))
    keys = ", ".join(key[:40] for key in list(seen_keys)[:12])
    evidence = f"{total_count:,} records have the fields {keys}" if keys else "no record has fields"
    raise CurationError(f"input.{role}_field is {name!r}, which matches no field of the input: {evidence}")
