"""CSV and TSV, as programs and spreadsheets write them. A record's position is the line where it starts."""

import csv
from collections import deque
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from typing import NamedTuple

from curation_platform.ingest.decoding import exceeds_record_limit, has_invalid_bytes, open_text
from curation_platform.ingest.fields import Fields
from curation_platform.ingest.records import BAD_ENCODING, MAX_RECORD_BYTES, TOO_LARGE, Reject, Row
from curation_platform.ingest.stray_quotes import SpanClassifier

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE_NUMBER = 20
_MAX_HEADER_LENGTH = 1 << 20
_MAX_LINES_PER_ROW = 2_000_000
_MAX_SKIPPED_LENGTH = 4 * MAX_RECORD_BYTES
_BLOCK_SIZE = 1 << 20


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    has_space_after_delimiter: bool
    always_unquotes: bool  # False for a TSV, where most writers never quote.


class _RowTooLarge(Exception):
    pass


class _LineReader:
    """An iterator over lines that records those of the current row, so that they can be read again."""

    def __init__(self, text: TextIOWrapper, line_number: int) -> None:
        self._text = text
        self._pending: deque[str] = deque()
        self._row_length = self._read_length = self._reread_length = 0
        self.row_lines: list[str] = []
        self.line_number = line_number  # Of the current row's first line.

    def __iter__(self) -> _LineReader:
        return self

    def __next__(self) -> str:
        if not (line := self._read_line()):
            raise StopIteration
        self.row_lines.append(line)
        self._row_length += len(line)
        if self._row_length > MAX_RECORD_BYTES or len(self.row_lines) > _MAX_LINES_PER_ROW:
            raise _RowTooLarge
        return line

    def _read_line(self) -> str:
        if self._pending:
            return self._pending.popleft()
        line = self._text.readline(MAX_RECORD_BYTES + 1)
        self._read_length += len(line)
        return line

    def peek_line(self) -> str:
        """Return the line after the current row, or an empty string at the end."""
        if line := self._read_line():
            self._pending.appendleft(line)
        return line

    def start_row(self) -> None:
        self.line_number += len(self.row_lines)
        self.row_lines, self._row_length = [], 0

    def keep_first_line(self) -> None:
        """End the current row at its first line. Its other lines are read again."""
        self._reread_length += self._row_length - len(self.row_lines[0])
        if self._reread_length > 8 * self._read_length + (1 << 20):  # Keeps the total time linear.
            raise OSError(f"too many rows up to line {self.line_number} have an unclosed quote")
        self._pending.extendleft(reversed(self.row_lines[1:]))
        del self.row_lines[1:]

    def skip_long_line(self) -> int:
        """Discard the rest of the row's first line, and return the number of quotes in the whole line."""
        block, self.row_lines[0] = self.row_lines[0], ""
        quote_count, length = block.count('"'), len(block)
        while block and not block.endswith("\n"):
            if length > _MAX_SKIPPED_LENGTH:
                raise OSError(f"line {self.line_number} exceeds {_MAX_SKIPPED_LENGTH >> 20} MiB; {TOO_LARGE.detail}")
            block = self._text.readline(_BLOCK_SIZE)
            length += len(block)
            quote_count += block.count('"') if '"' in block else 0
        return quote_count


def split_table(
    stream: BufferedReader, encoding: str | None, fields: Fields
) -> Iterator[tuple[int, int, Row | Reject]]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    text = open_text(stream, encoding)
    if (result := _read_header(text, fields)) is None:
        return
    header_line_number, header = result
    lines = _LineReader(text, header_line_number + 1)
    reader = csv.reader(
        lines, delimiter=header.delimiter, skipinitialspace=header.has_space_after_delimiter, strict=True
    )
    classifier = SpanClassifier(header.names, header.delimiter, header.has_space_after_delimiter)
    while (cells := _read_cells(reader, lines, header, classifier)) is not None:
        if isinstance(cells, Reject):
            yield lines.line_number, 0, cells
        elif exceeds_record_limit(content := "".join(cells)):
            yield lines.line_number, 0, TOO_LARGE
        elif content and not content.isspace():
            yield (
                lines.line_number,
                len(content),
                BAD_ENCODING if has_invalid_bytes(content) else _build_row(cells, header),
            )
        lines.start_row()


