"""Signals of words that no writer would choose: random letters, and one keyword in every phrase."""

import numpy as np
from numba import njit

from curation_platform.text.words import LETTER, Tokens, touches_next

_IS_CONSONANT = np.array([c.isalpha() and c.lower() not in "aeiouwy" for c in map(chr, range(129))])
_MIN_KEYWORD_LENGTH = 4
# Words that share a counter add about 1/_COUNTER_COUNT to `top_word_share`.
_COUNTER_COUNT = 2048


@njit(cache=True)
def measure_vocabulary(tokens: Tokens) -> tuple[float, float]:
    """Return the values of `VOCABULARY_SIGNALS`."""
    counters = np.zeros(_COUNTER_COUNT, np.int32)
    word_count = letter_count = consonant_count = top_count = 0
    for index in range(len(tokens.kind)):
        is_word, length = tokens.kind[index] >= LETTER, tokens.end[index] - tokens.start[index]
        # The parts of an address or of a qualified name are not keywords.
        is_separate = not (touches_next(tokens, index) or (index > 0 and touches_next(tokens, index - 1)))
        counter = tokens.hash[index] % np.uint64(_COUNTER_COUNT)
        counters[counter] += is_word & (length >= _MIN_KEYWORD_LENGTH) & is_separate
        top_count = max(top_count, counters[counter])
        word_count += is_word
        letter_count += is_word * length
    for offset in range(len(tokens.characters)):
        consonant_count += _IS_CONSONANT[min(tokens.characters[offset], 128)]
    return consonant_count / max(letter_count, 1), top_count / max(word_count, 1)
