"""Signatures that find copies and near copies."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from curation_platform.hashing import hash_bytes
from curation_platform.text.words import SYMBOL, Tokens, combine, gram_hashes, hash_lines, segment

BANDS, ROWS, GRAM = 14, 8, 5
# Any white space but one plain space, which is left alone because it is so common.
_ODD_SPACE = r"[\s\x1c-\x1f]{2,}|[\s\x1c-\x1f--[ ]]"


def words_of(tokens: Tokens) -> tuple[NDArray[np.intp], NDArray[np.uint64], NDArray[np.uint64]]:
    """Which tokens are words, their hashes, and those of their lines. Symbols count only in a text with no words."""
    return _words(tokens.hash, tokens.kind, tokens.line)


@njit(cache=True)
def _words(
    hashes: NDArray[np.uint64], kind: NDArray[np.uint8], line: NDArray[np.int32]
) -> tuple[NDArray[np.intp], NDArray[np.uint64], NDArray[np.uint64]]:
    words = np.flatnonzero(kind != SYMBOL)
    if not len(words):
        words = np.arange(len(kind))
    return words, hashes[words], hash_lines(hashes, line)[line[words]]


def signatures(texts: Iterable[str]) -> pl.DataFrame:
    """For each text: `exact`, its hash; `bands`, its MinHash buckets; `lines`, its distinct lines."""
    normalised = [unicodedata.normalize("NFC", text) for text in texts]
    folded = pl.Series(normalised, dtype=pl.String).str.replace_all(_ODD_SPACE, " ").str.strip_chars(" ")
    exact, bands, lines = list(map(hash_bytes, folded.cast(pl.Binary))), [], []
    for text in normalised:
        _, words, line_of_word = words_of(segment(text))
        bands.append(_bands(gram_hashes(words, GRAM)))
        lines.append(_distinct(line_of_word))
    ends = np.cumsum([0, *map(len, lines)])
    return pl.DataFrame(
        {
            "exact": pl.Series(exact, dtype=pl.String),
            "bands": np.array(bands, np.uint64).reshape(-1, BANDS),
            "lines": pa.LargeListArray.from_arrays(ends, np.concatenate([np.empty(0, np.uint64), *lines])),
        }
    )


@njit(cache=True)
def _distinct(lines: NDArray[np.uint64]) -> NDArray[np.uint64]:
    starts = np.ones(len(lines), np.bool_)
    starts[1:] = lines[1:] != lines[:-1]
    return np.unique(lines[starts])


@njit(cache=True)
def _bands(grams: NDArray[np.uint64]) -> NDArray[np.uint64]:
    # 32-bit lanes, so that one vector instruction serves up to 16 permutations.
    factors, offsets = np.empty(BANDS * ROWS, np.uint32), np.empty(BANDS * ROWS, np.uint32)
    state = np.uint64(1)
    for lane in range(BANDS * ROWS):
        state = combine(state, np.uint64(lane))
        factors[lane], offsets[lane] = np.uint32(state) | np.uint32(1), np.uint32(state >> np.uint64(32))
    minima = np.full(BANDS * ROWS, 0xFFFFFFFF, np.uint32)
    for gram in grams:
        value = np.uint32(gram)
        for lane in range(BANDS * ROWS):
            minima[lane] = min(minima[lane], np.uint32(value * factors[lane] + offsets[lane]))
    bands = np.arange(BANDS).astype(np.uint64)
    for lane in range(BANDS * ROWS):
        bands[lane // ROWS] = combine(combine(bands[lane // ROWS], np.uint64(1)), np.uint64(minima[lane]))
    return bands
