"""Read the text files of a host graph in blocks of lines. Every row keeps its line number."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product, takewhile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from curation_platform.errors import CurationError, first_line
from curation_platform.ingest.decoding import open_text
from curation_platform.ingest.formats import open_input

_BLOCK_CHARACTERS = 32 << 20
_MAX_LAYOUT_LINES = 100
_MAX_LAYOUT_LINE_LENGTH = 1 << 16
DELIMITERS = "\t,;| "
_COMMENT_OR_BLANK = re.compile(r'[\s,;|"]*(#|%|$)')

Columns = dict[str, tuple[int, type[pl.DataType]]]  # Each column's index and type, by name.


class Layout(NamedTuple):
    """The layout that the first lines of a file indicate."""

    delimiter: str
    title_line_count: int  # Lines before the data, including the header.
    cells: list[str]  # Of the first line of data.
    header: str = ""  # Concatenated files repeat it.


def read_first_lines(path: Path, with_comments: bool = False) -> dict[int, str]:
    """Return the first lines of `path` by index."""
    with open_input(path) as stream:
        text = open_text(stream, None)
        lines = enumerate(iter(lambda: text.readline(_MAX_LAYOUT_LINE_LENGTH), ""))
        data_lines = ((index, line) for index, line in lines if with_comments or not _COMMENT_OR_BLANK.match(line))
        return dict(islice(data_lines, _MAX_LAYOUT_LINES))


def split_cells(line: str, delimiter: str) -> list[str]:
    line = _remove_quotes(line.rstrip("\n"), delimiter)
    return [cell.strip().strip('"') for cell in (line.split() if delimiter == " " else line.split(delimiter))]


def find_layout(path: Path, is_row: Callable[[Sequence[str]], bool], is_title: Callable[[str], bool]) -> Layout | None:
    """Return the layout of the first line that a delimiter splits into a row, or None if there is none."""
    lines = read_first_lines(path)
    for line, delimiter in product(lines.values(), DELIMITERS):
        if not is_title(line) and is_row(cells := split_cells(line, delimiter)):
            titles = dict(takewhile(lambda item: is_title(item[1]), lines.items()))
            header_index = max(titles, default=-1)
            return Layout(delimiter, header_index + 1, cells, titles.get(header_index, ""))
    return None


def read_rows(path: Path, layout: Layout, columns: Columns, expected: str) -> Iterator[pl.DataFrame]:
    """Yield `line` and `columns`. Comments and blank lines are skipped. Any other line must be what `expected` says."""
    types_by_index = dict(columns.values())
    schema = {str(index): types_by_index.get(index, pl.String) for index in range(max(types_by_index) + 1)}
    selected = {name: _clean_column(pl.col(str(index)), data_type) for name, (index, data_type) in columns.items()}
    with open_input(path) as stream:
        text, line_number = open_text(stream, None), layout.title_line_count + 1
        for _ in range(layout.title_line_count):
            text.readline(_BLOCK_CHARACTERS)
        while block := text.read(_BLOCK_CHARACTERS):
            block += (last_line := text.readline(_BLOCK_CHARACTERS))
            if len(last_line) == _BLOCK_CHARACTERS and not last_line.endswith("\n") and text.read(1):
                raise CurationError(f"{path}, line {line_number + block.count('\n')}: too long to be {expected}")
            if layout.header:
                block = f"\n{block}".replace(f"\n{layout.header}", "\n\n")[1:]
            rows = _parse_block(path, block, layout.delimiter, schema).select(**selected).with_row_index("line")
            if any(rows.null_count().row(0)) or "#" in block or "%" in block:
                lines = pl.Series([block]).str.split("\n").explode().head(len(rows))
                rows = rows.filter(~lines.str.contains(f"^{_COMMENT_OR_BLANK.pattern}"))
                for index in rows.filter(pl.any_horizontal(pl.all().is_null()))["line"][:1]:
                    raise CurationError(f"{path}, line {line_number + index}: not {expected}: {lines[index][:80]!r}")
            yield rows.with_columns(pl.col("line").cast(pl.Int64) + line_number)
            line_number += block.count("\n")


def _clean_column(column: pl.Expr, data_type: type[pl.DataType]) -> pl.Expr:
    """Replace empty strings and non-finite numbers with null."""
    if data_type is pl.String:
        return column.str.strip_chars(' \t"').replace("", None)
    return pl.when(column.is_finite()).then(column) if data_type is pl.Float64 else column


def _remove_quotes(lines: str, delimiter: str) -> str:
    """Remove the quotes of each quoted cell, and the delimiters inside them. A stray quote cannot join lines."""
    if '"' not in lines:
        return lines
    cell = rf'(?<![^{delimiter}\n]) *"((?:[^"\n]|"")*)" *?(?![^{delimiter}\n])'
    return re.sub(cell, lambda match: match[1].replace(delimiter, "_"), lines)


def _parse_block(path: Path, block: str, delimiter: str, schema: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    """Return one row for each line of `block`, with null for a cell that does not parse."""
    block = _remove_quotes(block, delimiter)
    if delimiter == " " and ("  " in block or "\n " in block or "\t" in block or block[0] == " "):
        block = re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", block))
    try:
        return pl.read_csv(
            f"{delimiter.join(schema)}\n".encode() + block.encode(errors="replace"),
            separator=delimiter,
            schema=schema,
            quote_char=None,
            ignore_errors=True,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise CurationError(f"cannot read {path}: {first_line(error)}") from error
