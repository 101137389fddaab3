"""Recognition of code listings, and their text as it was written."""

import re
from collections import Counter
from collections.abc import Iterator

from turbohtml import Element, Node, Text

from curation_platform.ingest.html.elements import BLOCK_TAGS, NON_TEXT_TAGS, get_class
from curation_platform.ingest.html.formulas import parse_formula
from curation_platform.ingest.html.roles import is_hidden
from curation_platform.ingest.html.scripts import format_script

_PREFORMATTED_STYLE = re.compile(r"white-space\s*:\s*pre(?!-)")
_LINE_CLASS = re.compile(r"(?:^|[\s_-])line(?!\S)")
_MIN_LINE_SHARE = 0.8
_GUTTER_NAME = re.compile(r"line-?(no|num)|gutter|\bnums?\b|\bln[rt]?\b|user-select:\s*none|select-none", re.IGNORECASE)
_CODE_CELL_CLASS = re.compile(r"code|source|\bline\b|\bsrc\b", re.IGNORECASE)


def find_code_listings(body: Element) -> set[Element]:
    """Return the elements of `body` whose whitespace is significant."""
    listings = set(body.select("pre, listing, xmp, plaintext"))
    for element in body.select('div[style*="white-space"], code[style*="white-space"]'):
        if _PREFORMATTED_STYLE.search(element.attr("style") or "") and _has_several_lines(element):
            listings.add(element)
    # A <code> of several lines that is the only content of a <div> is displayed as a block.
    for code in body.select("div > code:only-child"):
        text = code.text.strip()
        if "\n" in text and code.parent and code.parent.text.strip() == text and not code.select_one("br"):
            listings.add(code)
    # Editors and highlighters put each line in an element, with no <pre> around them.
    lines = [line for line in body.select('div > div[class*="line"]') if _LINE_CLASS.search(get_class(line))]
    for parent, length in _sum_line_lengths(lines).items():
        if length and length >= _MIN_LINE_SHARE * len("".join(parent.text.split())):
            listings.add(parent)
    return listings


def _has_several_lines(element: Element) -> bool:
    """Check whether `element` has a newline, or one <div> for each line as in code pasted from an editor."""
    return "\n" in element.text.strip() or bool(
        element.select_one("div ~ div") and not element.select_one("p, a, table")
    )


def _sum_line_lengths(lines: list[Element]) -> Counter[Element]:
    """Count for each parent of `lines` the non-whitespace characters of those that have no inner line break."""
    lengths: Counter[Element] = Counter()
    for line in lines:
        if (
            isinstance(line.parent, Element)
            and "\n" not in (text := line.text).strip("\n")
            and not line.select_one("p")
        ):
            lengths[line.parent] += len("".join(text.split()))
    return lengths


def get_code_cells(rows: list[list[Element]]) -> list[Element]:
    """Return the last cell of each of `rows` if the table lays out code beside line numbers, or else no cell."""
    line_numbers: list[str] = []
    for *gutters, cell in rows:
        if not gutters or cell.tag == "th":
            return []
        if not (_CODE_CELL_CLASS.search(get_class(cell)) or cell.select_one("pre")):
            return []
        for gutter in gutters:
            if not _is_gutter(gutter):
                line_numbers += gutter.text.split()
    is_sequence = line_numbers == [str(number) for number in range(1, len(line_numbers) + 1)]
    return [row[-1] for row in rows] if is_sequence else []


def render_code(elements: list[Element], formula_candidates: set[Element]) -> str:
    """Return the text of `elements`, each of which starts a line, with its whitespace and without line numbers."""
    parts: list[str] = []
    is_line_closed = False  # A line element has ended, and its newline is not in `parts` yet.
    # Each entry has the remaining children of an element and, if it is a line, the length of `parts` at its start.
    stack: list[tuple[Iterator[Node], int | None]] = [(iter(elements), None)]
    while stack:
        children, line_start = stack[-1]
        node = next(children, None)
        if node is None:
            stack.pop()
            if line_start is not None and not (len(parts) > line_start and parts[-1].endswith("\n")):
                is_line_closed = True
        elif isinstance(node, Text) or (isinstance(node, Element) and node.tag == "br"):
            text = node.data if isinstance(node, Text) else "\n"
            if text.isspace() and isinstance(node, Text) and _is_between_blocks(node):
                continue
            is_empty_line = isinstance(node, Element) and _is_block(node.previous_sibling)
            parts.append("\n" + text if is_line_closed and (is_empty_line or not text.startswith("\n")) else text)
            is_line_closed = False
        elif isinstance(node, Element) and node.tag in ("sup", "sub"):
            operator, preceding_text = "^" if node.tag == "sup" else "_", parts[-1][-20:] if parts else ""
            parts.append(format_script(node, operator, node.text, preceding_text))
        elif isinstance(node, Element) and node in formula_candidates and (formula := parse_formula(node)):
            parts.append(formula.format())
        elif (
            isinstance(node, Element)
            and _is_diff_line(node)
            and (is_line_closed or not parts or parts[-1].endswith("\n"))
        ):
            stack.append((iter(node), len(parts)))
        elif isinstance(node, Element) and (len(stack) == 1 or _is_code_text(node)):
            is_line = node.tag in BLOCK_TAGS or len(stack) == 1 or bool(_LINE_CLASS.search(get_class(node)))
            if is_line and (is_line_closed or (node.tag in BLOCK_TAGS and parts and not parts[-1].endswith("\n"))):
                parts.append("\n")
                is_line_closed = False
            stack.append((iter(node), len(parts) if is_line else None))
    return "\n".join(line.rstrip() for line in "".join(parts).replace("\xa0", " ").split("\n")).strip("\n")


def _is_between_blocks(whitespace: Text) -> bool:
    """Check whether `whitespace` only formats the HTML source around line elements."""
    siblings = (whitespace.previous_sibling, whitespace.next_sibling)
    return siblings != (None, None) and all(sibling is None or _is_block(sibling) for sibling in siblings)


def _is_block(node: Node | None) -> bool:
    return isinstance(node, Element) and node.tag in BLOCK_TAGS


def _is_diff_line(element: Element) -> bool:
    """Check whether `element` is a whole removed or added line that has its own `-` or `+`."""
    if element.tag not in ("del", "ins") or not (text := element.text).startswith("-" if element.tag == "del" else "+"):
        return False
    sibling = element.next_sibling
    return sibling is None or text.endswith("\n") or sibling.text.startswith(("\n", "-", "+"))


def _is_gutter(element: Element) -> bool:
    name = f"{get_class(element)} {element.attr('style') or ''}"
    return bool(_GUTTER_NAME.search(name) and re.fullmatch(r"[\d\s.:|]*", element.text))


def _is_code_text(element: Element) -> bool:
    tag = element.tag
    if tag in NON_TEXT_TAGS or tag == "button" or (tag != "code" and _is_gutter(element)):
        return False
    return not is_hidden(element)
