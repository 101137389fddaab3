"""The interface of a detector, and the context helpers that detectors share."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

type Span = tuple[int, int]


class Replacement(NamedTuple):
    start: int
    end: int
    placeholder: str


class Detector(NamedTuple):
    """Finds one kind of value in two passes, so that Python sees only a small part of the text.

    `candidate_pattern` runs in Polars. It must not use anchors or word boundaries, because a candidate's offset is
    recovered by searching for its text. `find_replacements(text, candidate_spans)` validates the candidates.
    """

    candidate_pattern: str
    find_replacements: Callable[[str, list[Span]], Iterable[Replacement]]


def get_prefix(text: str, index: int, max_length: int = 48) -> str:
    """Return up to `max_length` characters before `index`."""
    return text[max(0, index - max_length) : index]


def get_line_prefix(text: str, index: int, max_length: int = 48) -> str:
    """Return up to `max_length` characters before `index`, on the same line."""
    return get_prefix(text, index, max_length).rpartition("\n")[2]