def _read_header(text: TextIOWrapper, fields: Fields) -> tuple[int, _Header] | None:
    """Find the first line that names a text column under any delimiter. Titles and `sep=;` can precede it."""
    max_widths, first_line = dict.fromkeys(_DELIMITERS, 1), ""
    for line_number in range(1, _MAX_HEADER_LINE_NUMBER + 1):
        line = text.readline(_MAX_HEADER_LENGTH)
        first_line = first_line or line.strip()
        if len(line) == _MAX_HEADER_LENGTH:
            break
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [fields.normalize_column_name(cell) for cell in cells]
            width = sum(map(bool, names))
            # Below a line of the same width, this line is data that happens to contain the name.
            if set(names) & set(fields.text_names) and (max_widths[delimiter] == 1 or width > max_widths[delimiter]):
                # A quoted header, or the UTF-16 of Excel's "Unicode Text", shows a writer that quotes.
                always_unquotes = delimiter != "\t" or '"' in line or text.encoding == "utf-16"
                return line_number, _Header(_make_unique(names), delimiter, f"{delimiter} " in line, always_unquotes)
            max_widths[delimiter] = max(max_widths[delimiter], width)
    if not first_line:
        return None
    raise OSError(
        f"no line of the first {_MAX_HEADER_LINE_NUMBER} names a column {fields.text_names[0]} (the first is "
        f"{first_line[:80]!r}); add a header, or name the column with input.text_field"
    )


def _make_unique(names: list[str]) -> list[str]:
    unique: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        unique[f"{name or 'column'} {number}" if not name or name in unique else name] = None
    return list(unique)


def _read_cells(
    reader: Iterator[list[str]], lines: _LineReader, header: _Header, classifier: SpanClassifier
) -> list[str] | Reject | None:
    """Read one row, or return None at the end. A quote that is evidently stray affects only the line that it is on."""
    cells: list[str] | Reject | None
    try:
        if (cells := next(reader, None)) is None:
            return None
    except csv.Error as error:
        cells = Reject("invalid_csv", f"{error}; a cell that starts with a quote must end with one")
    except _RowTooLarge:
        if len(lines.row_lines) == 1 and (lines.skip_long_line() % 2 == 0 or not header.always_unquotes):
            return TOO_LARGE
        if len(lines.row_lines[-1]) > MAX_RECORD_BYTES or classifier.classify_span(lines.row_lines, None) != "rows":
            raise OSError(
                f"the row at line {lines.line_number} exceeds {MAX_RECORD_BYTES >> 20} MiB or {_MAX_LINES_PER_ROW:,} "
                "lines inside quotes; remove the row, or close its quote"
            ) from None
        cells = Reject("invalid_csv", "a quote is never closed")
    if len(lines.row_lines) > 1 and not isinstance(cells, Reject):
        span = f"lines {lines.line_number} to {lines.line_number + len(lines.row_lines) - 1}"
        match classifier.classify_span(lines.row_lines, lines.peek_line()):
            case "rows":
                cells = Reject("invalid_csv", f"a stray quote would merge the rows of {span}")
            case "ambiguous":
                classifier.observe_row(lines.row_lines, None)
                return Reject(
                    "invalid_csv",
                    f"{span} are either one quoted cell or rows between two stray quotes; escape the quotes, add a "
                    "column of consecutive ids, or use JSON lines",
                )
    first_line = lines.row_lines[0]
    if isinstance(cells, Reject):
        lines.keep_first_line()
    # In a TSV line with all its tabs, only a doubled quote in a well-formed cell shows that quotes are syntax.
    is_complete_tsv_line = header.delimiter == "\t" and first_line.count("\t") == len(header.names) - 1
    is_quoted = len(lines.row_lines) > 1 or header.always_unquotes or '""' in first_line
    if is_complete_tsv_line and (isinstance(cells, Reject) or not is_quoted):
        literal_cells = first_line.removesuffix("\n").split("\t")
        classifier.observe_row(lines.row_lines, literal_cells if isinstance(cells, Reject) else cells)
        return literal_cells
    classifier.observe_row(lines.row_lines, None if isinstance(cells, Reject) else cells)
    return cells


def _build_row(cells: list[str], header: _Header) -> Row | Reject:
    names, delimiter = header.names, header.delimiter
    if len(names) == 1:  # A single column has no delimiter, so a comma in it may be unquoted.
        cells = [delimiter.join(cells)]
    if len(cells) == len(names):
        return dict(zip(names, cells, strict=True))
    if any(cell.strip() for cell in cells[len(names) :]):
        return Reject("extra_cells", f"{len(cells)} cells under {len(names)} columns; quote text with a {delimiter!r}")
    return dict.fromkeys(names) | dict(zip(names, cells, strict=False))
