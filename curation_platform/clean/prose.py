"""Signals that distinguish running text from menus and listings, in any language.

They read the sequence of tokens and never the line breaks, so joining, wrapping or spacing lines does not change them.
"""

from functools import cache

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from curation_platform.clean.repetition import find_repeated_words
from curation_platform.text.jit import njit_without_allocation
from curation_platform.text.words import (
    DIGIT,
    LETTER,
    SYMBOL,
    UNSPACED,
    Tokens,
    get_character_tables,
    get_first_character,
    is_ellipsis,
    touches_next,
)

# Flags of a character.
_UPPERCASE, _LOWERCASE, _PARTICLE, _OPERATOR = (1 << bit for bit in range(4))
_ENDS_CLAUSE, _ENDS_SENTENCE, _COLON, _THAI = (1 << bit for bit in range(4, 8))
_FLAG_PATTERNS = {
    _UPPERCASE: r"\p{Uppercase}",
    _LOWERCASE: r"\p{Lowercase}",
    # A short word that starts with one of these is mostly an article, a pronoun or a preposition. Korean attaches its
    # particles to the end of a word.
    _PARTICLE: r"[\p{Lowercase}\p{Hiragana}\p{Arabic}\p{Hebrew}\p{Devanagari}\p{Gurmukhi}은는을를의에다요고]",
    _OPERATOR: r"[=^{}\\<+]",
    _ENDS_CLAUSE: r"[\p{Terminal_Punctuation}…՝]",
    _ENDS_SENTENCE: r"[[\p{Terminal_Punctuation}…]--[,、､،፣]]",  # Chinese often has only "，".
    _COLON: r"[:：፡]",
    _THAI: r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]",
}
_TABLE_SIZE, _HANGUL_START = 0x20000, 0xAC00
_OPEN_PARENTHESIS, _ZERO_WIDTH_SPACE = map(ord, "(\u200b")

_MIN_CLAUSE_WORDS, _MIN_UNSPACED_CLAUSE_WORDS, _MAX_CLAUSE_WORDS = 3, 5, 30
_MAX_SENTENCE_COMMAS = 12
_MIN_THAI_CLAUSE_WORDS = 15
_MAX_PARTICLE_LENGTH, _MIN_PARTICLE_COUNT, _MIN_PARTICLE_SHARE = 3, 3, 0.2
_PASSAGE_PENALTY = 2
_MIN_TEASER_WORDS, _MAX_TEASER_WORDS, _MIN_TEASER_COUNT = 12, 120, 3

Mask = NDArray[np.bool_]
Flags = NDArray[np.uint8]


@cache
def get_character_flags() -> Flags:
    """Return the flags of each code point. The last entry is 0, and stands for all higher code points."""
    codes = np.flatnonzero(np.isin(get_character_tables().classes[:_TABLE_SIZE], (SYMBOL, LETTER, UNSPACED)))
    codes = codes[(codes < 0xD800) | (codes > 0xDFFF)]
    characters = pl.Series(list(map(chr, codes.tolist())))
    flags = np.zeros(_TABLE_SIZE + 1, np.uint8)
    for flag, pattern in _FLAG_PATTERNS.items():
        flags[codes[characters.str.contains(pattern).to_numpy()]] |= flag
    return flags


@njit(cache=True)
def measure_prose(tokens: Tokens, character_flags: Flags) -> tuple[float, float, float, float, int]:
    """Return the values of `PROSE_SIGNALS`."""
    flags = np.empty(len(tokens.kind), np.uint8)
    for index in range(len(flags)):
        flags[index] = character_flags[min(get_first_character(tokens, index), _TABLE_SIZE)]
    is_repeated, is_prose = find_repeated_words(tokens), _find_prose_words(tokens, flags, character_flags)
    _mark_thai_clauses(tokens, flags, is_prose)
    prose_count = repeated_count = word_count = passage_length = max_passage_length = 0
    for index in range(len(flags)):
        is_word, is_new_prose = tokens.kind[index] != SYMBOL, is_prose[index] & ~is_repeated[index]
        word_count += is_word
        prose_count += is_new_prose
        repeated_count += is_word & is_repeated[index]
        # Kadane's algorithm, in half words: a character of an unspaced script carries about half a word.
        weight = is_word * (1 if tokens.kind[index] == UNSPACED else 2)
        passage_length = max(0, passage_length + (weight if is_new_prose else -_PASSAGE_PENALTY * weight))
        max_passage_length = max(max_passage_length, passage_length)
    word_count = max(word_count, 1)
    return (
        prose_count / word_count,
        repeated_count / word_count,
        _count_teaser_words(tokens, flags) / word_count,
        _count_operators(tokens, flags) / word_count,
        max_passage_length // 2,
    )


