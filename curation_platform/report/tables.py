"""Rows as a table, CSV or JSON. Text from documents stays inert in a terminal and in a spreadsheet."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from pydantic_core import to_json
from rich.cells import cell_len, set_cell_size

Rows = Iterable[Sequence[Any]]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CSV_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=+\-@]")
_CELL_WIDTH = 100


def printable(text: str, control: re.Pattern[str] = _CONTROL) -> str:
    return control.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_table(columns: Sequence[str], rows: Rows, thousands: bool = False) -> str:
    values = list(rows)
    cells = [[_cell(value, thousands) for value in row] for row in (columns, *values)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(type(row[at]) in (int, float, Decimal) for row in values) for at in range(len(columns))]
    cells.insert(1, ["─" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else set_cell_size(cell, width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def _cell(value: Any, thousands: bool) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if thousands and type(value) is int:
        return f"{value:,}"
    text = printable("" if value is None else str(value)[: _CELL_WIDTH + 1])
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 1] + "…"


def write_csv(columns: Sequence[str], rows: Rows) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(map(_csv_cell, columns))
    writer.writerows(map(_csv_cell, row) for row in rows)


def _csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value) else "") + printable(value, _CSV_CONTROL)


def write_json(columns: Sequence[str], rows: Rows) -> None:
    """One array of objects, with every value as it is stored."""
    sys.stdout.write("[")
    for at, row in enumerate(rows):
        fields = {name: float(v) if isinstance(v, Decimal) else v for name, v in zip(columns, row, strict=True)}
        encoded = to_json(fields, ensure_ascii=True, inf_nan_mode="null", bytes_mode="base64", fallback=str)
        sys.stdout.write(("," if at else "") + "\n" + encoded.decode())
    sys.stdout.write("\n]\n")
