"""Decode a byte stream as text."""

import io
import json
import re

from curation_platform.ingest.records import MAX_RECORD_BYTES

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def detect_encoding(stream: io.BufferedReader, encoding: str | None) -> str:
    """Return UTF-16 or UTF-32 if the first bytes of `stream` indicate it, otherwise `encoding` or UTF-8."""
    detected = json.detect_encoding(stream.peek(4)[:4])
    return encoding if encoding and detected == "utf-8" else detected


def open_text(stream: io.BufferedReader, encoding: str | None) -> io.TextIOWrapper:
    """Decode `stream` with universal newlines. Invalid bytes are escaped, so that only their record is rejected."""
    return io.TextIOWrapper(stream, detect_encoding(stream, encoding), errors="surrogateescape")


def encode_text(text: str) -> bytes:
    """Encode text from `open_text` as UTF-8, restoring its invalid bytes."""
    return text.encode(errors="surrogateescape")


def has_invalid_bytes(text: str) -> bool:
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def exceeds_record_limit(text: str) -> bool:
    """Whether `text` has more than `MAX_RECORD_BYTES` in UTF-8, where a character takes at most 4 bytes."""
    return len(text) > MAX_RECORD_BYTES or (4 * len(text) > MAX_RECORD_BYTES < len(encode_text(text)))