@njit(cache=True)
def _find_prose_words(tokens: Tokens, flags: Flags, character_flags: Flags) -> Mask:
    """Mark the words of clauses, except for numbers and runs of capitalized words, which fill menus and listings.

    The text is read backward, in blocks that end at a punctuation mark or after `_MAX_CLAUSE_WORDS` words. A block is a
    clause if punctuation ends it and its sentence ends within `_MAX_SENTENCE_COMMAS` commas, or if it has many
    particles, as lyrics and transcripts do.
    """
    is_prose = np.zeros(len(flags), np.bool_)
    block_end, comma_count = len(flags), _MAX_SENTENCE_COMMAS
    word_count = common_word_count = particle_count = 0
    is_punctuated = is_pretokenized = False
    for index in range(len(flags) - 1, -2, -1):
        is_punctuation = index >= 0 and _ends_clause(tokens, flags, index)
        # Chinese and Japanese prose has no spaces, so a space separates items, unless a tokenizer inserted it.
        ends_item = index >= 0 and word_count > 0 and not is_pretokenized and _precedes_cjk_space(tokens, flags, index)
        if index < 0 or is_punctuation or ends_item or word_count == _MAX_CLAUSE_WORDS:
            is_unspaced = word_count > 0 and tokens.kind[index + 1] == UNSPACED
            is_long = common_word_count >= (_MIN_UNSPACED_CLAUSE_WORDS if is_unspaced else _MIN_CLAUSE_WORDS)
            has_particles = particle_count >= max(_MIN_PARTICLE_COUNT, _MIN_PARTICLE_SHARE * word_count)
            if not (has_particles or (is_punctuated and is_long)):
                for rejected_index in range(index + 1, block_end):
                    is_prose[rejected_index] = False
            if index < 0:
                break
            comma_count = 0 if is_punctuation and flags[index] & _ENDS_SENTENCE else comma_count + is_punctuation
            block_end, word_count, common_word_count, particle_count = index + 1, 0, 0, 0
            is_punctuated = is_punctuation and comma_count < _MAX_SENTENCE_COMMAS
            is_pretokenized = is_punctuation and index > 0 and not touches_next(tokens, index - 1)
        word_count += tokens.kind[index] != SYMBOL
        if tokens.kind[index] < LETTER:
            continue
        length = tokens.end[index] - tokens.start[index]
        second_character = min(tokens.characters[tokens.start[index] + (length > 1)], _TABLE_SIZE)
        if flags[index] & _UPPERCASE and character_flags[second_character] & _LOWERCASE:
            # After a lowercase word, it is a name in a sentence or a German noun.
            is_prose[index] = index > 0 and flags[index - 1] & _LOWERCASE != 0
        else:
            is_prose[index] = True
            common_word_count += 1
            last_character = min(tokens.characters[tokens.end[index] - 1], _TABLE_SIZE)
            if last_character >= _HANGUL_START:
                particle_count += character_flags[last_character] & _PARTICLE != 0
            else:
                particle_count += (length <= _MAX_PARTICLE_LENGTH) & (flags[index] & _PARTICLE != 0)
    return is_prose


@njit_without_allocation
def _ends_clause(tokens: Tokens, flags: Flags, index: int) -> bool:
    if not flags[index] & _ENDS_CLAUSE:
        return False
    if flags[index] & _COLON:
        # One colon ends a label. Two are the usual way to type the Ethiopic full stop.
        return bool(index > 0 and flags[index - 1] & _COLON != 0)
    is_in_number = touches_next(tokens, index) and tokens.kind[index + 1] == DIGIT
    return not (is_in_number and get_first_character(tokens, index) < 0x80)


@njit_without_allocation
def _precedes_cjk_space(tokens: Tokens, flags: Flags, index: int) -> bool:
    return bool(
        tokens.kind[index] == UNSPACED
        and not flags[index] & _THAI
        and not touches_next(tokens, index)
        and tokens.kind[index + 1] == UNSPACED
    )


@njit_without_allocation
def _mark_thai_clauses(tokens: Tokens, flags: Flags, is_prose: Mask) -> None:
    """Thai and related scripts end a clause with a space, so a long run of characters without one is a clause."""
    run_length = 0
    for index in range(len(flags)):
        if not flags[index] & _THAI:
            run_length = 0
            continue
        run_length += 1
        if run_length >= _MIN_THAI_CLAUSE_WORDS:
            first_index = index + 1 - run_length if run_length == _MIN_THAI_CLAUSE_WORDS else index
            for clause_index in range(first_index, index + 1):
                is_prose[clause_index] = tokens.kind[clause_index] != SYMBOL
        if index + 1 < len(flags) and not touches_next(tokens, index):
            run_length *= tokens.characters[tokens.end[index]] == _ZERO_WIDTH_SPACE


@njit_without_allocation
def _count_teaser_words(tokens: Tokens, flags: Flags) -> int:
    """Count the words in teasers: passages of a few sentences that are truncated with an ellipsis."""
    teaser_count = teaser_words = passage_words = 0
    for index in range(len(flags)):
        passage_words += tokens.kind[index] != SYMBOL
        if flags[index] & _ENDS_CLAUSE and is_ellipsis(tokens, index):
            sentence_continues = index + 1 < len(flags) and flags[index + 1] & _LOWERCASE != 0
            if not sentence_continues and _MIN_TEASER_WORDS <= passage_words <= _MAX_TEASER_WORDS:
                teaser_count += 1
                teaser_words += passage_words
            passage_words = 0
    return teaser_words if teaser_count >= _MIN_TEASER_COUNT else 0


@njit_without_allocation
def _count_operators(tokens: Tokens, flags: Flags) -> int:
    """Count function calls and the operators of code and mathematics. A row of `=` or `+` is only decoration."""
    operator_count = 0
    for index in range(1, len(flags) - 1):
        if flags[index] & _OPERATOR:
            operator_count += tokens.hash[index] != tokens.hash[index - 1]
        elif get_first_character(tokens, index) == _OPEN_PARENTHESIS:
            follows_name = tokens.kind[index - 1] == LETTER and touches_next(tokens, index - 1)
            operator_count += follows_name and tokens.kind[index + 1] != DIGIT
    return operator_count
