"""WARC pages, WET text and WAT links. A record's position counts all of the file's records, from 1."""

from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from curation_platform.ingest.fields import CRAWL_ID
from curation_platform.ingest.jsonl import parse_row
from curation_platform.ingest.pages import decode_page, extract_page, get_host_links
from curation_platform.ingest.records import MAX_RECORD_BYTES, TOO_LARGE, Document, Links, Reject
from curation_platform.ingest.responses import (
    HTML_MEDIA_TYPES,
    Payload,
    decode_response,
    get_media_type,
    reject_unless_text,
)
from curation_platform.ingest.warc_offsets import RewindableReader, ends_with_record

_CONTENT_TYPES = (WarcRecordType.response, WarcRecordType.resource, WarcRecordType.conversion)
# Less than any record. It covers blank lines, padded headers and a Content-Length that is a few bytes short.
_MAX_GAP_BYTES = 64
_RECORD_SEPARATOR_BYTES = 4


class Capture(NamedTuple):
    headers: dict[str, str]
    crawl: str | None
    payload: Payload


def create_capture(
    headers: dict[str, str], crawl: str | None, content_type: str, block: bytes, is_http: bool
) -> tuple[int, Capture | Reject]:
    """Return the size that the record has in memory, and the record with its body decoded."""
    payload: Payload | Reject
    if is_http:
        payload = decode_response(block)
    elif headers.get("WARC-Target-URI", "").lstrip("<").startswith("metadata:"):
        payload = Reject("crawler_log")  # wget stores its log and arguments as resources.
    else:
        payload = reject_unless_text(content_type) or Payload(content_type, block)
    if isinstance(payload, Reject):
        return len(block), payload
    return max(len(block), len(payload.body)), Capture(headers, crawl, payload)


def split_warc(stream: BufferedReader, is_wat: bool = False) -> Iterator[tuple[int, int, Capture | Reject]]:
    """Yield the records with content. Requests and the crawler's own metadata are not documents.

    In quirks mode, fastwarc resumes at the next record after damage, and does not report that. So each record is
    held until the next one's offset shows whether its Content-Length was right. One that was too long covers later
    records, which are then read again.
    """
    head = stream.peek().lstrip()
    if head and not head.startswith(b"WARC/"):
        raise OSError("it does not start with a WARC record")
    reader, crawl, position = RewindableReader(stream), None, 0
    records = ArchiveIterator(reader, parse_http=False, quirks_mode=True)
    record = next(records, None)
    while record is not None:
        position += 1
        reader.release_before(start := record.stream_pos)
        header_tuples = record.headers.items_bytes()
        header_size = sum(len(name) + len(value) for name, value in header_tuples) + 4 * len(header_tuples) + 12
        expected_offset, has_length = start + header_size + record.content_length, "Content-Length" in record.headers
        block = record.reader.read() if record.content_length <= MAX_RECORD_BYTES else None
        is_truncated = block is not None and len(block) < record.content_length
        result = None
        if record.record_type == WarcRecordType.warcinfo:
            part_of = (block or b"")[: 1 << 16].decode(errors="replace").partition("isPartOf:")[2]
            crawl = match[0] if (match := CRAWL_ID.search(part_of)) else None
        elif record.record_type in ((WarcRecordType.metadata,) if is_wat else _CONTENT_TYPES):
            result = (0, TOO_LARGE) if block is None else _convert_record(record, block, crawl, is_wat)
        record = next(records, None)
        end = reader.tell() if record is None else record.stream_pos
        gap = end - expected_offset
        if record is None and (is_truncated or not has_length or gap < -_MAX_GAP_BYTES):
            raise EOFError(f"record {position} is truncated")
        is_misaligned = not has_length or gap > _MAX_GAP_BYTES
        if (is_misaligned or (block and _covers_records(block))) and reader.rewind_to_inner_record(start, end):
            result = 0, Reject("invalid_warc", "Content-Length is too long, and covers the next record")
            records = ArchiveIterator(reader, parse_http=False, quirks_mode=True)
            record = next(records, None)
        elif is_misaligned:
            cause = "is wrong" if has_length else "is missing"
            detail = f"Content-Length {cause}; skipped {max(gap, 0):,} bytes up to the next record"
            result = 0, Reject("invalid_warc", detail)
        if result:
            yield position, *result


def _covers_records(block: bytes) -> bool:
    """A downloaded WARC file also ends with a record, but has one at the start of its body too."""
    if not ends_with_record(block, _MAX_GAP_BYTES + _RECORD_SEPARATOR_BYTES):
        return False
    return not (block.partition(b"\r\n\r\n")[2] if block.startswith(b"HTTP/") else block).startswith(b"WARC/")


def _convert_record(record: WarcRecord, block: bytes, crawl: str | None, is_wat: bool) -> tuple[int, Capture | Reject]:
    headers, content_type = dict(record.headers.to_tuples()), record.headers.get("Content-Type") or ""
    if is_wat:
        return len(block), Capture(headers, crawl, Payload(content_type, block))
    return create_capture(headers, crawl, content_type, block, record.is_http)


def parse_capture(capture: Capture) -> Document | Reject:
    headers, (content_type, body) = dict(capture.headers), capture.payload
    url = headers.pop("WARC-Target-URI", "").strip("<>") or None
    record_id = headers.pop("WARC-Record-ID", None)
    if get_media_type(content_type) not in HTML_MEDIA_TYPES:
        return Document(decode_page(body, content_type), record_id, url, capture.crawl, headers)
    if isinstance(page := extract_page(body, content_type, url), Reject):
        return page
    return Document(page[0], record_id, url, capture.crawl, headers, page[1])


def parse_wat(capture: Capture) -> Links | Reject:
    match parse_row(capture.payload.body):
        case Reject() as reject:
            return reject
        case {"Envelope": {"Payload-Metadata": {"HTTP-Response-Metadata": {"HTML-Metadata": {"Links": list(links)}}}}}:
            anchors = (link for link in links if isinstance(link, dict) and link.get("path") == "A@/href")
            targets = (str(anchor.get("url", "")) for anchor in anchors)
            return Links(get_host_links(capture.headers.get("WARC-Target-URI"), targets))
    return Links(frozenset())
