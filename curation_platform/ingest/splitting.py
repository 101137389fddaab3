"""Split a file, or each member of an archive, into unparsed records."""

import io
from collections.abc import Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from curation_platform.ingest.archives import Member, iter_members
from curation_platform.ingest.formats import (
    ARCHIVE_SUFFIXES,
    Formats,
    get_format_suffix,
    open_input,
    require_known_format,
)
from curation_platform.ingest.records import MAX_RECORD_BYTES, Document, Format, Record, Reject, SkippedMember
from curation_platform.ingest.skipping import (
    DOCUMENTATION,
    NOT_A_REGULAR_FILE,
    TOOL_FILE,
    UNKNOWN_FORMAT,
    get_skip_reason,
    holds_records,
    is_documentation,
)
from curation_platform.ingest.streams import decompress, report_read_errors

_MAX_ARCHIVE_DEPTH = 3
_SKIPPED_FORMAT = Format[SkippedMember](lambda stream: iter(()), lambda member: member)

# Source file, position, size in bytes, raw value, format. A plain tuple, because one is created per record.
RawRecord = tuple[str, int, int, Any, Format[Any]]


def parse_record(raw_record: RawRecord) -> Record:
    raw = raw_record[3]
    record = raw if isinstance(raw, Reject) else raw_record[4].parse(raw)
    if isinstance(record, Document) and (not record.text or record.text.isspace()):
        return Reject("empty_text")
    return record


def split_file(name: str, path: Path, formats: Formats) -> Iterator[RawRecord]:
    """Yield the records of `path`, with `name` as their source file. An archive's members are `name/member`."""
    require_known_format(path)
    with open_input(path) as stream:
        yield from split_stream(stream, name, str(path), formats)


def split_stream(
    stream: io.BufferedReader, name: str, location: str, formats: Formats, depth: int = 0
) -> Iterator[RawRecord]:
    """Split the decompressed `stream` by the suffix of `location`, which also names the file in errors."""
    suffix = str(get_format_suffix(location))
    if suffix not in ARCHIVE_SUFFIXES:
        file_format = formats[suffix]
        for position, size, raw in file_format.split(stream):
            yield name, position, size, raw, file_format
    elif depth >= _MAX_ARCHIVE_DEPTH:
        raise OSError(f"archives may be nested {_MAX_ARCHIVE_DEPTH} deep")
    else:
        yield from _ArchiveSplitter(name, location, formats, depth).split_members(iter_members(stream, suffix))


class _ArchiveSplitter:
    """Reads an archive in one pass, with the rules that apply to a directory."""

    def __init__(self, name: str, location: str, formats: Formats, depth: int) -> None:
        self._name, self._location, self._formats, self._depth = name, location, formats, depth
        self._has_record_files = self._has_data = False
        # Whether a README is a document is known only at the end of the archive.
        self._documentation: list[RawRecord] = []
        self._documentation_bytes = 0

    def split_members(self, members: Iterator[Member]) -> Iterator[RawRecord]:
        member_count = 0
        # In a WebDataset, adjacent members whose names differ only in the extension are one sample.
        for _, sample in groupby(members, key=lambda member: member.name.rpartition(".")[0]):
            held: dict[str, RawRecord] = {}
            for member in sample:
                member_count += 1
                suffix = member.name.rpartition(".")[2]
                records = self._split_member(member)
                first_records = list(islice(records, 2))
                if suffix in ("txt", "json") and len(first_records) == 1:
                    held[suffix] = first_records[0]
                else:
                    yield from chain(first_records, records)
            yield from _join_sidecar(held["txt"], held["json"]) if len(held) == 2 else held.values()
        if member_count and not (self._has_data or self._documentation) and not self._depth:
            raise OSError(f"none of its {member_count:,} members is in a known format")
        for record in self._documentation:
            yield _mark_skipped(record[0], DOCUMENTATION) if self._has_record_files else record

    def _split_member(self, member: Member) -> Iterator[RawRecord]:
        name, location = f"{self._name}/{member.name}", f"{self._location}/{member.name}"
        file_name = member.name.rpartition("/")[2]
        with report_read_errors(location):
            if (reason := _get_member_skip_reason(member)) or member.stream is None:
                yield _mark_skipped(name, reason or NOT_A_REGULAR_FILE)
                return
            records = split_stream(decompress(member.stream, name), name, location, self._formats, self._depth + 1)
            if is_documentation(file_name) and self._documentation_bytes < MAX_RECORD_BYTES:
                self._documentation += records
                self._documentation_bytes += self._documentation[-1][2]
                return
            self._has_data = True
            self._has_record_files |= holds_records(file_name)
            yield from records


def _get_member_skip_reason(member: Member) -> str | None:
    if (reason := get_skip_reason(member.name)) or member.stream is None:
        return reason
    if member.name.rpartition("/")[2] == "state.json" and b'"_data_files"' in member.stream.peek():
        return TOOL_FILE  # From `save_to_disk`.
    return None if get_format_suffix(member.name) else UNKNOWN_FORMAT


def _mark_skipped(name: str, reason: str) -> RawRecord:
    return name, 0, 0, SkippedMember(reason), _SKIPPED_FORMAT


def _join_sidecar(text_record: RawRecord, json_record: RawRecord) -> list[RawRecord]:
    """Add a text member to the JSON object beside it, which gives its id and URL, unless the object has a text."""
    (name, position, text_size, text, _), (_, _, json_size, sidecar, json_format) = text_record, json_record
    parsed = parse_record(json_record)
    if not (isinstance(text, str) and isinstance(parsed, Reject) and parsed.reason == "no_text_field"):
        return [text_record, json_record]
    members = sidecar.strip()[1:].lstrip()
    joined = b'{"text":%b%b%b' % (to_json(text), b"" if members == b"}" else b",", members)
    joined_record = name, position, text_size + json_size, joined, json_format
    # `input.text_field` can name another field than `text`.
    return [joined_record] if isinstance(parse_record(joined_record), Document) else [text_record, json_record]
