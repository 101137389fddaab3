"""Recognition and formatting of data tables."""

import re

from turbohtml import Element

from curation_platform.ingest.html.elements import get_child_elements, get_integer_attribute
from curation_platform.ingest.html.roles import is_hidden

CELL_SEPARATOR = " | "
# Spans are padded with empty cells up to this column, so that the output stays proportional to the input.
_MAX_PADDED_COLUMNS = 32
# A table with no header cell lays out a page if one of its cells has more line breaks and blocks than this.
_MAX_CELL_BLOCKS = 3
# The alt text of an icon that is a value has at most three words and is no file name.
_ICON_TEXT = re.compile(r"[^\s._]{1,20}( [^\s._]{1,20}){0,2}")


def get_rows(table: Element) -> list[list[Element]]:
    """Return the cells of each visible, non-empty row of `table`, without those of nested tables."""
    rows = (row for group in get_child_elements(table) for row in get_child_elements(group))
    visible_rows = (get_child_elements(row) for row in rows if row.tag == "tr" and not is_hidden(row))
    return [cells for row in visible_rows if (cells := [cell for cell in row if cell.tag in ("td", "th")])]


def is_data_table(table: Element, rows: list[list[Element]]) -> bool:
    """Check whether each of the `rows` of `table` is a record, rather than a part of the page's layout."""
    if table.attr("role") == "presentation" or all(len(row) < 2 for row in rows) or table.select_one("table, pre, h1"):
        return False
    if any(cell.tag == "th" for cell in rows[0]) and not table.select_one("blockquote, td div div div"):
        return True
    return all(len(cell.select("br, p, div, li, h2, h3")) <= _MAX_CELL_BLOCKS for row in rows for cell in row)


def get_icon_text(cell: Element) -> str:
    """Return the alt text of the only image in `cell`, such as `Yes`, or an empty string."""
    images = cell.select("img")
    text = (images[0].attr("alt") or "") if len(images) == 1 and not is_hidden(images[0]) else ""
    return text if _ICON_TEXT.fullmatch(text) else ""


def format_table(rows: list[list[tuple[Element, str]]]) -> str:
    """Return one line for each of `rows`, whose items are a cell and its text. Empty rows and columns are omitted."""
    grid: list[list[str]] = []
    span_ends: dict[int, int] = {}  # For each column, the index of the first row that no earlier cell covers.
    for row_index, row in enumerate(rows):
        texts: list[str] = []
        for cell, text in row:
            while span_ends.get(len(texts), 0) > row_index:
                texts.append("")
            start = len(texts)
            end = min(start + max(get_integer_attribute(cell, "colspan", 1), 1), _MAX_PADDED_COLUMNS)
            span_ends |= dict.fromkeys(range(start, end), row_index + get_integer_attribute(cell, "rowspan", 1))
            texts += [text, *[""] * (end - start - 1)]
        while texts and not texts[-1]:
            texts.pop()
        grid.append(texts)
    used_columns = {index for texts in grid for index, text in enumerate(texts) if text}
    lines = (CELL_SEPARATOR.join(text for index, text in enumerate(texts) if index in used_columns) for texts in grid)
    return "\n".join(" ".join(line.split()) for line in lines if line)
