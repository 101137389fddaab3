"""Signs: the symbols that carry meaning, such as operators, brackets and ticks, as against punctuation."""

import unicodedata
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from curation_platform.text.words import SYMBOL, Tokens, combine

_MINUS = ord("-")


@cache
def _sign_codes() -> NDArray[np.uint32]:
    """For each character, 0 unless it is a sign. Every dash is a minus."""
    codes = np.zeros(0x20000, np.uint32)
    for code in range(len(codes)):
        if unicodedata.category(chr(code)) in ("Sm", "Sc", "So"):
            codes[code] = code
    for sign in "*/%^&()[]{}":
        codes[ord(sign)] = ord(sign)
    codes[[ord(dash) for dash in "-‐‑–—−"]] = _MINUS
    codes[[0xFFFD, ord("©"), ord("®"), ord("™")]] = 0
    return codes


def signs_before(tokens: Tokens, words: NDArray[np.intp]) -> NDArray[np.uint64]:
    """For each of the tokens `words`, and then for the text's end, a hash of the signs before it; 0 for none."""
    return _signs_before(tokens, words, _sign_codes())


@njit(cache=True)
def _signs_before(tokens: Tokens, words: NDArray[np.intp], codes: NDArray[np.uint32]) -> NDArray[np.uint64]:
    characters, start, end, kind, line, _ = tokens
    signs, word = np.zeros(len(words) + 1, np.uint64), 0
    for at in range(len(kind)):
        if word < len(words) and words[word] == at:
            word += 1
        elif kind[at] == SYMBOL and characters[start[at]] < len(codes) and codes[characters[start[at]]]:
            code = codes[characters[start[at]]]
            starts_line = at == 0 or line[at] != line[at - 1]
            touches_next = at + 1 < len(kind) and start[at + 1] == end[at]
            is_bullet = starts_line and not touches_next and (code == _MINUS or code == ord("*"))
            is_hyphen = code == _MINUS and at > 0 and end[at - 1] == start[at] and touches_next
            if not (is_bullet or is_hyphen):
                signs[word] = combine(signs[word], np.uint64(code))
    return signs
