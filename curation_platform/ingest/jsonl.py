"""JSON files: one object per line, one array of objects, or objects that span several lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from io import BufferedReader, TextIOWrapper
from itertools import count

from pydantic_core import from_json

from curation_platform.errors import first_line
from curation_platform.ingest.decoding import detect_encoding, encode_text, open_text
from curation_platform.ingest.records import (
    BAD_ENCODING,
    MAX_RECORD_BYTES,
    TOO_LARGE,
    Document,
    FloatId,
    Reject,
    Row,
    RowConverter,
)

_ARRAY_START = re.compile(r"\s*\[(?:\s*[{\]]|[ \t\r]*(?:\n|$))")
# The first line ends where a value cannot, and the next one continues the object instead of starting another.
_MULTILINE_OBJECT_START = re.compile(r'\s*(?=\{).*[{\[,:][ \t\r]*\n(?:\s*"|\s*[ \t]\{)')
_WHITESPACE = re.compile(r"[\s\ufeff]*")
# An escaped backslash and a complete pair are matched too, so that neither is mistaken for a lone surrogate.
_SURROGATE_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.I)
_BLOCK_SIZE = 1 << 20

_Records = Iterator[tuple[int, int, bytes | Reject]]


def split_json(stream: BufferedReader, encoding: str | None) -> _Records:
    """Yield each object as UTF-8. Its position is its line number in JSON lines, and otherwise its ordinal."""
    detected = detect_encoding(stream, encoding)
    head = stream.peek().decode(detected, errors="replace")
    if _ARRAY_START.match(head):
        return _split_array(_ValueReader(open_text(stream, encoding)))
    if _MULTILINE_OBJECT_START.match(head):
        return _split_objects(_ValueReader(open_text(stream, encoding)))
    if detected.startswith("utf-8") and ("\n" in head or "\r" not in head):  # Bytes are split at line feeds only.
        return _split_lines(stream.readline)
    text = open_text(stream, encoding)
    return _split_lines(lambda max_size: encode_text(text.readline(max_size)))


def _split_lines(readline: Callable[[int], bytes]) -> _Records:
    position = 0
    while line := readline(MAX_RECORD_BYTES + 1):
        position += 1
        if len(line) > MAX_RECORD_BYTES:
            while line and not line.endswith(b"\n"):
                line = readline(_BLOCK_SIZE)
            yield position, 0, TOO_LARGE
        # Concatenated files have a byte order mark at the start of each part.
        elif (line := line.removeprefix(codecs.BOM_UTF8)) and not line.isspace():
            yield position, len(line), line


class _InvalidJsonError(OSError):
    pass


class _ValueReader:
    """Finds the bounds of consecutive JSON values in a stream, buffering at most one record limit."""

    # Numbers are not converted, and control characters are left for `parse_row` to reject.
    _decoder = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len, strict=False)

    def __init__(self, stream: TextIOWrapper) -> None:
        self._stream, self._buffer, self._offset, self._consumed_lines = stream, "", 0, 0

    def _extend_buffer(self) -> bool:
        """Drop the consumed text and double the rest. Return False at the end of the stream or at the limit."""
        pending_size = len(self._buffer) - self._offset
        if not (block := self._stream.read(min(max(pending_size, _BLOCK_SIZE), MAX_RECORD_BYTES + 1 - pending_size))):
            return False
        self._consumed_lines += self._buffer.count("\n", 0, self._offset)
        self._buffer, self._offset = self._buffer[self._offset :] + block, 0
        return True

    def get_buffered_size(self) -> int:
        return len(self._buffer)

    def get_line_number(self, offset: int | None = None) -> int:
        return self._consumed_lines + self._buffer.count("\n", 0, self._offset if offset is None else offset) + 1

    def peek_character(self) -> str:
        """Skip whitespace, and return the next character, or an empty string at the end."""
        while True:
            if whitespace := _WHITESPACE.match(self._buffer, self._offset):
                self._offset = whitespace.end()
            if self._offset < len(self._buffer) or not self._extend_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def skip_character(self, expected: str) -> bool:
        is_next = self.peek_character() == expected
        self._offset += is_next
        return is_next

    def read_value(self) -> bytes:
        """Raise `OSError` for a value whose end cannot be found, since the next value's start is then unknown."""
        self.peek_character()
        while True:
            try:
                end = self._decoder.raw_decode(self._buffer, self._offset)[1]
            except RecursionError:
                raise OSError(f"the JSON value at line {self.get_line_number()} is nested too deeply") from None
            except json.JSONDecodeError as error:
                if self._extend_buffer():
                    continue
                is_incomplete = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if is_incomplete and len(self._buffer) - self._offset > MAX_RECORD_BYTES:
                    message = f"the JSON value at line {self.get_line_number()} is too large; {TOO_LARGE.detail}"
                    raise OSError(message) from None
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                raise _InvalidJsonError(f"invalid JSON at line {self.get_line_number(error.pos)}: {cause}") from None
            if end < len(self._buffer) or not self._extend_buffer():  # A number can continue in the next block.
                value, self._offset = self._buffer[self._offset : end], end
                return encode_text(value)


def _limit_size(position: int, value: bytes) -> tuple[int, int, bytes | Reject]:
    return (position, 0, TOO_LARGE) if len(value) > MAX_RECORD_BYTES else (position, len(value), value)


def _split_array(reader: _ValueReader) -> _Records:
    reader.skip_character("[")
    for position in count(1):
        if reader.skip_character("]"):
            break
        yield _limit_size(position, reader.read_value())
        if not reader.skip_character(",") and reader.peek_character() != "]":
            raise OSError(f"invalid JSON at line {reader.get_line_number()}: expected ',' or ']'")
    if reader.peek_character():
        raise OSError(f"data follows the JSON array at line {reader.get_line_number()}; a record must be an object")


def _split_objects(reader: _ValueReader) -> _Records:
    for position in count(1):
        if not reader.peek_character():
            break
        try:
            yield _limit_size(position, reader.read_value())
        except _InvalidJsonError as error:
            if position > 1:
                raise
            yield 1, reader.get_buffered_size(), Reject("invalid_json", str(error))  # One of many one-object files.
            break


def parse_row(data: bytes) -> Row | Reject:
    try:
        row = from_json(data, cache_strings="keys")
    except ValueError as error:
        # Text that was truncated inside a surrogate pair is valid JSON, but not valid Unicode.
        repaired = _SURROGATE_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)
        if repaired != data:
            return parse_row(repaired)
        cause = first_line(error).replace("line 1 column", "byte")
        if "invalid unicode code point" in cause:
            return BAD_ENCODING
        if "recursion limit" in cause:
            return Reject("too_deep", "a record may nest 200 levels")
        return Reject("invalid_json", f"{cause}; expected one JSON object per record")
    if not isinstance(row, dict):
        return Reject("not_an_object", f"expected a JSON object, found {type(row).__name__}")
    return row


def parse_json(convert_row: RowConverter, data: bytes) -> Document | Reject:
    if isinstance(row := parse_row(data), Reject):
        return row
    record = convert_row(row)
    # The ids 1.10 and 1.1 are one float, so the id is read again as the literal in `data`.
    if isinstance(record, Document) and isinstance(record.source_id, FloatId):
        literal_record = convert_row(json.loads(data, parse_float=str))
        record.source_id = literal_record.source_id if isinstance(literal_record, Document) else None
    return record
