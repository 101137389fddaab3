"""Rendering of a DOM tree into text blocks."""

import re
from collections.abc import Generator, Iterator

from turbohtml import Element, Node, Text

from curation_platform.ingest.html.blocks import LINE_BREAK, Block, BlockWriter, Region
from curation_platform.ingest.html.code import find_code_listings, get_code_cells, render_code
from curation_platform.ingest.html.elements import (
    BLOCK_TAGS,
    HEADING_TAGS,
    NON_TEXT_TAGS,
    contains_block,
    get_class,
    get_next_character,
)
from curation_platform.ingest.html.formulas import find_formula_candidates, parse_formula
from curation_platform.ingest.html.lists import BULLET, ListCounter
from curation_platform.ingest.html.roles import NO_LABEL, Label, Role, get_label, is_hidden, is_menu, is_panel_title
from curation_platform.ingest.html.scripts import DENOMINATOR, NUMERATOR, find_scripts, format_script
from curation_platform.ingest.html.tables import format_table, get_icon_text, get_rows, is_data_table

# Yields the nodes that are to be rendered at that point. A stack of visitors replaces recursion on deep pages.
type Visitor = Iterator[Node]

_PERMALINK_TEXTS = frozenset(("¶", "#", "§", "🔗", "↩", "↩︎", "↑", "^", "\u200b"))
_PRESERVED_NEWLINES_STYLE = re.compile(r"white-space\s*:\s*(pre|break-spaces)")
_MAX_INDENTATION_LEVEL = 8
# The test for a menu reads a whole subtree, so it is not repeated at every level of a deep page.
_MAX_MENU_DEPTH = 24


def render_page(body: Element) -> tuple[list[Block], Region]:
    """Return the text blocks of `body` in document order, and the region of `body` itself."""
    return _Renderer(body).render()


def _is_character_image(image: Element, alternative: str) -> bool:
    """Check whether `image`, whose alt text is `alternative`, is an emoji or the drop capital of a word."""
    if len(alternative) == 1 and alternative.isupper():
        return get_next_character(image).isalpha()
    return not alternative.isascii() and "emoji" in get_class(image)


