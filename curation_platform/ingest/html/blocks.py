"""A rendered page: a sequence of text blocks, and the tree of regions that contain them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from curation_platform.ingest.html.formulas import Formula
from curation_platform.ingest.html.lists import BULLET
from curation_platform.ingest.html.roles import NO_LABEL, Label

# Stands for a line break in unfinished text, where a newline is only whitespace. The parser emits no NUL.
LINE_BREAK = "\0"
_INVISIBLE_CHARACTERS = "\u200b\u200c\ufeff \n"
# Chinese and Japanese have no spaces, so CSS removes a newline of the source between two of their characters.
_WIDE_CHARACTER = "[\u3001-\u30ff\u4e00-\u9fff\uff01-\uff60]"
_NEWLINE_IN_WIDE_TEXT = re.compile(rf"\n(?<={_WIDE_CHARACTER}\n)\s*(?={_WIDE_CHARACTER})")


@dataclass(slots=True, eq=False)
class Block:
    """A paragraph, heading, list item, data table or code listing."""

    text: str
    tag: str  # Of the innermost block-level element. It is `pre` for all code.
    link_share: float  # The share of the characters that are inside links.
    marker: str  # The indentation and the bullet or number of a list item, or an empty string.


@dataclass(slots=True, eq=False)
class Region:
    """A block-level element. It contains the page's blocks from index `start` up to index `end`."""

    tag: str
    class_name: str
    label: Label
    start: int
    end: int = 0
    children: list[Region] = field(default_factory=list)

    def has_same_markup(self, other: Region) -> bool:
        """Check whether this region and `other` have the same tag and first class, as the posts of a thread do."""
        first_class = self.class_name.split()[:1]
        is_distinctive = self.tag != "div" or bool(first_class)
        return is_distinctive and self.tag == other.tag and first_class == other.class_name.split()[:1]


class BlockWriter:
    """Collects text into blocks, and blocks into regions."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.region = Region("body", "", NO_LABEL, 0)  # The innermost open region.
        self.parts: list[str] = []  # The text of the unfinished block.
        self.in_link = False
        self._link_length = 0
        self._marker = ""
        self._previous_formula: tuple[str, Formula] | None = None  # With its tag, until other text follows it.

    def open_region(self, tag: str, class_name: str, label: Label) -> Region:
        """Start a region, and return its parent for `close_region`."""
        if self.parts:
            self.finish_block()
        parent, self.region = self.region, Region(tag, class_name, label, len(self.blocks))
        return parent

    def close_region(self, parent: Region) -> None:
        """End the innermost region, and add it to `parent` if it has text."""
        if self.parts:
            self.finish_block()
        region, self.region = self.region, parent
        region.end = len(self.blocks)
        if region.end > region.start:
            parent.children.append(region)

    def start_list_item(self, marker: str, indentation: str) -> None:
        """Put `marker` before the next block. The number of a parent item with no text yet stays before it."""
        has_pending_number = self._marker.lstrip() not in ("", BULLET)
        self._marker = (self._marker if has_pending_number else indentation) + marker

    def finish_list_item(self) -> None:
        """Finish the item's last block, and discard the marker of an item with no text."""
        self.finish_block()
        self._marker = ""

    def append_text(self, text: str) -> None:
        """Add `text` to the unfinished block."""
        if not text.isspace():
            self._previous_formula = None
            if self.in_link:
                self._link_length += len(" ".join(text.split()))
        elif not self.parts:
            return
        self.parts.append(text)

    def append_formula(self, tag: str, formula: Formula) -> None:
        """Add `formula`, read from an element with `tag`, unless it is a second representation of the previous one."""
        if not formula.latex:
            return
        if self._previous_formula:
            previous_tag, previous = self._previous_formula
            if previous_tag != tag and (previous.latex == formula.latex or {previous_tag, tag} == {"math", "img"}):
                self._previous_formula = None
                return
            self.parts.append(" ")
        self.parts.append(f"{LINE_BREAK}{formula.format()}{LINE_BREAK}" if formula.is_display else formula.format())
        self._previous_formula = tag, formula

    def get_last_characters(self) -> str:
        """Return the end of the unfinished block."""
        return "".join(part[-20:] for part in self.parts[-3:]).replace(LINE_BREAK, " ")

    def pop_text(self, start: int) -> str:
        """Remove the `parts` from index `start` on, and return them as one line."""
        text = "".join(self.parts[start:])
        del self.parts[start:]
        self._previous_formula = None
        return re.sub(r"[\s\0]+", " ", _remove_source_formatting(text))

    def finish_block(self) -> None:
        """Collapse the whitespace of the unfinished block, and add it to `blocks`."""
        if self.parts:
            text = _collapse_whitespace(_remove_source_formatting("".join(self.parts)))
            self.parts.clear()
            self._previous_formula = None
            self.append_block(text, self.region.tag)

    def append_block(self, text: str, tag: str) -> None:
        """Add a block whose `text` is final."""
        if text.strip(_INVISIBLE_CHARACTERS):
            self.blocks.append(Block(text, tag, min(self._link_length / len(text), 1), self._marker))
            self._marker = ""
        self._link_length = 0


def join_blocks(blocks: Iterable[Block]) -> str:
    """Join `blocks` with blank lines. Consecutive list items, and a term and its definition, take one newline."""
    parts: list[str] = []
    previous = None
    for block in blocks:
        if previous:
            is_compact = (previous.marker and block.marker) or previous.tag == "dt"
            parts.append("\n" if is_compact else "\n\n")
        # A marker on the first line of code would change its indentation.
        parts.append(f"{block.marker.rstrip()}\n" if block.marker and block.tag == "pre" else block.marker)
        parts.append(block.text)
        previous = block
    return "".join(parts)


def _remove_source_formatting(text: str) -> str:
    """Remove the soft hyphens and newlines of `text` that a browser does not display."""
    return text if text.isascii() else _NEWLINE_IN_WIDE_TEXT.sub("", text.replace("\xad", ""))


def _collapse_whitespace(text: str) -> str:
    if LINE_BREAK not in text:
        return " ".join(text.split())
    lines = []
    for line in text.split(LINE_BREAK):
        # Editors indent the lines of code and of verse with no-break spaces.
        line = line.lstrip(" \t\r\n")
        words = " ".join(line.split())
        lines.append(words and " " * (len(line) - len(line.lstrip("\xa0 "))) + words)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
