"""Cut evaluation items into the patterns that decontamination searches for.

A pattern is a span of normalized text, which has no separators, so a document's spacing, hyphenation and punctuation
cannot hide it. An item's own words decide where its patterns start and end.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from curation_platform.clean.normalization import (
    HASH_BASE,
    NormalizedText,
    decode_escapes,
    normalize_text,
    strip_markup,
)
from curation_platform.text.words import SYMBOL, UNSPACED, segment

WINDOW_WORDS, MIN_WORDS = 13, 8
LABEL_LETTERS = 32  # The allowance for the label of each choice, such as "The correct answer is B".
PREFIX_LENGTHS = (4, 10, 24)
BUCKET_SHIFT = 48
_MIN_QUIZ_WORDS, _MIN_STATEMENT_LETTERS = 4, 20
_MIN_PASSAGE_LETTERS = 8
_MIN_QUESTION_LETTERS = 14  # A shorter question is, in Chinese, a stock phrase such as "which of these is right".
_STOCK_QUESTION_ITEMS = 3
_MIN_FRAGMENT_CHOICES = 3
_FRAGMENTS = (r"^\s*((?:\S+\s+){3})\S", r"\S((?:\s+\S+){3})\s*$")  # A question's first and last three words.
_FIRST_HAN = 0x3400


class Patterns(NamedTuple):
    """Sorted by `hashes`, then `items`."""

    hashes: NDArray[np.uint64]
    items: NDArray[np.int64]
    is_quiz_part: NDArray[np.bool_]  # Then a match counts only if the rest of the quiz is near it.


class Prefixes(NamedTuple):
    """Each distinct pair of a pattern's prefix and its length, sorted."""

    filter_bits: NDArray[np.uint8]  # A Bloom filter of the prefixes and of the whole patterns.
    bucket_starts: NDArray[np.int64]  # By a hash's bits above BUCKET_SHIFT: the first row that can have it.
    hashes: NDArray[np.uint64]
    pattern_lengths: NDArray[np.int64]


class Quizzes(NamedTuple):
    """Questions that are too short or too common to count without their choices.

    An item's parts are its question, then its distinct choices.
    """

    part_starts: NDArray[np.int64]  # By item.
    reach: NDArray[np.int64]  # By item: the number of letters after the question in which its choices count.
    is_interrogative: NDArray[np.bool_]  # By item.
    is_fragment: NDArray[np.bool_]  # By item. A fragment of a question counts only with every choice.
    hashes: NDArray[np.uint64]
    lengths: NDArray[np.int64]
    word_counts: NDArray[np.int64]
    is_answer: NDArray[np.bool_]


class ItemIndex(NamedTuple):
    """An item of `patterns` and `quizzes` is an input row, or a copy of one with a fragment of its question."""

    patterns: Patterns
    prefixes: Prefixes
    quizzes: Quizzes
    powers: NDArray[np.uint64]  # Of HASH_BASE, up to the length of the longest part.
    rows: NDArray[np.int64]  # By item.
    is_searchable: NDArray[np.bool_]  # By row.


def build_item_index(items: pl.DataFrame) -> ItemIndex:
    """Index rows with the columns `passages`, `question`, `choices` and `answer_index`."""
    row_count, items = len(items), _add_fragments(items)
    normalized, word_offsets, parts = _measure_parts(_list_parts(items))
    powers = np.cumprod(np.r_[np.uint64(1), np.full(parts["length"].to_numpy().max(initial=0), HASH_BASE, np.uint64)])

    def hash_spans(starts: pl.Series, lengths: pl.Series) -> pl.Series:
        start_hashes, end_hashes = (normalized.prefix_hashes[ends.to_numpy()] for ends in (starts, starts + lengths))
        return pl.Series("hash", end_hashes - start_hashes * powers[lengths.to_numpy()])

    parts = parts.with_columns(hash_spans(parts["start"], parts["length"])).filter(pl.col("length") > 0)
    is_stock = (pl.len().over("role", "hash") >= _STOCK_QUESTION_ITEMS) & (pl.col("words") < WINDOW_WORDS)
    is_question = pl.col("role") == "question"
    parts = parts.with_columns(is_stock=is_stock & is_question).filter(~(pl.col("is_stock") & pl.col("is_fragment")))
    is_distinctive = (
        is_question & (pl.col("length") >= _MIN_QUESTION_LETTERS) & ~pl.any_horizontal("is_stock", "is_fragment")
    )
    stands_alone = ((pl.col("role") == "passage") | is_distinctive) & (pl.col("words") >= MIN_WORDS)
    windows = _cut_windows(parts.filter(stands_alone), word_offsets)
    anchors, quizzes = _index_quizzes(parts.filter(~stands_alone, pl.col("role") != "passage"), len(items))
    spans = pl.concat((windows.with_columns(is_quiz_part=False), anchors.with_columns(is_quiz_part=True)))
    prefix_lengths = np.take(PREFIX_LENGTHS, np.searchsorted(PREFIX_LENGTHS, spans["length"], side="right") - 1)
    spans = spans.with_columns(
        hash_spans(spans["start"], spans["length"]), prefix=hash_spans(spans["start"], pl.Series(prefix_lengths))
    )
    patterns = Patterns(*_to_arrays(spans.select("hash", "item", "is_quiz_part").sort("hash", "item")))
    rows = items["row"].to_numpy(writable=True)
    is_searchable = np.isin(np.arange(row_count), rows[spans["item"].unique().to_numpy()])
    return ItemIndex(patterns, _index_prefixes(spans), quizzes, powers, rows, is_searchable)


