"""A user's own training runs, with numbers as people write them."""

import math
import re
from pathlib import Path

from curation_platform.errors import CurationError
from curation_platform.lab.user_tables import get_required_cells, normalize_name, read_rows

_RUN_COLUMNS = ("params", "tokens", "loss")
_FACTORS = {"": 1.0, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+"
_NUMBER = {
    mark: re.compile(rf"\+?({_GROUPED.format(other)}|\d*)(?:[{mark}](\d*))?(e[+-]?\d+)?\s*([kmbgt]?)", re.I)
    for mark, other in (".,", ",.")
}


def read_runs(path: Path) -> list[tuple[float, float, float]]:
    """Parameters, tokens and loss. Numbers may be spelled as 1.4e9, 1.4B or 1,400,000,000, or with a decimal comma."""
    cells = [
        (where, name, cell)
        for where, row in read_rows(path, _RUN_COLUMNS, None)
        for name, cell in zip(_RUN_COLUMNS, get_required_cells(where, row, _RUN_COLUMNS), strict=True)
    ]
    if not cells:
        raise CurationError(f"{path} has no runs; it needs the columns {', '.join(_RUN_COLUMNS)}")
    readings = {mark: [read_number(cell, mark, name) for _, name, cell in cells] for mark in _NUMBER}
    # One decimal mark serves the whole file.
    values = max(readings.values(), key=lambda own: sum(value > 0 for value in own))
    for (where, name, cell), value in zip(cells, values, strict=True):
        if not value > 0:
            raise CurationError(
                f"{where}: {name} is {cell}, which is no positive number as the rest of the file spells them"
            )
    return list(zip(values[::3], values[1::3], values[2::3], strict=True))


def read_number(cell: str, mark: str = ".", column: str = "") -> float:
    """NaN if it is none. No loss runs to thousands, so 2,345 is a decimal there."""
    if not (match := _NUMBER[mark].fullmatch(normalize_name(cell))) or (
        column == "loss" and re.search(r"\D", match[1] + match[4])
    ):
        return math.nan
    whole = re.sub(r"\D", "", match[1])
    value = float(f"0{whole}.{match[2] or 0}{match[3] or ''}") * _FACTORS[match[4].lower()]
    return value if math.isfinite(value) else math.nan
