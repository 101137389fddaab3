"""PyTorch samplers for the trainer options. Each yields a data set's indices, as `DataLoader(sampler=…)` expects."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import faiss
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch.utils.data import Sampler

from curation_platform.dedup.vectors import cut

_BLOCK = 256


def _as_array(losses: ArrayLike | torch.Tensor) -> NDArray[np.float64]:
    return torch.as_tensor(losses).detach().cpu().double().numpy()


class CurriculumSampler(Sampler[int]):
    """Each epoch, the half of the items that had the higher loss in the last is `boost` times as likely.

    Tell it each batch's losses with `record`. The first epoch is a plain shuffle.
    """

    def __init__(self, size: int, boost: float = 1.75, seed: int = 0) -> None:
        self._boost, self._random = boost, np.random.default_rng(seed)
        self._excess = np.full(size, np.nan)

    def __len__(self) -> int:
        return len(self._excess)

    def record(self, indices: ArrayLike, losses: ArrayLike | torch.Tensor) -> None:
        values = _as_array(losses)
        # Against their own batch, or whatever came early in the epoch would look hard.
        self._excess[np.asarray(indices)] = values - values.mean() if len(values) > 1 else values

    def __iter__(self) -> Iterator[int]:
        order = self._random.permutation(len(self))
        if np.isnan(self._excess).all():
            return map(int, order)
        ends = np.where(self._excess > np.nanmedian(self._excess), self._boost, 1.0)[order].cumsum()
        # Evenly spaced draws: independent ones would repeat and miss far more items than the odds ask for.
        draws = (self._random.random() + np.arange(len(self))) * ends[-1] / len(self)
        return map(int, self._random.permutation(order[np.searchsorted(ends, draws)]))


class SelfChoiceSampler(Sampler[int]):
    """`draws` items with no repeat: a shuffle, until the model chooses the last `share` from those that are left.

    `losses(indices)` is called once, at that point, on up to `candidates` times as many as are chosen. The highest
    are taken, but for the top 5%, which are mostly noise.
    """

    def __init__(
        self,
        size: int,
        draws: int,
        losses: Callable[[Sequence[int]], ArrayLike | torch.Tensor],
        share: float = 0.1,
        candidates: int = 4,
        seed: int = 0,
    ) -> None:
        if draws > size:
            raise ValueError(f"{draws} draws with no repeat need as many items, and there are {size}")
        self._size, self._draws, self._losses, self._random = size, draws, losses, np.random.default_rng(seed)
        self._chosen, self._candidates = round(share * draws), candidates

    def __len__(self) -> int:
        return self._draws

    def __iter__(self) -> Iterator[int]:
        shuffled, left = np.split(self._random.permutation(self._size), [self._draws - self._chosen])
        yield from shuffled.tolist()
        if self._chosen:
            left = left[: self._candidates * self._chosen]
            values = _as_array(self._losses(left.tolist()))
            noise = min(len(left) // 20, len(left) - self._chosen)
            yield from self._random.permutation(
                left[np.argsort(-values, kind="stable")[noise:][: self._chosen]]
            ).tolist()


class RaritySampler(Sampler[int]):
    """Goes through the items in a random order, and takes each with chance 1/(1 + its close neighbours).

    Neighbours are sought among the items met so far, so the first of m copies is always taken. Once all have been
    met, each has chance 1/m, and they weigh 1 together. It goes round again until it has made `draws` draws.
    """

    def __init__(self, vectors: ArrayLike, draws: int, cosine: float = 0.92, seed: int = 0) -> None:
        matrix = np.asarray(vectors, np.float32)
        if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
            raise ValueError("vectors must be a matrix of finite numbers, with a row for each item")
        self._vectors, self._draws, self._cosine = cut(matrix, matrix.shape[1]), draws, cosine
        self._index, self._arrivals = faiss.IndexFlatIP(matrix.shape[1]), np.full(len(matrix), -1)
        self._random = np.random.default_rng(seed)
        self.passed_over = 0

    def __len__(self) -> int:
        return self._draws

    def __iter__(self) -> Iterator[int]:
        return islice(self._rounds(), self._draws)

    def _rounds(self) -> Iterator[int]:
        while True:
            order = self._random.permutation(len(self._vectors))
            for items in np.split(order, range(_BLOCK, len(order), _BLOCK)):
                for item, odds in zip(
                    items.tolist(), self._random.random(len(items)) * self._copies(items), strict=True
                ):
                    if odds < 1:
                        yield item
                    else:
                        self.passed_over += 1

    def _copies(self, items: NDArray[np.int64]) -> NDArray[np.int64]:
        """Of each item, with itself, among those that had been met at its turn. A block is searched at once."""
        is_new = self._arrivals[items] < 0
        met = self._index.ntotal + is_new.cumsum()
        self._arrivals[items[is_new]] = met[is_new] - 1
        self._index.add(self._vectors[items[is_new]])
        bounds, _, found = self._index.range_search(self._vectors[items], self._cosine)
        askers = np.repeat(np.arange(len(items)), np.diff(bounds).astype(np.int64))
        return np.bincount(askers[found < met[askers]], minlength=len(items)).clip(1)