class _Renderer:
    def __init__(self, body: Element) -> None:
        self._body = body
        self._writer = BlockWriter()
        # Selectors find the rare kinds of element much faster than a test of each element in Python.
        self._formula_candidates = find_formula_candidates(body)
        self._code_listings = find_code_listings(body)
        self._scripts = find_scripts(body)
        self._whitespace_styled = set(body.select('[style*="white-space"]'))
        self._list_counters: list[ListCounter] = []
        self._is_capturing = False  # Inside a table cell or a superscript, whose text stays on one line.
        self._preserves_newlines = False

    def render(self) -> tuple[list[Block], Region]:
        writer = self._writer
        visitors: list[Visitor] = [iter(self._body)]
        while visitors:
            for node in visitors[-1]:
                if type(node) is Text:
                    writer.append_text(node.data.replace("\n", LINE_BREAK) if self._preserves_newlines else node.data)
                elif type(node) is Element and (visitor := self._create_visitor(node, len(visitors))):
                    is_styled = node in self._whitespace_styled
                    visitors.append(self._visit_whitespace_styled(node, visitor) if is_styled else visitor)
                    break
            else:
                visitors.pop()
        writer.finish_block()
        writer.region.end = len(writer.blocks)
        return writer.blocks, writer.region

    def _create_visitor(self, element: Element, depth: int) -> Visitor | None:
        """Return the visitor that renders `element`, or None if the element needs no more work."""
        tag = element.tag
        if element in self._formula_candidates and (formula := parse_formula(element)):
            self._writer.append_formula(tag, formula)
            return None
        if tag in NON_TEXT_TAGS or not len(element):
            self._render_textless_element(element, tag)
            return None
        class_name = get_class(element)
        label, is_block = get_label(element, tag, class_name), tag in BLOCK_TAGS
        if is_block and self._scripts.get(element) in (NUMERATOR, DENOMINATOR):
            is_block = False
        if label is not NO_LABEL:
            # An inline element is a region too if it has a label and wraps blocks.
            is_block = is_block or contains_block(element)
            if label.role is Role.DELETED or (label.role is Role.HIDDEN and (self._is_capturing or not is_block)):
                return self._create_hidden_visitor(element, label)
            if is_block and not self._is_capturing and depth < _MAX_MENU_DEPTH and is_menu(element, label):
                self._writer.finish_block()
                return None
        if self._is_capturing:
            return self._visit_enclosed(element, " ", " ") if is_block else self._create_inline_visitor(element, tag)
        if is_block or element in self._code_listings:
            return self._visit_block(element, tag, class_name, label)
        return self._create_inline_visitor(element, tag)

    def _render_textless_element(self, element: Element, tag: str) -> None:
        if tag == "br" or (tag in BLOCK_TAGS and self._is_capturing):
            self._writer.parts.append(LINE_BREAK)
        elif tag in BLOCK_TAGS:
            self._writer.finish_block()
        elif tag == "input" and element.attr("type") in ("radio", "checkbox"):  # It separates the labels of choices.
            self._writer.append_text(" ")
        elif tag == "img" and (alternative := element.attr("alt")) and _is_character_image(element, alternative):
            self._writer.append_text(alternative)

    def _create_hidden_visitor(self, element: Element, label: Label) -> Visitor | None:
        """Keep only what is hidden for screen readers: MathML beside an image, or the bar of a stacked fraction."""
        text = element.text.strip()
        if label.keyword == "screen-reader" and text in ("/", "⁄", "+"):
            return iter(element)
        math = element.select_one("math")
        return iter([math]) if math and label.role is Role.HIDDEN and math.text.strip() == text else None

    def _create_inline_visitor(self, element: Element, tag: str) -> Visitor | None:
        if operator := self._scripts.get(element):
            return self._visit_script(element, operator)
        if tag == "a" and (target := element.attr("href")) is not None:
            is_permalink = "#" in target and element.text.strip() in _PERMALINK_TEXTS
            return None if is_permalink else self._visit_link(element)
        if tag == "q":
            return self._visit_enclosed(element, "“", "”")
        if tag == "button":  # It is text only as the title of an accordion panel or as a word in a sentence.
            parent_tag = self._writer.region.tag
            is_title = parent_tag in (*HEADING_TAGS, "dt") and not self._writer.parts
            is_text = is_title or parent_tag == "p" or element.attr("aria-controls") or is_panel_title(element)
            return iter(element) if is_text else None
        return iter(element)

    def _visit_block(self, element: Element, tag: str, class_name: str, label: Label) -> Visitor:
        parent = self._writer.open_region(tag, class_name, label)
        if element in self._code_listings:
            self._writer.append_block(render_code([element], self._formula_candidates), "pre")
        elif tag == "li":
            yield from self._visit_list_item(element, label)
        elif tag in ("ol", "ul"):
            self._list_counters.append(ListCounter(element))
            yield from element
            self._list_counters.pop()
        elif tag == "table":
            yield from self._visit_table(element)
        else:
            yield from element
        self._writer.close_region(parent)

    def _visit_list_item(self, item: Element, label: Label) -> Visitor:
        counters = self._list_counters
        if marker := counters[-1].create_marker(item, label) if counters else BULLET:
            self._writer.start_list_item(marker, "  " * min(len(counters) - 1, _MAX_INDENTATION_LEVEL))
        else:  # The item lays out a post, so the lists in it are not nested lists.
            self._list_counters = []
        yield from item
        self._list_counters = counters
        self._writer.finish_list_item()

    def _visit_whitespace_styled(self, element: Element, visitor: Visitor) -> Visitor:
        preserved_newlines = self._preserves_newlines
        self._preserves_newlines = _PRESERVED_NEWLINES_STYLE.search(element.attr("style") or "") is not None
        yield from visitor
        self._preserves_newlines = preserved_newlines

    def _visit_enclosed(self, element: Element, prefix: str, suffix: str) -> Visitor:
        self._writer.append_text(prefix)
        yield from element
        self._writer.append_text(suffix)

    def _visit_link(self, link: Element) -> Visitor:
        was_in_link, self._writer.in_link = self._writer.in_link, True
        yield from link
        self._writer.in_link = was_in_link

    def _visit_script(self, element: Element, operator: str) -> Visitor:
        if operator == DENOMINATOR:  # Whitespace between the two parts of a fraction only formats the source.
            while self._writer.parts and not self._writer.parts[-1].strip(f" \t\n{LINE_BREAK}"):
                self._writer.parts.pop()
        preceding_text = self._writer.get_last_characters()
        text = yield from self._capture_text(element)
        self._writer.parts.append(format_script(element, operator, text, preceding_text))

    def _visit_table(self, table: Element) -> Visitor:
        rows = get_rows(table)
        if cells := get_code_cells(rows):
            self._writer.append_block(render_code(cells, self._formula_candidates), "pre")
        elif is_data_table(table, rows):
            yield from table.select("caption")
            has_header = any(cell.tag == "th" for cell in rows[0])
            rendered_rows = []
            for row in rows:
                rendered_row = []
                for cell in row:
                    text = ""
                    if not is_hidden(cell):
                        text = (yield from self._capture_text(cell)).strip() or (
                            get_icon_text(cell) if has_header else ""
                        )
                    rendered_row.append((cell, text))
                rendered_rows.append(rendered_row)
            self._writer.append_block(format_table(rendered_rows), "table")
        else:
            yield from table

    def _capture_text(self, element: Element) -> Generator[Node, None, str]:
        """Render the children of `element` on one line, and return it instead of adding it to the block."""
        start, was_capturing, self._is_capturing = len(self._writer.parts), self._is_capturing, True
        yield from element
        self._is_capturing = was_capturing
        return self._writer.pop_text(start)
