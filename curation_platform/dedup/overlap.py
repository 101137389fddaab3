"""How much of a text another one has, and what is the first one's own."""

import unicodedata
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.dedup.minhash import GRAM, words_of
from curation_platform.text.signs import signs_before
from curation_platform.text.words import Tokens, gram_hashes, segment, starts_with_digit

Hashes = NDArray[np.uint64]

_PLACE_WORDS = 3  # Figures this close on one line, as in a date and a time, are one place.
_STAMP_WORDS = 12  # A figure is in prose unless its line is this short, or it is half as near an end of the text.


class HashSet(NamedTuple):
    """Hashes in their order, and a table of where each first occurs."""

    values: Hashes
    table: NDArray[np.int32]


@njit(cache=True)
def hash_set(values: Hashes) -> HashSet:
    size = 4
    while size < 2 * len(values):
        size *= 2
    table = np.full(size, -1, np.int32)
    for at in range(len(values) - 1, -1, -1):
        table[_slot(values, table, values[at])] = at
    return HashSet(values, table)


@njit(cache=True, forceinline=True)
def _slot(values: Hashes, table: NDArray[np.int32], value: np.uint64) -> int:
    slot = int(value >> np.uint64(33)) & (len(table) - 1)
    while table[slot] >= 0 and values[table[slot]] != value:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@njit(cache=True)
def find(known: HashSet, asked: Hashes) -> NDArray[np.int32]:
    """Where each first occurs, or -1."""
    values, table = known
    places = np.empty(len(asked), np.int32)
    for at in range(len(asked)):
        places[at] = table[_slot(values, table, asked[at])]
    return places


class Shingles(NamedTuple):
    grams: HashSet  # Of five words.
    signed: HashSet  # The same, with the signs before each word.
    distinct: int
    lines: Hashes  # For each word, the hash of its line.
    is_figure: NDArray[np.bool_]
    end_signs: tuple[int, int]  # Before the first word, and after the last.


def tokens_of(text: str) -> Tokens:
    return segment(unicodedata.normalize("NFC", text))


def shingles(tokens: Tokens) -> Shingles:
    words, hashes, lines = words_of(tokens)
    signs = signs_before(tokens, words)
    grams = hash_set(gram_hashes(hashes, GRAM))
    signed = hash_set(gram_hashes(hashes ^ signs[:-1], GRAM))
    distinct = int(np.count_nonzero(grams.table >= 0))
    return Shingles(
        grams, signed, distinct, lines, starts_with_digit(tokens, words), (int(signs[0] >> 1), int(signs[-1] >> 1))
    )


class Overlap(NamedTuple):
    shared: int  # Distinct grams.
    shared_template: int
    # What follows is the first text's own, outside its template: the words that no shared gram holds.
    passage: int  # The most in a row.
    figures: int
    figure_places: int
    has_figure_in_prose: bool
    changes_a_sign: bool  # Between words that the texts share, as from `a + b` to `a - b`.


@njit(cache=True)
def overlap(one: Shingles, other: Shingles, template: Hashes) -> Overlap:
    """`template` holds the sorted hashes of the frequent lines of `one`'s host."""
    grams, other_grams = one.grams.values, other.grams.values
    first, there, signed = find(one.grams, grams), find(other.grams, grams), find(other.signed, one.signed.values)
    shared = shared_template = passage = longest = figures = places = 0
    covered_until, last_figure, in_template = -1, -1, False
    changes_a_sign = in_prose = False
    line_start = 0
    if len(grams) and len(other_grams):
        changes_a_sign = (grams[0] == other_grams[0] and one.end_signs[0] != other.end_signs[0]) or (
            grams[-1] == other_grams[-1] and one.end_signs[1] != other.end_signs[1]
        )
    for at in range(len(one.lines)):
        line = one.lines[at]
        if at == 0 or line != one.lines[at - 1]:
            line_start, slot = at, np.searchsorted(template, line)
            in_template, last_figure = bool(slot < len(template) and template[slot] == line), -1
        if at < len(grams) and there[at] >= 0:
            # The sign before a shared run may belong to the edit that precedes it.
            starts_a_run = at > 0 and there[at - 1] < 0
            changes_a_sign |= signed[at] < 0 and not starts_a_run and not in_template and (at > 0 or there[at] == 0)
            covered_until = at + GRAM - 1
            if first[at] == at:
                shared += 1
                shared_template += in_template and line == other.lines[there[at]]
        if at <= covered_until:
            passage = 0
        elif not in_template:
            passage += 1
            longest = max(longest, passage)
            if one.is_figure[at]:
                figures += 1
                places += last_figure < 0 or at - last_figure > _PLACE_WORDS
                last_figure = at
                beyond = line_start + _STAMP_WORDS
                if _STAMP_WORDS // 2 <= at < len(one.lines) - _STAMP_WORDS // 2 and beyond < len(one.lines):
                    in_prose |= (one.lines[line_start : beyond + 1] == line).all()
    return Overlap(shared, shared_template, longest, figures, places, in_prose, changes_a_sign)
