"""Repetition signals: the share of a text's lines, paragraphs and n-grams that repeat."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.text.jit import njit_without_allocation
from curation_platform.text.words import DIGIT, SYMBOL, UNSPACED, Tokens, combine

_REPEAT_LENGTH, _UNSPACED_REPEAT_LENGTH = 6, 12
_NUMBER_HASH, _BASE = np.uint64(1), np.uint64(31)
_REPEAT_POWER, _UNSPACED_REPEAT_POWER = np.uint64(31**_REPEAT_LENGTH), np.uint64(31**_UNSPACED_REPEAT_LENGTH)


@njit(cache=True)
def measure_repeated_shares(hashes: NDArray[np.uint64], lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the share of `hashes` that repeat an earlier one, by count and weighted by `lengths`."""
    seen = _create_count_table(len(hashes))
    count = length = 0
    for index, key in enumerate(hashes):
        if _increment_count(seen, key) > 1:
            count += 1
            length += lengths[index]
    return np.array([count / len(hashes), length / lengths.sum()])


@njit(cache=True)
def measure_repeated_grams(tokens: Tokens, ends: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the share of characters in the most frequent 2-, 3- and 4-gram, and in repeated 5- to 10-grams."""
    lengths = np.zeros(9)
    # An n-gram can repeat only if its prefix does, so each size examines fewer positions.
    grams, positions = tokens.hash.copy(), np.arange(len(tokens.hash))
    for size in range(2, 11):
        positions = positions[: np.searchsorted(positions, len(grams) - size + 1)]
        if len(positions) < 2:
            break
        table = _create_count_table(len(positions))
        max_count = resume_index = 0
        for index in positions:
            grams[index] = combine(grams[index] * np.uint64(31), tokens.hash[index + size - 1])
            if index < resume_index:
                continue
            occurrence_count = _increment_count(table, grams[index])
            if size <= 4 and occurrence_count > max(max_count, 1):
                max_count = occurrence_count
                lengths[size - 2] = occurrence_count * (ends[index + size] - ends[index] - 1)
            elif size > 4 and occurrence_count > 1:
                for token in range(index, index + size):
                    lengths[size - 2] += tokens.end[token] - tokens.start[token]
                resume_index = int(index) + size
        if size <= 4:
            repeated_count = 0
            for index in positions:
                positions[repeated_count] = index
                repeated_count += table[_find_slot(table, grams[index]), 1] > 1
            positions = positions[:repeated_count]
    return lengths / float(ends[-1])


@njit(cache=True)
def find_repeated_words(tokens: Tokens) -> NDArray[np.bool_]:
    """Mark the tokens in each run of words that repeats an earlier run.

    Symbols are ignored and all numbers are equal, so the rows of a listing repeat each other.
    """
    is_repeated = np.zeros(len(tokens.kind), np.bool_)
    # Polynomial hashes of each prefix of the words give the hash of a run in constant time.
    word_indices, prefixes = np.empty(len(tokens.kind), np.int32), np.zeros(len(tokens.kind) + 1, np.uint64)
    word_count = marked_end = 0
    for index, kind in enumerate(tokens.kind):
        word_indices[word_count] = index
        prefixes[word_count + 1] = prefixes[word_count] * _BASE + (
            _NUMBER_HASH if kind == DIGIT else tokens.hash[index]
        )
        word_count += kind != SYMBOL
    table = _create_count_table(max(word_count, 1))
    for first in range(word_count):
        is_unspaced = tokens.kind[word_indices[first]] == UNSPACED
        end = first + (_UNSPACED_REPEAT_LENGTH if is_unspaced else _REPEAT_LENGTH)
        if end > word_count:
            continue
        run_hash = prefixes[end] - prefixes[first] * (_UNSPACED_REPEAT_POWER if is_unspaced else _REPEAT_POWER)
        if _increment_count(table, combine(np.uint64(0), run_hash)) > 1:
            for index in range(max(word_indices[first], marked_end), word_indices[end - 1] + 1):
                is_repeated[index] = True
            marked_end = max(marked_end, word_indices[end - 1] + 1)
    return is_repeated


@njit(cache=True)
def _create_count_table(key_count: int) -> NDArray[np.uint64]:
    """Create an open-addressing table of (hash, count) that `key_count` keys fill at most half."""
    return np.zeros((1 << int(np.ceil(np.log2(2 * key_count))), 2), np.uint64)


@njit_without_allocation
def _find_slot(table: NDArray[np.uint64], key: np.uint64) -> np.int64:
    mask = len(table) - 1
    slot = np.int64(key >> np.uint64(1)) & mask
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot


@njit_without_allocation
def _increment_count(table: NDArray[np.uint64], key: np.uint64) -> int:
    """Increment the count of `key` and return the new count."""
    slot = _find_slot(table, key)
    table[slot, 0] = key
    table[slot, 1] += np.uint64(1)
    return int(np.int64(table[slot, 1]))
