"""The markers of list items."""

import re
from collections.abc import Iterator

from turbohtml import Element

from curation_platform.ingest.html.elements import get_child_elements, get_integer_attribute
from curation_platform.ingest.html.roles import Label, Role

BULLET = "- "
_ROMAN_VALUES = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
_ROMAN_NUMERALS = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")
_NO_MARKER_STYLE = re.compile(r"list-style(-type)?\s*:\s*none")
_STYLE_TYPES = {
    "lower-alpha": "a",
    "lower-latin": "a",
    "upper-alpha": "A",
    "upper-latin": "A",
    "lower-roman": "i",
    "upper-roman": "I",
}


class ListCounter:
    """Numbers the items of one <ol> or <ul> as a browser does."""

    def __init__(self, element: Element) -> None:
        self._is_ordered = element.tag == "ol"
        self._step = 1 if element.attr("reversed") is None else -1
        default_start = 1 if self._step == 1 else sum(child.tag == "li" for child in get_child_elements(element))
        self._next_number = get_integer_attribute(element, "start", default_start)
        style = element.attr("style") or ""
        self._has_numbers = _NO_MARKER_STYLE.search(style) is None
        self._type = next((value for name, value in _STYLE_TYPES.items() if name in style), element.attr("type"))

    def create_marker(self, item: Element, label: Label) -> str:
        """Return the marker of `item`, the list's next <li>. An item that lays out a post or a card has none."""
        if label.role is Role.HIDDEN:
            return ""
        if not self._is_ordered:
            return "" if item.select_one("article, h1, h2, h3, h4, :scope > div > div > div > p") else BULLET
        number = get_integer_attribute(item, "value", self._next_number)
        self._next_number = number + self._step
        return "" if not self._has_numbers or item.select_one("article") else f"{_format_number(number, self._type)}. "


def _format_number(number: int, list_type: str | None) -> str:
    if list_type not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    text = "".join(_generate_roman_numerals(number)) if list_type in "iI" else _format_letters(number)
    return text.upper() if list_type.isupper() else text


def _generate_roman_numerals(number: int) -> Iterator[str]:
    for value, numeral in zip(_ROMAN_VALUES, _ROMAN_NUMERALS, strict=True):
        count, number = divmod(number, value)
        yield numeral * count


def _format_letters(number: int) -> str:
    quotient, remainder = divmod(number - 1, 26)
    return (_format_letters(quotient) if quotient else "") + chr(ord("a") + remainder)
