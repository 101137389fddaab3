"""Linear scores on hashed 1- and 2-grams: DSIR, a quality classifier, and a regressor for a costly score."""

from collections.abc import Iterable, Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

from curation_platform.text.words import combine, segment

Weights = NDArray[np.float64]

DSIR_BUCKETS = 10_000
BUCKETS = 1 << 18
PIECE_CHARACTERS = 600
# A text's shares of its n-grams are small numbers. This brings a piece's vector near unit length.
_SCALE = 12.0


def buckets_of(text: str, buckets: int) -> NDArray[np.int32]:
    return _buckets(segment(text).hash, buckets)


@njit(cache=True)
def _buckets(hashes: NDArray[np.uint64], buckets: int) -> NDArray[np.int32]:
    found = np.empty(max(0, 2 * len(hashes) - 1), np.int32)
    for at in range(len(found)):
        value = combine(np.uint64(1), hashes[at // 2])
        value = combine(value, hashes[at // 2 + 1]) if at % 2 else value
        found[at] = (value >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)
    return found


def weigh(texts: Iterable[str], weights: Weights) -> tuple[Weights, Weights]:
    """Each text's summed weights, and its number of n-grams. `weights` is (buckets, scores)."""
    grams = (buckets_of(text, len(weights)) for text in texts)
    rows = [(*_summed(weights, found), len(found)) for found in grams]
    sums = np.array(rows, np.float64).reshape(-1, weights.shape[1] + 1)
    return sums[:, :-1], sums[:, -1:]


@njit(cache=True)
def _summed(weights: Weights, buckets: NDArray[np.int32]) -> Weights:
    sums = np.zeros(weights.shape[1])
    for bucket in buckets:
        for column in range(len(sums)):
            sums[column] += weights[bucket, column]
    return sums


def count(texts: Iterable[str], buckets: int = DSIR_BUCKETS) -> Weights:
    counts = np.zeros(buckets)
    for text in texts:
        np.add.at(counts, buckets_of(text, buckets), 1.0)
    return counts


def dsir_weights(target: Weights, pool: Weights, smoothing: float = DSIR_BUCKETS) -> Weights:
    """ln p − ln q from counts (Xie et al.). The target gains `smoothing` n-grams of the pool, so that p is never 0."""
    q = pool / max(pool.sum(), 1)
    p = (target + smoothing * q) / (target.sum() + smoothing)
    weights: Weights = np.log(p + 1e-8) - np.log(q + 1e-8)
    return weights


def _shares(texts: Iterable[str]) -> csr_array:
    found = [buckets_of(text, BUCKETS) for text in texts]
    sizes = np.array([len(one) for one in found])
    ends = np.cumsum([0, *sizes], dtype=np.int32)
    matrix = csr_array(
        (np.repeat(_SCALE / np.maximum(sizes, 1), sizes), np.concatenate(found), ends), (len(found), BUCKETS)
    )
    matrix.sum_duplicates()
    return matrix


def pieces(texts: Iterable[str], most: int, seed: int) -> list[str]:
    """Equal cuts of the texts end to end, so that a classifier cannot tell two sets apart by their lengths."""
    joined = " ".join(texts)
    starts = np.random.default_rng(seed).permutation(max(1, len(joined) // PIECE_CHARACTERS))[:most] * PIECE_CHARACTERS
    return [joined[start : start + PIECE_CHARACTERS] for start in starts]


def fit_classifier(curated: Sequence[str], pool: Sequence[str]) -> Weights:
    """Weights whose mean over a text's n-grams is its log-odds of being curated."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=0.1, class_weight="balanced", solver="newton-cg")
    model.fit(_shares([*curated, *pool]), np.repeat([1, 0], [len(curated), len(pool)]))
    weights: Weights = _SCALE * model.coef_[0] + model.intercept_[0]
    return weights


def fit_regressor(texts: Iterable[str], values: Weights) -> Weights:
    """Weights whose mean over a text's n-grams predicts each column of `values`."""
    from sklearn.linear_model import Ridge

    clipped = values.clip(*np.quantile(values, [0.01, 0.99], axis=0))
    model = Ridge(alpha=0.1, solver="sparse_cg").fit(_shares(texts), clipped)
    weights: Weights = _SCALE * model.coef_.reshape(-1, BUCKETS).T + model.intercept_
    return weights
