"""Distinguish a quoted cell of several lines from rows between two stray quotes. Both are valid CSV."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

_MAX_COMPARED_LINES = 20
_CELL_TYPE = re.compile(r"(?P<number>[-+]?\d[\d.:/ TZ+-]*)|(?P<url>\w+://\S*)|(?P<key>(?=\D*\d)[\w.:<>/-]+)", re.A)
_LAST_NUMBER = re.compile(r"(.*\D|)(\d{1,18})(\D*)")

SpanKind = Literal["cell", "rows", "ambiguous"]


@dataclass
class SpanClassifier:
    """Classifies a span: the lines that one pair of quotes joins. It collects evidence from the file's earlier rows."""

    names: list[str]
    delimiter: str
    has_space_after_delimiter: bool
    _previous_cells: Sequence[str] = ()
    _has_multiline_cells: bool = False
    _has_unescaped_quotes: bool = False

    def observe_row(self, lines: list[str], cells: list[str] | None) -> None:
        """Record the row in `lines`. `cells` is None if the row is invalid."""
        self._previous_cells = cells or ()
        if len(lines) > 1:
            self._has_multiline_cells |= cells is not None
        elif cells and not self._has_unescaped_quotes and '"' in "".join(cells):
            self._has_unescaped_quotes = '""' not in lines[0]

    def classify_span(self, lines: list[str], next_line: str | None) -> SpanKind:
        """Return "rows" only on evidence that no CSV library wrote `lines`. `next_line` is None for an open span."""
        column_count = len(self.names)
        if len(lines) == 1 or column_count == 1 or len(first_row := self._split_line(lines[0])) < column_count:
            return "cell"
        lines = [line for line in lines if line != "\n"]
        rows = [first_row, *map(self._split_line, lines[1:_MAX_COMPARED_LINES])]
        if len(rows) == 1:
            return "cell"
        quote_index = next((index for index, cell in enumerate(first_row[:column_count]) if cell.count('"') % 2), 0)
        # The quoted text can contain delimiters, so the columns after it are counted from the right.
        indexes = [*range(quote_index), *range(quote_index + 1 - column_count, 0)]
        last_row, next_row = self._split_line(lines[-1]), self._split_line(next_line or "")
        is_one_row_in_sequence, quote_count = False, sum(line.count('"') for line in lines)
        for index in indexes:
            before, after = (
                [row[index]] if len(row) >= column_count else [] for row in (self._previous_cells, next_row)
            )
            values = [row[index] if len(row) >= column_count else "" for row in rows]
            # If the span is one row, its own value is on the first line for a column before the quote, else on the
            # last. Only the neighbor at the other end shows that the remaining values belong to the file's sequence.
            has_neighbor = bool(after if index >= 0 else before)
            # Labels and ratings are often consecutive by chance, so a column other than the id needs more evidence.
            is_id = self.names[index] == "id"
            is_key = is_id or (bool(before and after) and len(values[0].strip(' "')) > 1)
            if (
                (next_line is None or (has_neighbor and is_key and quote_count == 2))
                and _is_consecutive([*before, *values])
                and (not after or _is_consecutive([values[0], *after], step=len(lines)))
            ):
                return "rows"
            own_row = first_row if index >= 0 else last_row
            if len(own_row) >= -index and len(before + after) >= (1 if is_id else 2):
                is_one_row_in_sequence |= _is_consecutive([*before, own_row[index], *after])
        quotes_correctly = self._has_multiline_cells or any('""' in line for line in lines)
        if is_one_row_in_sequence or not _resemble_rows(rows, indexes, column_count):
            return "cell"
        if self._has_unescaped_quotes:
            return "ambiguous" if quotes_correctly else "rows"
        return "cell" if quotes_correctly else "ambiguous"

    def _split_line(self, line: str) -> list[str]:
        """Ignore quotes. A delimiter before a space is punctuation in prose, unless the header has such spaces too."""
        lookahead = "" if self.delimiter == "\t" or self.has_space_after_delimiter else r"(?!\s)"
        return re.split(re.escape(self.delimiter) + lookahead, line.removesuffix("\n"), maxsplit=4 * len(self.names))


def _is_consecutive(cells: list[str], step: int = 1) -> bool:
    """Whether `cells` differ only in their last number, which increases by `step`, as in `doc-9` and `doc-10`."""
    origins = set()
    for index, cell in enumerate(cells):
        if (match := _LAST_NUMBER.fullmatch(cell.strip(' "'))) is None:
            return False
        origins.add((match[1], int(match[2]) - index * step, match[3]))
    return len(origins) == 1


def _resemble_rows(rows: list[list[str]], indexes: list[int], column_count: int) -> bool:
    """Whether most `rows` have the first one's numbers, keys or URLs at `indexes`, or else all have its width."""
    if expected_types := {index: name for index in indexes if (name := _get_cell_type(rows[0][index]))}:
        match_count = sum(
            len(row) >= column_count
            and all(_get_cell_type(row[index]) == name for index, name in expected_types.items())
            for row in rows[1:]
        )
        return 2 * match_count > len(rows) - 1
    # A URL on the last line alone is the row's own.
    return all(len(row) == column_count for row in rows) and all(
        _get_cell_type(rows[-1][index]) != "url" for index in indexes
    )


def _get_cell_type(cell: str) -> str | None:
    match = _CELL_TYPE.fullmatch(cell.strip(' "'))
    return match.lastgroup if match else None
