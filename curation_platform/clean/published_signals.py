"""The signals that the rules of Gopher, C4 and FineWeb read.

Only the signals of blank lines and of paragraphs depend on how lines are spaced or ended.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.clean import c4
from curation_platform.clean.repetition import measure_repeated_grams, measure_repeated_shares
from curation_platform.text.jit import njit_without_allocation
from curation_platform.text.words import (
    LETTER,
    SYMBOL,
    UNSPACED,
    Tokens,
    combine,
    get_first_character,
    hash_lines,
    is_ellipsis,
    touches_next,
)

STOP_WORDS = "the be to of and that have with"
ABBREVIATIONS = "mr mrs ms dr st jr inc co corp ltd sen rep gov gen prof mt vs jan feb aug sept oct nov dec"
_SHORT_LINE = 30


def _to_code_points(characters: str) -> tuple[int, ...]:
    return tuple(map(ord, characters))


_SENTENCE_ENDS = _to_code_points(".!?。！？؟।॥።։")
_CLOSING_QUOTES = _to_code_points("\"'”’»«“」』)")
_BULLETS = _to_code_points("-•")
_APOSTROPHES = _to_code_points("'’")
_CODE_SYMBOLS = _to_code_points("{}[]()=<>;_\\$^+*")
_HASH, _DOT, _ELLIPSIS, _HYPHEN, _SLASH, _AT, _OPEN, _CLOSE, _NEWLINE = _to_code_points("#.…-/@[]\n")
_LOWER_A, _LOWER_Z = _to_code_points("az")

Values = NDArray[np.float64]
Offsets = NDArray[np.int64]
Hashes = NDArray[np.uint64]


@njit(cache=True)
def measure_published_signals(tokens: Tokens, stop_words: Hashes, abbreviations: Hashes, phrases: Hashes) -> Values:
    """Return the values of `WORD_SIGNALS`, `LINE_SIGNALS`, `GRAM_SIGNALS` and `C4_SIGNALS`."""
    # Where each token ends in the text once every run of white space is one character.
    ends = np.zeros(len(tokens.hash) + 1, np.int64)
    for index in range(len(tokens.hash)):
        ends[index + 1] = ends[index] + tokens.end[index] - tokens.start[index] + (not touches_next(tokens, index))
    lines = hash_lines(tokens.hash, tokens.line)
    bounds = np.searchsorted(tokens.line, np.arange(len(lines) + 1))
    lengths = ends[bounds[1:]] - ends[bounds[:-1]]
    return np.concatenate(
        (
            _measure_words(tokens, stop_words),
            np.array([_measure_letter_token_share(tokens, abbreviations)]),
            _measure_lines(tokens, bounds, lengths),
            measure_repeated_shares(lines, lengths),
            _measure_paragraphs(tokens, bounds, lines, lengths),
            measure_repeated_grams(tokens, ends),
            _measure_c4_lines(tokens, bounds, lines, lengths, c4.classify_lines(tokens, phrases), abbreviations),
        )
    )


@njit_without_allocation
def _closes_abbreviation(tokens: Tokens, index: int, abbreviations: Hashes) -> bool:
    """Return whether the token at `index` is the dot of `Mr.`, `J.` or `U.S.`."""
    if (
        not index
        or get_first_character(tokens, index) != _DOT
        or tokens.kind[index - 1] != LETTER
        or not touches_next(tokens, index - 1)
    ):
        return False
    start, end = tokens.start[index - 1], tokens.end[index - 1]
    return bool(end - start == 1 or tokens.characters[end - 2] == _DOT or tokens.hash[index - 1] in abbreviations)


@njit(cache=True)
def _measure_words(tokens: Tokens, stop_words: Hashes) -> Values:
    words = length = with_letter = unspaced = hashes = ellipses = code_symbols = 0
    stop_seen = np.zeros(len(stop_words), np.bool_)
    for index, kind in enumerate(tokens.kind):
        if kind == SYMBOL:
            hashes += get_first_character(tokens, index) == _HASH
            code_symbols += get_first_character(tokens, index) in _CODE_SYMBOLS
            ellipses += is_ellipsis(tokens, index)
            continue
        words += 1
        length += tokens.end[index] - tokens.start[index]
        with_letter += kind >= LETTER
        unspaced += kind == UNSPACED
        for stop_word_index in range(len(stop_words)):
            stop_seen[stop_word_index] |= tokens.hash[index] == stop_words[stop_word_index]
    per_word = np.array([length, with_letter, unspaced, hashes, ellipses, code_symbols]) / max(words, 1)
    return np.concatenate((np.array([words, stop_seen.sum(), len(tokens.kind)], np.float64), per_word))


@njit_without_allocation
def _measure_letter_token_share(tokens: Tokens, abbreviations: Hashes) -> float:
    """Return the share of tokens with a letter, as counted by the English tokenizer that FineWeb's limit was set with.

    There a contraction is two tokens. An address, `--`, `3:30` or an abbreviation with its dot is one.
    """
    letters = others = first = 0
    while first < len(tokens.hash):
        last = first
        is_address = False
        while touches_next(tokens, last):
            is_address |= (
                get_first_character(tokens, last) == _AT
                or get_first_character(tokens, last) == get_first_character(tokens, last + 1) == _SLASH
            )
            last += 1
        inner_first, inner_last = first, last
        while inner_first <= last and tokens.kind[inner_first] == SYMBOL:
            inner_first += 1
        while inner_last > inner_first and tokens.kind[inner_last] == SYMBOL:
            inner_last -= 1
        index = first
        while index <= last:
            if is_address and index == inner_first:
                letters += 1
                index = inner_last
            elif tokens.kind[index] >= LETTER:
                letters += 1
                for code in tokens.characters[max(tokens.start[index], tokens.end[index] - 3) : tokens.end[index]]:
                    letters += code in _APOSTROPHES
            elif inner_first < index < inner_last and tokens.kind[index] == SYMBOL and _joins_numbers(tokens, index):
                others -= 1
            elif not (
                (
                    index > first
                    and get_first_character(tokens, index) == get_first_character(tokens, index - 1) == _HYPHEN
                )
                or _closes_abbreviation(tokens, index, abbreviations)
            ):
                others += 1
            index += 1
        first = last + 1
    return letters / max(letters + others, 1)


@njit_without_allocation
def _joins_numbers(tokens: Tokens, index: int) -> bool:
    return bool(
        SYMBOL < tokens.kind[index + 1] < LETTER
        and tokens.kind[index - 1] > SYMBOL
        and get_first_character(tokens, index) != _HYPHEN
    )


@njit(cache=True)
def _measure_lines(tokens: Tokens, bounds: Offsets, lengths: Offsets) -> Values:
    bullets = ellipses = punctuated = wrapped = 0
    for line in range(len(lengths)):
        first, last = bounds[line], bounds[line + 1] - 1
        bullets += get_first_character(tokens, first) in _BULLETS
        ellipses += is_ellipsis(tokens, last)
        if last > first and get_first_character(tokens, last) in _CLOSING_QUOTES:
            last -= 1
        if get_first_character(tokens, last) in _SENTENCE_ENDS:
            punctuated += 1
        elif line + 1 < len(lengths) and lengths[line] > 1.5 * _SHORT_LINE:
            # A long line that continues in lowercase was wrapped, so its end is not expected to be punctuated.
            wrapped += _LOWER_A <= get_first_character(tokens, bounds[line + 1]) <= _LOWER_Z
    shares: Values = np.array([bullets, ellipses, punctuated, (lengths - 1 <= _SHORT_LINE).sum()]) / len(lengths)
    shares[2] = punctuated / (len(lengths) - wrapped)
    return shares


@njit(cache=True)
def _measure_paragraphs(tokens: Tokens, bounds: Offsets, lines: Hashes, lengths: Offsets) -> Values:
    hashes, sizes = np.zeros(len(lines), np.uint64), np.zeros(len(lines), np.int64)
    paragraph = blank_lines = 0
    for line, first in enumerate(bounds[:-1]):
        gap = tokens.characters[tokens.end[max(first - 1, 0)] : tokens.start[first]]
        breaks = int(np.count_nonzero(gap == _NEWLINE))
        if breaks > 1:
            paragraph += 1
            blank_lines += breaks - 1
        hashes[paragraph] = combine(hashes[paragraph] * np.uint64(31), lines[line])
        sizes[paragraph] += lengths[line]
    repeated = measure_repeated_shares(hashes[: paragraph + 1], sizes[: paragraph + 1])
    return np.append(repeated, blank_lines / (blank_lines + len(lines)))


@njit(cache=True)
def _measure_c4_lines(
    tokens: Tokens, bounds: Offsets, lines: Hashes, lengths: Offsets, line_classes: Offsets, abbreviations: Hashes
) -> Values:
    """Return C4's signals of the page, and FineWeb's signals of the lines that C4 keeps."""
    kept_lines = np.flatnonzero(line_classes != c4.DROPPED)
    sentences = punctuated = token_count = 0
    for line in kept_lines:
        first, last = bounds[line], bounds[line + 1] - 1
        token_count += last - first + 1
        while (
            last - 3 >= first
            and get_first_character(tokens, last) == _CLOSE
            and get_first_character(tokens, last - 2) == _OPEN
        ):
            last -= 3  # A citation mark.
        punctuated += get_first_character(tokens, last) in _SENTENCE_ENDS
        sentences += 1
        ended = False
        for index in range(first, last + 1):
            if tokens.kind[index] != SYMBOL:
                sentences += ended
                ended = False
            elif get_first_character(tokens, index) in _SENTENCE_ENDS and not is_ellipsis(tokens, index):
                ended |= not _closes_abbreviation(tokens, index, abbreviations)
    page_counts = np.array(
        [(line_classes == c4.LOREM_IPSUM).sum(), (line_classes == c4.CURLY_BRACKET).sum(), sentences], np.float64
    )
    if not len(kept_lines):
        return np.append(page_counts, np.zeros(4))
    short = (lengths[kept_lines] - 1 <= _SHORT_LINE).mean()
    repeated = measure_repeated_shares(lines[kept_lines], lengths[kept_lines] - 1)[1]
    return np.append(
        page_counts, np.array([punctuated / len(kept_lines), short, repeated, (len(kept_lines) - 1) / token_count])
    )
