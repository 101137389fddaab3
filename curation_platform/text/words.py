"""The segmenter, which defines "word" for the rules, MinHash, DSIR and decontamination.

A word is a run of letters, digits and combining marks. In scripts that are written without spaces,
each character with its marks is a word. Every other visible character is a symbol token.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.text.jit import njit_without_allocation

# Classes of characters. A token's kind is SYMBOL, DIGIT, LETTER or UNSPACED.
SPACE, NEWLINE, SYMBOL, DIGIT, LETTER, UNSPACED, MARK = range(7)

_TABLE_SIZE = 0x32400  # Covers every plane that holds letters.
_UNSPACED_RANGES = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),
    (0x20000, _TABLE_SIZE - 1),
)
_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_DOT, _COMMA, _APOSTROPHE, _CURLY_APOSTROPHE, _ELLIPSIS = map(ord, ".,'’…")
_MID_SENTENCE = tuple(map(ord, ",(-/&"))
_PRIME = np.uint64(0x9E3779B97F4A7C15)


class Tokens(NamedTuple):
    """A text's characters and, for each token, its span, kind, line and case-insensitive hash."""

    characters: NDArray[np.uint32]
    start: NDArray[np.int32]
    end: NDArray[np.int32]
    kind: NDArray[np.uint8]
    line: NDArray[np.int32]  # Blank lines are not counted.
    hash: NDArray[np.uint64]


class CharacterTables(NamedTuple):
    """Look-up tables indexed by code point."""

    classes: NDArray[np.uint8]
    lowercase: NDArray[np.uint32]


def segment(text: str) -> Tokens:
    """Split `text` into words and symbols. White space affects only the tokens' spans and line numbers."""
    characters = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return Tokens(characters, *_segment(characters, *get_character_tables()))


def starts_with_digit(tokens: Tokens, indices: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return whether each token in `indices` is a number, with or without a unit, as in `120mg`."""
    first_characters = tokens.characters[tokens.start[indices]]
    is_number: NDArray[np.bool_] = get_character_tables().classes.take(first_characters, mode="clip") == DIGIT
    return is_number


def find_name_hashes(tokens: Tokens) -> NDArray[np.uint64]:
    """Return the hashes of the capitalized words that do not start a sentence, a line or a quotation."""
    return _find_name_hashes(tokens, get_character_tables().lowercase)


@njit(cache=True)
def _find_name_hashes(tokens: Tokens, lowercase: NDArray[np.uint32]) -> NDArray[np.uint64]:
    is_name = np.zeros(len(tokens.hash), np.bool_)
    for index in range(1, len(is_name)):
        first = tokens.characters[tokens.start[index]]
        is_mid_sentence = (
            tokens.kind[index - 1] != SYMBOL or tokens.characters[tokens.start[index - 1]] in _MID_SENTENCE
        )
        is_capitalized = first < len(lowercase) and lowercase[first] != first
        is_name[index] = is_capitalized and is_mid_sentence and tokens.line[index] == tokens.line[index - 1]
    return tokens.hash[is_name]


@cache
def get_character_tables() -> CharacterTables:
    by_category = {"L": LETTER, "N": DIGIT, "M": MARK}
    characters = [chr(code) for code in range(_TABLE_SIZE)]
    classes = np.array([by_category.get(unicodedata.category(c)[0], SYMBOL) for c in characters], np.uint8)
    for first, last in _UNSPACED_RANGES:
        span = classes[first : last + 1]
        span[span == LETTER] = UNSPACED
    classes[[ord(c) for c in characters if c.isspace()] + [0x200B, 0xFEFF]] = SPACE
    classes[[0x00AD, 0x200C, 0x200D]] = MARK  # The soft hyphen and the joiners sit inside words.
    classes[[ord(c) for c in _LINE_BREAKS]] = NEWLINE
    return CharacterTables(classes, np.array([ord(c.lower()[0]) for c in characters], np.uint32))


@njit(cache=True, forceinline=True)
def combine(state: np.uint64, value: np.uint64) -> np.uint64:
    """Extend a running hash by one value. Order matters."""
    mixed = (state ^ value) * _PRIME + _PRIME
    return mixed ^ (mixed >> np.uint64(29))


@njit(cache=True)
def _segment(
    characters: NDArray[np.uint32], classes: NDArray[np.uint8], lowercase: NDArray[np.uint32]
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.uint8], NDArray[np.int32], NDArray[np.uint64]]:
    size = len(characters)
    starts, ends, lines = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    kinds, hashes = np.empty(size, np.uint8), np.empty(size, np.uint64)
    max_code = len(classes) - 1
    count = line = index = 0
    while index < size:
        kind = classes[min(characters[index], max_code)]
        if kind <= NEWLINE:
            if kind == NEWLINE and count and lines[count - 1] == line:
                line += 1
            index += 1
            continue
        if kind == MARK:
            kind = SYMBOL
        start = index
        index += 1
        while index < size:
            code = characters[index]
            current_class = classes[min(code, max_code)]
            if kind in (DIGIT, LETTER) and current_class in (DIGIT, LETTER):
                kind = max(kind, current_class)
            elif kind in (DIGIT, LETTER) and current_class == SYMBOL and index + 1 < size:
                next_class = classes[min(characters[index + 1], max_code)]
                joins_digits = kind == DIGIT and next_class == DIGIT and code in (_DOT, _COMMA)
                joins_letters = next_class == LETTER and code in (_DOT, _APOSTROPHE, _CURLY_APOSTROPHE)
                if not (joins_digits or joins_letters):
                    break
            elif current_class != MARK and not (code == _DOT and characters[start] == _DOT):
                break
            index += 1
        state = np.uint64(0)
        for code in characters[start:index]:
            folded = _APOSTROPHE if code == _CURLY_APOSTROPHE else lowercase[code] if code <= max_code else code
            state = combine(state, np.uint64(folded))
        starts[count], ends[count], kinds[count], lines[count], hashes[count] = start, index, kind, line, state
        count += 1
    return starts[:count], ends[:count], kinds[:count], lines[:count], hashes[:count]


@njit(cache=True)
def gram_hashes(hashes: NDArray[np.uint64], size: int) -> NDArray[np.uint64]:
    """Hash each n-gram of `size` tokens. A text with fewer tokens is a single n-gram."""
    size = min(size, len(hashes))
    grams = np.zeros(len(hashes) - size + 1 if size else 0, np.uint64)
    for offset in range(size):
        for index in range(len(grams)):
            grams[index] = combine(grams[index], hashes[index + offset])
    return grams


@njit(cache=True)
def hash_lines(hashes: NDArray[np.uint64], line: NDArray[np.int32]) -> NDArray[np.uint64]:
    """Hash each non-blank line, given the tokens' `hashes` and `line` numbers."""
    lines = np.zeros(line[-1] + 1 if len(line) else 0, np.uint64)
    for index in range(len(hashes)):
        lines[line[index]] = combine(lines[line[index]], hashes[index])
    return lines


@njit_without_allocation
def get_first_character(tokens: Tokens, index: int) -> int:
    return int(tokens.characters[tokens.start[index]])


@njit_without_allocation
def touches_next(tokens: Tokens, index: int) -> bool:
    """Return whether the token at `index` is followed by another with no white space between them."""
    return bool(index + 1 < len(tokens.hash) and tokens.start[index + 1] == tokens.end[index])


@njit_without_allocation
def is_ellipsis(tokens: Tokens, index: int) -> bool:
    first = get_first_character(tokens, index)
    return bool(first == _ELLIPSIS or (first == _DOT and tokens.end[index] - tokens.start[index] >= 3))
