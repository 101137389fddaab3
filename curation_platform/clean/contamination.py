"""Find the documents that contain part of an evaluation item, whatever its formatting."""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from curation_platform.clean.item_index import (
    BUCKET_SHIFT,
    LABEL_LETTERS,
    PREFIX_LENGTHS,
    ItemIndex,
    Quizzes,
    identifies_item,
    locate_filter_bits,
)
from curation_platform.clean.normalization import (
    NormalizedText,
    decode_escapes,
    extract_tags,
    normalize_text,
    strip_line_labels,
    strip_markup,
)

_MIN_UNBOUNDED_LETTERS = 5  # A shorter question or choice must be whole words, or `ice` would match in `price`.
_NO_ITEM = np.iinfo(np.int64).max

Hashes = NDArray[np.uint64]


def find_overlaps(index: ItemIndex, texts: pl.Series, other_texts: pl.Series | None = None) -> pl.Series:
    """Return, for each document, the lowest row of the indexed items that it overlaps, or null.

    `other_texts` has a second version of each document in `texts`. It is searched where it differs.
    """
    versions = pl.DataFrame({"document": np.arange(len(texts)), "text": texts})
    if other_texts is not None:
        versions = _append_changed(versions, other_texts)
    decoded = decode_escapes(versions["text"])
    # A tag can interrupt an item, and its attributes can hold one, so the tags move to the end.
    versions = versions.with_columns(text=strip_markup(decoded) + "\n" + extract_tags(decoded))
    # A number that starts a line can interrupt an item, or be part of it, so both forms are searched.
    versions = _append_changed(versions, strip_line_labels(versions["text"]))
    items = np.full(len(texts), _NO_ITEM)
    for document, text in zip(versions["document"], versions["text"], strict=True):
        items[document] = min(items[document], _scan_text(normalize_text(text), index))
    return pl.Series("row", [None if item == _NO_ITEM else index.rows[item] for item in items], pl.Int64)


def _append_changed(versions: pl.DataFrame, new_texts: pl.Series) -> pl.DataFrame:
    """Append a row for each of `new_texts` that differs from its row of `versions`."""
    return pl.concat((versions, versions.with_columns(text=new_texts).filter(new_texts != versions["text"])))


@njit(cache=True, forceinline=True)
def _hash_span(prefix_hashes: Hashes, powers: Hashes, start: int, length: int) -> np.uint64:
    return np.uint64(prefix_hashes[start + length] - prefix_hashes[start] * powers[length])


@njit(cache=True, forceinline=True)
def _is_boundary(boundaries: NDArray[np.int32], offset: int) -> bool:
    return bool(boundaries[np.searchsorted(boundaries, offset)] == offset)


@njit(cache=True)
def _scan_text(text: NormalizedText, index: ItemIndex) -> int:
    prefix_hashes, boundaries, powers = text.prefix_hashes, text.boundaries, index.powers
    filter_bits, bucket_starts, prefixes, pattern_lengths = index.prefixes
    hashes, items, is_quiz_part = index.patterns
    lowest_item = _NO_ITEM
    for prefix_length in PREFIX_LENGTHS:
        for start in boundaries:
            if start + prefix_length >= len(prefix_hashes) or prefix_length >= len(powers):
                break
            prefix = _hash_span(prefix_hashes, powers, start, prefix_length)
            slot, mask = locate_filter_bits(len(filter_bits), prefix)
            if filter_bits[slot] & mask != mask:
                continue
            for row in range(bucket_starts[prefix >> np.uint64(BUCKET_SHIFT)], len(prefixes)):
                end = start + pattern_lengths[row]
                if prefixes[row] > prefix:
                    break
                if prefixes[row] < prefix or end >= len(prefix_hashes):
                    continue
                span_hash = _hash_span(prefix_hashes, powers, start, end - start)
                slot, mask = locate_filter_bits(len(filter_bits), span_hash)
                if filter_bits[slot] & mask != mask:
                    continue
                for pattern in range(np.searchsorted(hashes, span_hash), len(hashes)):
                    item = items[pattern]
                    if hashes[pattern] != span_hash or item >= lowest_item or not _is_boundary(boundaries, end):
                        break
                    if not is_quiz_part[pattern] or _has_quiz(text, powers, index.quizzes, item, start, end):
                        lowest_item = item
    return lowest_item


@njit(cache=True)
def _has_quiz(text: NormalizedText, powers: Hashes, quizzes: Quizzes, item: int, start: int, end: int) -> bool:
    """Whether the item's question is near the span from `start` to `end`, with enough choices to identify it."""
    question, last_part, reach = quizzes.part_starts[item], quizzes.part_starts[item + 1], quizzes.reach[item]
    question_length = quizzes.lengths[question]
    search_start, search_end = start - reach - question_length, end + LABEL_LETTERS + question_length
    offset = _find_part(text, powers, quizzes, question, search_start, search_end)
    while offset >= 0:
        question_end = offset + question_length
        word_count, letter_count, match_count, has_answer = quizzes.word_counts[question], question_length, 0, False
        for choice in range(question + 1, last_part):
            card_start = offset - LABEL_LETTERS - quizzes.lengths[choice]  # A flash card can show the answer first.
            if (
                _find_part(text, powers, quizzes, choice, question_end, question_end + reach) >= 0
                or _find_part(text, powers, quizzes, choice, card_start, offset) >= 0
            ):
                word_count += quizzes.word_counts[choice]
                letter_count += quizzes.lengths[choice]
                match_count += 1
                has_answer |= quizzes.is_answer[choice]
        has_every_choice = match_count > 1 and match_count == last_part - question - 1
        is_quiz = has_every_choice or (has_answer and quizzes.is_interrogative[item])
        has_enough_choices = has_answer or match_count > 1
        if quizzes.is_fragment[item]:
            has_enough_choices, is_quiz = has_every_choice, False
        if has_enough_choices and identifies_item(word_count, letter_count, is_quiz):
            return True
        offset = _find_part(text, powers, quizzes, question, offset + 1, search_end)
    return False


@njit(cache=True)
def _find_part(text: NormalizedText, powers: Hashes, quizzes: Quizzes, part: int, start: int, end: int) -> int:
    """Return the first offset at which the question or choice `part` lies between `start` and `end`, or -1."""
    prefix_hashes, boundaries, length = text.prefix_hashes, text.boundaries, quizzes.lengths[part]
    for offset in range(max(start, 0), min(end, len(prefix_hashes) - 1) - length + 1):
        if _hash_span(prefix_hashes, powers, offset, length) == quizzes.hashes[part] and (
            length >= _MIN_UNBOUNDED_LETTERS
            or (_is_boundary(boundaries, offset) and _is_boundary(boundaries, offset + length))
        ):
            return offset
    return -1
