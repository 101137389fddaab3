"""Reduce text to its letters and digits, so that two formattings of one passage become equal."""

import html
import re
import unicodedata
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from curation_platform.text.words import DIGIT, LETTER, SYMBOL, UNSPACED, segment

HASH_BASE = 0xD1342543DE82EF95

# The third group is the LaTeX commands that start like an escape of white space.
_ESCAPE = r"&(?:amp;)*(#?[0-9A-Za-z]{2,8};)|\\(u[0-9a-fA-F]{4}|x[0-9a-f]{2})|\\(nu|rho|tau|theta)\b"
_HTML_TAG = r"</?[a-zA-Z][a-zA-Z0-9]{0,9}(?: [^<>=]{1,40}=[^<>]{0,300})? ?/?>"
_MARKDOWN_LINK_TARGET = r"\]\((?:https?:|[/#])[^ )]{0,500}\)"
# Markup whose letters or digits a reader does not see as part of the sentence.
_MARKUP = "|".join(
    (
        _HTML_TAG,
        r"\[(?:[0-9]{1,3}|[a-z]|note [0-9]{1,3}|citation needed|edit|header|title|step|substeps)\]",
        r"\[/?(?:b|i|u|color|size|url|quote|sup|sub)(?:=[^\]]{0,200})?\]",  # BBCode.
        r"\\(?:text[a-z]{0,2}|math[a-z]{2,3}|emph|[dt]?frac|left|right|displaystyle)",
        r"\\(?:times|[cl]dots?|circ|div|[lg]eq?|neq|approx|pm|infty|to)\b",
        r"\\[nrt]",
        "â€.",  # A quotation mark or dash in UTF-8 that was decoded as Windows-1252.
    )
)
# A line number, a step number, or the counter or timestamp of a subtitle.
_LINE_LABEL = r"(?m)^[ \t]*[\[(]?[0-9]+(?:(?:[:,.]| --> )[0-9]+)*[\])]?(?:[ \t\r]|$)"
_GREEK_LETTERS = "alpha beta gamma delta epsilon lambda mu pi sigma phi psi omega nu rho tau theta"
_UNITS = "one two three four five six seven eight nine"
_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "ten twenty thirty forty fifty sixty seventy eighty ninety"
# These stand for zeros or for symbols, both of which are dropped.
_DROPPED_WORDS = "zero hundred thousand million and percent degrees dollars sqrt"
_REPLACEMENT_TABLE_BITS = 12
_TABLE_SIZE = 0x32400
_MAX_EXPANSION = 4
_MODIFIER_LETTERS = "\u02bc\u0640"  # An apostrophe, and the stroke that stretches an Arabic word.
_IGNORED = 0  # The class of a character that neither adds a letter nor ends a word.


class NormalizedText(NamedTuple):
    """A text's letters and digits, with no separators. An offset is a count of them.

    A boundary is an offset at which a run of letters, a run of digits or an unspaced character starts. The last
    boundary is the text's end.
    """

    prefix_hashes: NDArray[np.uint64]  # By offset: the polynomial hash of everything before it.
    boundaries: NDArray[np.int32]
    source_indices: NDArray[np.int32]  # By boundary: the index of its character in the input.


class _Tables(NamedTuple):
    classes: NDArray[np.uint8]
    expansion_starts: NDArray[np.int32]
    expansions: NDArray[np.uint32]
    word_hashes: NDArray[np.uint64]
    word_replacements: NDArray[np.uint32]


def decode_escapes(texts: pl.Series) -> pl.Series:
    """Decode HTML entities, also doubly escaped ones, and the character escapes of JSON and Python."""
    escaped_indices = texts.str.contains(_ESCAPE).arg_true()
    decoded = [re.sub(_ESCAPE, _decode_escape, text) for text in texts.gather(escaped_indices)]
    return texts.clone().scatter(escaped_indices, decoded)


def strip_markup(texts: pl.Series) -> pl.Series:
    """Replace tags, link targets, citation marks and LaTeX formatting with a space."""
    # Link targets first, so that the text of the link `[5](…)` is not taken for a citation mark.
    return texts.str.replace_all(_MARKDOWN_LINK_TARGET, " ").str.replace_all(_MARKUP, " ")


def strip_line_labels(texts: pl.Series) -> pl.Series:
    """Remove the numbers that start lines, from each of `texts` that has at least two."""
    labeled_indices = (texts.str.count_matches(_LINE_LABEL) > 1).arg_true()
    return texts.clone().scatter(labeled_indices, texts.gather(labeled_indices).str.replace_all(_LINE_LABEL, ""))


def extract_tags(texts: pl.Series) -> pl.Series:
    """Return the HTML tags that `strip_markup` removes from each of `texts`, joined by line breaks."""
    return texts.str.extract_all(_HTML_TAG).list.join("\n")


def _decode_escape(match: re.Match[str]) -> str:
    return match[3] or html.unescape(f"&{match[1]}" if match[1] else f"&#x{match[2][1:]};")


def normalize_text(text: str) -> NormalizedText:
    """Fold case, accents and compatibility forms, write English number words as digits, and drop zeros.

    Without zeros and separators, `1,200`, `1 200.00` and `one thousand two hundred` are all `12`.
    """
    return NormalizedText(*_normalize(np.frombuffer(text.encode("utf-32-le"), np.uint32), _build_tables()))


