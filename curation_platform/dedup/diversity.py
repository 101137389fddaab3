"""How crowded a set of vectors is (Kazdan et al.): the nearest-neighbour ladder, and the effective pool size.

Vectors come in random order, so that any run of rows is a random subsample.
"""

import math
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from curation_platform.dedup.k_eff import KEff
from curation_platform.dedup.vectors import Vectors

_FIRST_RUNG = 16
_QUERIES, _PILOT_QUERIES = 8192, 1024
_NEAREST = 12
# Outside these shares of documents with a duplicate, the estimate rests on a few pairs, or has saturated.
_LOW_Q, _HIGH_Q = 0.2, 0.9
_GROUPS = 8


class Nearest(NamedTuple):
    """For each query, its nearest others within its own subsample. Cosines fall, and NaN fills a short row."""

    rows: NDArray[np.int64]
    others: NDArray[np.int64]
    cosines: Vectors


def nearest_within(vectors: Vectors, size: int, queries: int) -> Nearest:
    """Exact search in disjoint subsamples of `size`, until about `queries` rows have been asked about."""
    parts = []
    for start in range(0, min(len(vectors) - size + 1, queries), size):
        subsample = vectors[start : start + size]
        cosines, found = faiss.knn(subsample[:queries], subsample, _NEAREST + 1, faiss.METRIC_INNER_PRODUCT)
        rows = np.arange(len(found))
        # Among equal vectors a query need not come first, so it is left out by its id.
        order = np.argsort(found == rows[:, None], axis=1, kind="stable")[:, :_NEAREST]
        cosines = np.where(found < 0, np.nan, np.minimum(cosines, 1))
        parts.append((start + rows, *(np.take_along_axis(part, order, 1) for part in (start + found, cosines))))
    return Nearest(*map(np.concatenate, zip(*parts, strict=True)))


class Ladder(NamedTuple):
    sizes: list[int]
    gaps: list[float]  # The mean of one less the cosine to the nearest neighbour.
    predicted: list[float]  # By a power law through the smaller half of the rungs.
    slope: float

    @property
    def departure(self) -> float:
        """Observed over predicted at the top. Under 1, neighbours crowd in faster than the small rungs foretold."""
        return self.gaps[-1] / self.predicted[-1]


def ladder(vectors: Vectors) -> Ladder | None:
    """None where there are too few vectors, or too few distinct ones, to fit a line and test it."""
    sizes = [1 << power for power in range(_FIRST_RUNG.bit_length() - 1, len(vectors).bit_length())]
    gaps = [float(1 - nearest_within(vectors, size, _QUERIES // 2).cosines[:, 0].mean()) for size in sizes]
    fitted = max(3, len(sizes) // 2)
    if len(sizes) <= fitted or min(gaps[:fitted]) < 1e-6:
        return None
    slope, intercept = np.polyfit(np.log(sizes[:fitted]), np.log(gaps[:fitted]), 1)
    return Ladder(sizes, gaps, np.exp(intercept + slope * np.log(sizes)).tolist(), float(slope))


def pool_size(size: int, q: float) -> float:
    """The pool from which `size` draws leave a share `q` of them with a duplicate."""
    return max(1.0, (size - 1) / -math.log1p(-min(q, 1 - 1e-12))) if q > 0 else math.inf


def effective_pool(vectors: Vectors, duplicate_cosine: float, families: NDArray[np.int64] | None = None) -> KEff:
    """K_eff of two or more draws. Rows are duplicates if they reach the cosine, or are known to be of one family."""
    families = np.arange(len(vectors)) if families is None else families
    size = len(vectors)
    while size > 2 and _collisions(vectors, families, duplicate_cosine, size, _PILOT_QUERIES)[0] > _HIGH_Q - 0.15:
        size = max(2, size // 2)
    q, margin = _collisions(vectors, families, duplicate_cosine, size, _QUERIES)
    low, high = pool_size(size, q + margin), pool_size(size, q - margin)
    if q <= _LOW_Q or q <= margin:
        return KEff(None, low, None)
    return KEff(None, None, high) if q >= _HIGH_Q else KEff(pool_size(size, q), low, high)


def _collisions(
    vectors: Vectors, families: NDArray[np.int64], duplicate_cosine: float, size: int, queries: int
) -> tuple[float, float]:
    """q = (M̄ − m₀) / (m₊ − m₀) in subsamples of `size`, and half its 95% interval."""
    rows, others, cosines = nearest_within(vectors, size, queries)
    is_duplicate = (cosines >= duplicate_cosine) | (families[others] == families[rows, None]) & ~np.isnan(cosines)
    collides, nearest = is_duplicate.any(axis=1), cosines[:, 0]
    # The duplicate-free reference at the same size: each query's own subsample, without its duplicates.
    reference = np.fmax.reduce(np.where(is_duplicate, np.nan, cosines), axis=1)
    unseen = 6 / len(rows)  # Three pairs: what a sample that shows none can still hide.
    if not collides.any() or np.isnan(reference).all():
        return float(collides.mean()), unseen
    reference = np.where(np.isnan(reference), np.nanmean(reference), reference)
    shares = (nearest - reference) / max(nearest[collides].mean() - reference.mean(), 1e-6)
    # Duplicates collide together, so the spread is taken between subsamples or, if they are few, between families.
    groups = rows // size
    if groups[-1] + 1 < _GROUPS:
        groups = np.minimum(rows, np.where(is_duplicate, others, len(vectors)).min(axis=1))
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], shares - shares.mean())
    error = np.sqrt((totals**2).sum() * len(totals) / max(len(totals) - 1, 1)) / len(rows)
    return float(shares.mean()), max(float(stats.t.ppf(0.975, max(len(totals) - 1, 1)) * error), unseen)


def draws_worth_making(pool: float, drawn: int, seen_before: float) -> float:
    """How many more documents can be drawn from the pool before half of them repeat one that is already held."""
    fresh = (1 - seen_before) * math.exp(-drawn / pool)
    return pool * math.log(2 * fresh) if fresh > 0.5 else 0.0
