"""Files that are one document each: text, Markdown and HTML."""

from collections.abc import Iterator
from io import BufferedReader

from curation_platform.ingest.decoding import exceeds_record_limit, has_invalid_bytes, open_text
from curation_platform.ingest.pages import extract_page
from curation_platform.ingest.records import BAD_ENCODING, MAX_RECORD_BYTES, TOO_LARGE, Document, Reject
from curation_platform.ingest.streams import read_at_most


def split_text_file(stream: BufferedReader, encoding: str | None) -> Iterator[tuple[int, int, str | Reject]]:
    text = open_text(stream, encoding).read(MAX_RECORD_BYTES + 1)
    if exceeds_record_limit(text):
        yield 1, 0, TOO_LARGE
    else:
        yield 1, len(text), BAD_ENCODING if has_invalid_bytes(text) else text


def split_html_file(stream: BufferedReader) -> Iterator[tuple[int, int, bytes | Reject]]:
    body = read_at_most(stream, MAX_RECORD_BYTES + 1)
    yield (1, 0, TOO_LARGE) if len(body) > MAX_RECORD_BYTES else (1, len(body), body)


def parse_html_file(body: bytes) -> Document | Reject:
    page = extract_page(body, None, None)
    return page if isinstance(page, Reject) else Document(page[0])