@njit(cache=True, forceinline=True)
def identifies_item(word_count: int, letter_count: int, is_quiz: bool) -> bool:
    """Whether a short question, with the choices that are near it, is long enough to be no coincidence.

    `is_quiz` means a question mark and the right answer, or every choice. Otherwise it can be a statement that is
    common in prose, such as "The Sun is a star".
    """
    return word_count >= (_MIN_QUIZ_WORDS if is_quiz else MIN_WORDS) or letter_count >= _MIN_STATEMENT_LETTERS


@njit(cache=True, forceinline=True)
def locate_filter_bits(filter_size: int, key: np.uint64) -> tuple[np.uint64, np.uint8]:
    """Return the byte of a Bloom filter that holds `key`, and a mask of two bits in it."""
    mask = (1 << (key >> np.uint64(61))) | (1 << ((key >> np.uint64(58)) & np.uint64(7)))
    return (key >> np.uint64(26)) & np.uint64(filter_size - 1), np.uint8(mask)


def _to_arrays(frame: pl.DataFrame) -> list[Any]:
    return [column.to_numpy(writable=True) for column in frame]


def _add_fragments(items: pl.DataFrame) -> pl.DataFrame:
    """Follow each multiple-choice item with copies that have only one end of its question.

    With every choice, that identifies an item whose question has a word in another spelling.
    """
    items = items.with_columns(row=pl.int_range(pl.len()), is_fragment=False, omitted_letters=pl.lit(0, pl.Int64))
    copies = items.filter(pl.col("choices").list.len() >= _MIN_FRAGMENT_CHOICES).with_columns(
        passages=pl.lit(None, pl.List(pl.String)),
        is_fragment=True,
        omitted_letters=pl.col("question").str.len_chars().cast(pl.Int64),
    )
    fragments = (copies.with_columns(pl.col("question").str.extract(end)).drop_nulls("question") for end in _FRAGMENTS)
    return pl.concat((items, *fragments)).sort("row", maintain_order=True)


def _list_parts(items: pl.DataFrame) -> pl.DataFrame:
    items = items.with_columns(item=pl.int_range(pl.len()))
    choices = items.with_columns(position=pl.int_ranges(pl.col("choices").list.len())).explode("choices", "position")
    is_answer = pl.col("position") == pl.col("answer_index")
    parts = (
        items.explode("passages").select("item", text="passages", role=pl.lit("passage")),
        items.select("item", text="question", role=pl.lit("question")),
        choices.select("item", text="choices", role=pl.lit("choice"), is_answer=is_answer),
    )
    listed = pl.concat(parts, how="diagonal").drop_nulls("text").with_columns(pl.col("is_answer").fill_null(False))
    return listed.join(items.select("item", "is_fragment", "omitted_letters"), on="item", maintain_order="left")


def _measure_parts(parts: pl.DataFrame) -> tuple[NormalizedText, NDArray[np.int64], pl.DataFrame]:
    """Normalize all of `parts` as one text. Return it, the offsets of its words, and `parts` with their spans."""
    texts = strip_markup(decode_escapes(parts["text"])) + "\n"
    joined = "".join(texts)
    normalized, tokens = normalize_text(joined), segment(joined)
    # In kana and Thai a character is far less than a word, and stock phrases have 13. A fixed half count.
    is_phonetic = (tokens.kind == UNSPACED) & (tokens.characters[tokens.start] < _FIRST_HAN)
    word_starts = tokens.start[(tokens.kind != SYMBOL) & (~is_phonetic | (tokens.hash >> np.uint64(63) == 0))]
    part_starts: NDArray[np.int64] = np.r_[0, np.cumsum(texts.str.len_chars().to_numpy(), dtype=np.int64)]
    word_offsets, part_offsets = (
        normalized.boundaries[np.searchsorted(normalized.source_indices, starts)].astype(np.int64)
        for starts in (np.r_[word_starts, len(joined)], part_starts)
    )
    first_words: NDArray[np.intp] = word_starts.searchsorted(part_starts)
    measured = parts.with_columns(
        first_word=first_words[:-1], words=np.diff(first_words), start=part_offsets[:-1], length=np.diff(part_offsets)
    )
    return normalized, word_offsets, measured


