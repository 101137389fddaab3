"""ARC, the predecessor of WARC, in versions 1 and 2. A record's position counts the version block as 1."""

import re
from collections.abc import Iterator
from io import BufferedReader

from curation_platform.ingest.records import MAX_RECORD_BYTES, TOO_LARGE, Reject
from curation_platform.ingest.streams import BUFFER_BYTES
from curation_platform.ingest.warc import Capture, create_capture

_MAX_HEADER_BYTES = 32 << 10
# URL, IP address, date, content type, the five further fields of version 2, length. Some URLs contain spaces.
_HEADER = re.compile(rb"([a-zA-Z][\w+.-]{0,30}:.*?) (\S{1,45}) (\d{12,17}) (\S{0,200}).{0,1000} (\d{1,18})\r?\n")


def split_arc(stream: BufferedReader) -> Iterator[tuple[int, int, Capture | Reject]]:
    """Yield the records under the header names of WARC."""
    if stream.peek(1) and not stream.peek().lstrip().startswith(b"filedesc:"):
        raise OSError("it does not start with an ARC version block")
    position = skipped_bytes = 0
    while line := stream.readline(_MAX_HEADER_BYTES):
        if (header := _HEADER.fullmatch(line)) is None:
            skipped_bytes += len(line.strip())
            continue
        if skipped_bytes and position > 1:  # The version block is skipped by line: writers disagree on its length.
            position += 1
            yield position, 0, Reject("invalid_warc", f"skipped {skipped_bytes:,} bytes up to the next ARC record")
        position, skipped_bytes, length = position + 1, 0, int(header[5])
        url, address, date, content_type = (value.decode(errors="replace") for value in header.groups()[:4])
        if url.startswith("filedesc:"):
            continue
        if length > MAX_RECORD_BYTES:
            for offset in range(0, length, BUFFER_BYTES):
                _read_exactly(stream, min(BUFFER_BYTES, length - offset), position)
            yield position, 0, TOO_LARGE
            continue
        block = _read_exactly(stream, length, position)
        headers = {"WARC-Target-URI": url, "WARC-IP-Address": address, "WARC-Date": date}
        yield position, *create_capture(headers, None, content_type, block, block.startswith(b"HTTP/"))
    if skipped_bytes and position != 1:
        raise EOFError(f"record {position + 1} is truncated")


def _read_exactly(stream: BufferedReader, size: int, position: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise EOFError(f"record {position} is truncated")
    return data