@cache
def _build_tables() -> _Tables:
    # Through the segmenter, so that both agree on letters, digits and unspaced scripts.
    codes = np.r_[0:0xD800, 0xE000:_TABLE_SIZE].astype(np.uint32)
    tokens = segment(np.column_stack([codes, np.full_like(codes, ord(" "))]).tobytes().decode("utf-32-le"))
    classes = np.full(_TABLE_SIZE, SYMBOL, np.uint8)
    classes[tokens.characters[tokens.start]] = tokens.kind
    folded = [""] * _TABLE_SIZE
    for code, character in enumerate(map(chr, range(_TABLE_SIZE))):
        if character in _MODIFIER_LETTERS:
            classes[code] = _IGNORED
        elif classes[code] != SYMBOL:
            folded[code] = _fold_character(character)
        elif unicodedata.category(character) in ("Mn", "Mc", "Cf"):
            classes[code] = _IGNORED
        elif unicodedata.decomposition(character):  # Such as ℃ or ㎏.
            folded[code] = _fold_character(character) if character not in "™℠" else ""
            classes[code] = LETTER if folded[code] else SYMBOL
    starts = np.cumsum([0, *map(len, folded)], dtype=np.int32)
    return _Tables(classes, starts, np.frombuffer("".join(folded).encode("utf-32-le"), np.uint32), *_index_words())


def _fold_character(character: str) -> str:
    if character.isalpha() and unicodedata.is_normalized("NFKD", character) and character.casefold() == character:
        return character
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    kept = "".join(str(unicodedata.decimal(part, part)) for part in parts if part.isalnum())
    return kept.replace("0", "")[:_MAX_EXPANSION]


def _index_words() -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """Return a direct-mapped table of the words that are replaced, and the characters that replace each."""
    replacements = dict.fromkeys(_DROPPED_WORDS.split(), "")
    replacements |= {name: html.unescape(f"&{name};") for name in _GREEK_LETTERS.split()}
    for words, prefix in ((_UNITS, ""), (_TEENS, "1"), (_TENS, "")):
        replacements |= {word: f"{prefix}{digit}" for digit, word in enumerate(words.split(), 1)}
    hashes = np.zeros(1 << _REPLACEMENT_TABLE_BITS, np.uint64)
    codes = np.zeros((len(hashes), 2), np.uint32)
    for word, replacement in replacements.items():
        word_hash = reduce(lambda state, code: (state + code) * HASH_BASE % 2**64, word.encode(), 0)
        slot = word_hash >> (64 - _REPLACEMENT_TABLE_BITS)
        assert not hashes[slot], f"{word} collides with another word; increase _REPLACEMENT_TABLE_BITS"
        hashes[slot], codes[slot, : len(replacement)] = word_hash, list(map(ord, replacement))
    return hashes, codes


@njit(cache=True)
def _normalize(
    characters: NDArray[np.uint32], tables: _Tables
) -> tuple[NDArray[np.uint64], NDArray[np.int32], NDArray[np.int32]]:
    classes, expansion_starts, expansions, word_hashes, word_replacements = tables
    base, last_code = np.uint64(HASH_BASE), np.uint32(len(classes) - 1)
    capacity = len(characters) + 1 + (_MAX_EXPANSION - 1) * np.count_nonzero(characters > 127)
    prefix_hashes = np.empty(capacity, np.uint64)
    boundaries, source_indices = np.empty(len(characters) + 1, np.int32), np.empty(len(characters) + 1, np.int32)
    prefix_hashes[0] = 0
    index = offset = boundary_count = 0
    previous_hash = np.uint64(0)
    while index < len(characters):
        code = min(characters[index], last_code)
        word_class = classes[code]
        if word_class < DIGIT:
            index += 1
            continue
        boundaries[boundary_count], source_indices[boundary_count] = offset, index
        boundary_count += 1
        word_index, word_start, word_hash, state = index, offset, np.uint64(0), prefix_hashes[offset]
        while True:
            for position in range(expansion_starts[code], expansion_starts[code + 1]):
                word_hash = (word_hash + expansions[position]) * base
                state = (state + expansions[position]) * base
                offset += 1
                prefix_hashes[offset] = state
            index += 1
            if index == len(characters) or word_class == UNSPACED:
                break
            code = min(characters[index], last_code)
            if classes[code] != word_class and classes[code] != _IGNORED:
                break
        slot = word_hash >> np.uint64(64 - _REPLACEMENT_TABLE_BITS)
        if word_hashes[slot] == word_hash:
            offset = word_start
            for replacement in word_replacements[slot]:
                if replacement:
                    prefix_hashes[offset + 1] = (prefix_hashes[offset] + replacement) * base
                    offset += 1
        # A formula that was extracted with both its source and its rendering has each number twice.
        if word_class == DIGIT and word_hash == previous_hash and characters[word_index - 1] == ord(" "):
            offset = word_start
        previous_hash = word_hash
    boundaries[boundary_count], source_indices[boundary_count] = offset, len(characters)
    return prefix_hashes[: offset + 1], boundaries[: boundary_count + 1], source_indices[: boundary_count + 1]
