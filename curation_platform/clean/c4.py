"""C4's rules on lines, without its rule on end punctuation, as in FineWeb."""

import re
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.text.words import SYMBOL, Tokens, combine, gram_hashes, segment

KEPT, DROPPED, LOREM_IPSUM, CURLY_BRACKET = range(4)

_PHRASES = (
    "lorem ipsum",
    "javascript",
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use of cookies",
    "use cookies",
)
_CITATION = re.compile(r"\[\d*]|\[edit]|\[citation needed]")
_MIN_WORDS, _MAX_WORD_LENGTH = 3, 1000
_CURLY = ord("{")


@cache
def get_phrase_hashes() -> NDArray[np.uint64]:
    return np.concatenate([gram_hashes(segment(phrase).hash, 3) for phrase in _PHRASES])


@njit(cache=True)
def classify_lines(tokens: Tokens, phrases: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Classify each non-blank line as KEPT, DROPPED, LOREM_IPSUM or CURLY_BRACKET."""
    bounds = np.searchsorted(tokens.line, np.arange(tokens.line[-1] + 2))
    line_classes = np.full(len(bounds) - 1, KEPT)
    for line in range(len(line_classes)):
        word_count = max_word_length = word_start = phrase_bits = 0
        has_curly_bracket = False
        for index in range(bounds[line], bounds[line + 1]):
            if index == bounds[line] or tokens.start[index] > tokens.end[index - 1]:
                word_count += 1
                word_start = tokens.start[index]
            max_word_length = max(max_word_length, tokens.end[index] - word_start)
            has_curly_bracket |= tokens.kind[index] == SYMBOL and tokens.characters[tokens.start[index]] == _CURLY
            gram = np.uint64(0)
            for last in range(index, min(index + 3, bounds[line + 1])):
                gram = combine(gram, tokens.hash[last])
                for phrase_index in range(len(_PHRASES)):
                    phrase_bits |= (gram == phrases[phrase_index]) << phrase_index
        if word_count < _MIN_WORDS or max_word_length > _MAX_WORD_LENGTH:
            line_classes[line] = DROPPED
        elif phrase_bits & 1:
            line_classes[line] = LOREM_IPSUM
        elif has_curly_bracket and not phrase_bits & 2:
            line_classes[line] = CURLY_BRACKET
        elif phrase_bits:
            line_classes[line] = DROPPED
    return line_classes


def remove_dropped_lines(text: str) -> str:
    """Return `text` without the lines that C4 drops and without citation marks."""
    tokens = segment(text)
    if not len(tokens.hash):
        return ""
    kept = np.flatnonzero(classify_lines(tokens, get_phrase_hashes()) != DROPPED)
    starts = tokens.start[np.searchsorted(tokens.line, kept)]
    ends = tokens.end[np.searchsorted(tokens.line, kept, side="right") - 1]
    return _CITATION.sub("", "\n".join(text[start:end] for start, end in zip(starts, ends, strict=True)))
