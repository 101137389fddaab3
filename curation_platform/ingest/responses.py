"""Decode an archived HTTP response."""

import codecs
import io
import re
import zlib
from collections.abc import Callable
from typing import NamedTuple

from fastwarc.stream_io import BrotliReader, ChunkedReader, GzipReader, ZstdReader
from fastwarc.warc import WarcRecord

from curation_platform.errors import first_line
from curation_platform.ingest.records import MAX_RECORD_BYTES, TOO_LARGE, Reject
from curation_platform.ingest.streams import read_at_most

HTML_MEDIA_TYPES = ("text/html", "application/xhtml+xml")
_CHUNK_SIZE_LINE = re.compile(rb"[0-9a-fA-F]{1,16}[ \t]*(;[^\r\n]*)?\r?\n")
# The "binary data bytes" of the WHATWG MIME Sniffing standard. Compressed data has some in its first bytes.
_BINARY_BYTE = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_SNIFFED_BYTES = 128
_INTERIM_RESPONSES = re.compile(rb"(?:HTTP/[\d.]+ 1\d\d[^\n]*+\n(?:[^\r\n][^\n]*+\n)*+\r?\n(?=HTTP/))*+")
_PAGE_STATUS_CODES = (200, 203)  # 203 is a 200 that a proxy has transformed.


class Payload(NamedTuple):
    content_type: str
    body: bytes


def _inflate(body: bytes) -> bytes:
    """Servers send `deflate` both with the zlib header that the standard requires and without it."""
    has_header = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    return zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS).decompress(body, MAX_RECORD_BYTES + 1)


def _decode_with(reader_type: type[BrotliReader | ChunkedReader | GzipReader | ZstdReader]) -> Callable[[bytes], bytes]:
    return lambda body: read_at_most(reader_type(io.BytesIO(body)), MAX_RECORD_BYTES + 1)


_DECODERS = {
    "chunked": _decode_with(ChunkedReader),
    "gzip": _decode_with(GzipReader),
    "x-gzip": _decode_with(GzipReader),
    "deflate": _inflate,
    "br": _decode_with(BrotliReader),
    "zstd": _decode_with(ZstdReader),
}


def get_media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def reject_unless_text(content_type: str) -> Reject | None:
    media_type = get_media_type(content_type)
    return None if media_type in (*HTML_MEDIA_TYPES, "text/plain") else Reject("not_text", media_type)


def decode_response(block: bytes) -> Payload | Reject:
    """Return the decoded body of the HTTP response in `block`, if it is text and its status is 200 or 203."""
    # A separate record, so that a broken response cannot affect the reader of the file.
    response = WarcRecord()
    response.set_bytes_content(_INTERIM_RESPONSES.sub(b"", block, count=1))
    response.is_http = True
    try:
        response.parse_http(auto_decode="none", quirks_mode=True)
        if (headers := response.http_headers) is None or headers.status_code not in _PAGE_STATUS_CODES:
            return Reject("http_status", (headers.status_line or "")[:80] if headers is not None else None)
        content_type = headers.get("Content-Type") or "text/html"
        if reject := reject_unless_text(content_type):
            return reject
        body = response.reader.read()
        declared = ",".join((*headers.get_multiple("Content-Encoding"), *headers.get_multiple("Transfer-Encoding")))
        for encoding in reversed(declared.lower().replace(" ", "").split(",")[-4:]):
            if encoding in _DECODERS and _is_encoded(body, encoding):
                body = _DECODERS[encoding](body)
            if len(body) > MAX_RECORD_BYTES:
                return TOO_LARGE
    except (OSError, zlib.error) as error:
        return Reject("bad_http", first_line(error))
    return Payload(content_type, body)


def _is_encoded(body: bytes, encoding: str) -> bool:
    """Many crawlers store the decoded body under the original headers, so the body decides."""
    if encoding == "chunked":
        return _CHUNK_SIZE_LINE.match(body) is not None
    is_utf16 = body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not is_utf16 and _BINARY_BYTE.search(body, 0, _SNIFFED_BYTES) is not None
