"""What embeddings barely see: whether a text has a figure, a sign, a name or a passage that another lacks."""

from typing import Literal, NamedTuple

import numpy as np

from curation_platform.dedup.near_copies import DOCUMENT_WORDS, EDIT_WORDS
from curation_platform.dedup.overlap import Hashes, HashSet, Shingles, find, hash_set, overlap, shingles, tokens_of
from curation_platform.text.words import LETTER, SYMBOL, UNSPACED, find_name_hashes, starts_with_digit

_NO_TEMPLATE = np.empty(0, np.uint64)
# A rewrite is held to a lower cosine, so it has to be long and to use little but the other's words.
_REWRITE_WORDS = 250
_REWRITE_SHARED_WORDS = 0.8


class Wording(NamedTuple):
    shingles: Shingles
    figures: list[int]
    names: Hashes
    words: HashSet
    length: int  # In words, with two characters to a word in scripts without spaces.
    spaced_length: int


def wording(text: str) -> Wording:
    tokens = tokens_of(text)
    words = np.flatnonzero(tokens.kind != SYMBOL)
    figures = tokens.hash[words[starts_with_digit(tokens, words)]].tolist()
    spaced, unspaced = (int(np.count_nonzero(tokens.kind == kind)) for kind in (LETTER, UNSPACED))
    return Wording(
        shingles(tokens),
        figures,
        find_name_hashes(tokens),
        hash_set(tokens.hash[words]),
        spaced + unspaced // 2,
        spaced,
    )


def relation(one: Wording, other: Wording) -> Literal["adds", "may_rewrite", "may_repeat"]:
    """What `one` is to `other`, as far as the words tell."""
    if one.length < DOCUMENT_WORDS:
        return "adds"  # "London to Paris" and "Paris to London" have a cosine of 0.997.
    figures = iter(other.figures)
    if not all(figure in figures for figure in one.figures):  # In their order too, for the sake of tables.
        return "adds"
    if (find(other.words, one.names) < 0).any():
        return "adds"
    found = overlap(one.shingles, other.shingles, _NO_TEMPLATE)
    if 2 * found.shared >= one.shingles.distinct:
        # Where most is verbatim, the shared text would drown a short body or a sign in any window.
        return "adds" if found.passage > EDIT_WORDS or found.changes_a_sign else "may_repeat"
    if one.spaced_length < _REWRITE_WORDS:
        return "may_repeat"
    known = (find(other.words, np.unique(one.words.values)) >= 0).mean()
    return "may_rewrite" if known >= _REWRITE_SHARED_WORDS else "may_repeat"
