"""Whether a MinHash candidate really is a near copy: by its true Jaccard similarity, and by what it alone says."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from curation_platform.dedup.minhash import GRAM
from curation_platform.dedup.overlap import Hashes, Shingles, overlap, shingles, tokens_of

# Cleaning takes this many words for a document. In a shorter text any word can be the point.
DOCUMENT_WORDS = 50
EDIT_WORDS = 8  # No more words in a row than this are an edit, and not a body of text.
_EDIT_GRAMS = 3 * GRAM  # Three changed words.
_BODY_WORDS = 20  # Enough for a body, where what is shared may be a template.
_CROWD = 5  # What this many candidates share may be a template on any number of hosts.
# A timestamp and a counter. More changed figures than that are other data.
_STAMP_FIGURES, _STAMP_PLACES, _WORDS_A_STAMP = 8, 2, 40
# Pages of one template can fill a bucket and all survive. These two caps keep that linear.
_BUCKET_SURVIVORS = 32
_COMPARISONS = 16


class _Kept(NamedTuple):
    doc_id: str
    site: str
    page: str
    shingles: Shingles


def similarity(one: Shingles, other: Shingles, template: Hashes, body_words: int = DOCUMENT_WORDS) -> float:
    """Jaccard similarity, with no credit for sharing the `template` lines (sorted hashes) of `one`'s host.

    It is 0 if `one` has signs or figures of its own, or `body_words` in a row.
    """
    found, words = overlap(one, other, template), len(one.lines)
    has_body = found.passage >= (body_words if words >= DOCUMENT_WORDS else 1)
    has_data = found.figures > _STAMP_FIGURES or found.figure_places > min(_STAMP_PLACES, words // _WORDS_A_STAMP)
    if has_body or has_data or found.has_figure_in_prose or found.changes_a_sign:
        return 0.0
    # A line is also frequent when the page itself has many near copies, and those are compared whole.
    is_edit = max(one.distinct, other.distinct) - found.shared <= _EDIT_GRAMS and found.passage <= EDIT_WORDS
    discounted = 0 if is_edit else found.shared_template
    return (found.shared - discounted) / max(one.distinct + other.distinct - found.shared - discounted, 1)


def near_copies(component: Iterable[dict[str, Any]], jaccard: float) -> Iterator[tuple[str, str, float]]:
    """In order of rank, remove each document that is close to one that was kept. Chains do not spread."""
    kept_in_bucket: dict[int, deque[_Kept]] = defaultdict(lambda: deque(maxlen=_BUCKET_SURVIVORS))
    for row in component:
        own = _Kept(row["doc_id"], row["site"], row["page"], shingles(tokens_of(row["text"])))
        template = np.array(row["template"] or [], np.uint64)
        neighbours = [kept for bucket in row["buckets"] for kept in kept_in_bucket[bucket]] if row["age"] == 0 else []
        by_id = {kept.doc_id: kept for kept in neighbours}
        for doc_id, _ in Counter(kept.doc_id for kept in neighbours).most_common(_COMPARISONS):
            other = by_id[doc_id]
            may_be_template = own.page != other.page and (own.site == other.site or row["crowd"] >= _CROWD)
            value = similarity(
                own.shingles, other.shingles, template, _BODY_WORDS if may_be_template else DOCUMENT_WORDS
            )
            if value >= jaccard:
                yield own.doc_id, doc_id, value
                break
        else:
            for bucket in row["buckets"]:
                kept_in_bucket[bucket].append(own)