def _cut_windows(passages: pl.DataFrame, word_offsets: NDArray[np.int64]) -> pl.DataFrame:
    """Return the `item`, `start` and `length` of each run of WINDOW_WORDS words. A shorter passage is one run."""
    run = pl.int_ranges((pl.col("words") - WINDOW_WORDS + 1).clip(1))
    runs = passages.select("item", "first_word", "words", end=pl.col("start") + pl.col("length"), run=run).explode(
        "run"
    )
    first_words = (runs["first_word"] + runs["run"]).to_numpy()
    starts = word_offsets[first_words]
    ends = np.minimum(word_offsets[first_words + runs["words"].clip(None, WINDOW_WORDS)], runs["end"].to_numpy())
    return runs.select("item", start=starts, length=ends - starts).filter(pl.col("length") >= _MIN_PASSAGE_LETTERS)


def _index_quizzes(parts: pl.DataFrame, item_count: int) -> tuple[pl.DataFrame, Quizzes]:
    """From short questions and all choices, return the spans that start a search for a quiz, and the quizzes."""
    is_question = pl.col("role") == "question"
    parts = parts.filter(is_question.any().over("item"), (~is_question).any().over("item"))
    parts = parts.sort("item", ~is_question, ~pl.col("is_answer")).unique(["item", "role", "hash"], maintain_order=True)
    totals = parts.group_by("item").agg(
        pl.sum("words", "length"),
        reach=(pl.col("length") + LABEL_LETTERS).filter(~is_question).sum() + pl.first("omitted_letters"),
        is_fragment=pl.first("is_fragment"),
        is_interrogative=pl.col("text").first().str.contains("[?？؟]"),
        choice_count=pl.len() - 1,
    )
    is_quiz = pl.col("is_interrogative") | (pl.col("choice_count") > 1)
    totals = totals.filter([identifies_item(*row) for row in totals.select("words", "length", is_quiz).rows()])
    parts = parts.join(totals, on="item", how="semi", maintain_order="left")
    by_item = pl.DataFrame({"item": np.arange(item_count)}).join(totals, on="item", how="left", maintain_order="left")
    quizzes = Quizzes(
        np.searchsorted(parts["item"], np.arange(item_count + 1)),
        *_to_arrays(
            by_item.select(pl.col("reach").fill_null(0), pl.col("is_interrogative", "is_fragment").fill_null(False))
        ),
        *_to_arrays(parts.select("hash", "length", "words", "is_answer")),
    )
    # A match has the question and at least one choice. The longer of the two is the rarer, so it starts the search.
    # A fragment's match has every part.
    question_length, choice_length = pl.col("length").first(), pl.col("length").slice(1).min()
    is_anchor = is_question == (question_length >= choice_length).over("item")
    is_longest = pl.col("length") == pl.col("length").max().over("item")
    anchors = parts.filter(pl.when("is_fragment").then(is_longest).otherwise(is_anchor))
    return anchors.filter(pl.col("length") >= PREFIX_LENGTHS[0]).select("item", "start", "length"), quizzes


def _index_prefixes(spans: pl.DataFrame) -> Prefixes:
    hashes, lengths = _to_arrays(spans.select("prefix", "length").unique().sort("prefix", "length"))
    filter_bits = np.zeros(1 << max(12, (4 * len(hashes)).bit_length()), np.uint8)
    _fill_filter(filter_bits, np.concatenate((hashes, spans["hash"].to_numpy())))
    bucket_starts = hashes.searchsorted(np.arange(1 << (64 - BUCKET_SHIFT), dtype=np.uint64) << np.uint64(BUCKET_SHIFT))
    return Prefixes(filter_bits, bucket_starts, hashes, lengths)


@njit(cache=True)
def _fill_filter(filter_bits: NDArray[np.uint8], keys: NDArray[np.uint64]) -> None:
    for key in keys:
        slot, mask = locate_filter_bits(len(filter_bits), key)
        filter_bits[slot] |= mask
