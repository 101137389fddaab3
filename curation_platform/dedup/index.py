"""An immutable FAISS index of unit vectors: exact while small, and approximate with a measured recall past that."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from curation_platform.dedup.settings import NEAREST
from curation_platform.dedup.vectors import Vectors, cut

EXACT_LIMIT = 20_000
_TRAINING_POINTS_A_LIST = 40
_PROBES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_QUERIES = 1000
_MIN_CLOSE_PAIRS = 30

Batches = Callable[[], Iterable[Vectors]]


class Built(NamedTuple):
    data: bytes
    recall: float | None  # None for an exact index.


def build_index(batches: Batches, count: int, width: int, close: float, recall: float) -> Built:
    """The search is widened until it finds `recall` of the nearest neighbours that reach the cosine `close`."""
    if count <= EXACT_LIMIT:
        index: Any = faiss.IndexFlatIP(width)
        for batch in batches():
            index.add(batch)
        return Built(faiss.serialize_index(index).tobytes(), None)
    # 4-bit codes shortlist the lists' vectors, and 8-bit ones give the cosine to about 0.001.
    lists, step = int(2 * count**0.5), next(step for step in (4, 2, 1) if width % step == 0 and width >= 32 * step - 32)
    index = faiss.index_factory(width, f"IVF{lists},PQ{width // step}x4fs,Refine(SQ8)", faiss.METRIC_INNER_PRODUCT)
    refining: Any = faiss.downcast_index(index.refine_index)
    refining.sq.rangestat_arg = 0.2  # Room for values that the sample lacks.
    inverted = faiss.extract_index_ivf(index)
    inverted.cp.niter, inverted.cp.min_points_per_centroid = 6, 1
    random = np.random.default_rng(0)
    rows = np.sort(random.choice(count, min(count, _TRAINING_POINTS_A_LIST * lists), replace=False))
    sample = np.concatenate([batch[rows[(rows >= at) & (rows < at + len(batch))] - at] for at, batch in _at(batches)])
    # With a little noise, since codes cannot be trained on vectors that are all the same.
    index.train(sample + np.float32(0.1 / width**0.5) * random.standard_normal(sample.shape, np.float32))
    picked = random.permutation(len(rows))[: 2 * _QUERIES]
    own, others = np.array_split(picked, 2)
    heap = faiss.ResultHeap(len(own), 2, keep_max=True)
    for at, batch in _at(batches):
        index.add(batch)
        cosines, found = faiss.knn(sample[own], batch, 2, faiss.METRIC_INNER_PRODUCT)
        heap.add_result(cosines, found + at)
    heap.finalize()
    is_close = heap.D[:, 1] >= close
    # Planted neighbours give a measurement even where the corpus has no close pair.
    planted = (1 + close) / 2
    trials = [(_turned(sample[own], sample[others], planted), rows[own], np.full(len(own), planted), 0)]
    if is_close.sum() >= _MIN_CLOSE_PAIRS:
        trials.append((sample[own][is_close], heap.I[is_close, 1], heap.D[is_close, 1], 1))
    for probes in _PROBES:
        inverted.nprobe, index.k_factor = probes, max(2, probes / 24)
        measured = min(_recall(index, *trial) for trial in trials)
        if measured >= recall:
            break
    return Built(faiss.serialize_index(index).tobytes(), measured)


def _recall(index: Any, queries: Vectors, nearest: NDArray[np.int64], exact: NDArray[np.floating], place: int) -> float:
    """`place` is where the nearest should come: second, for a query that is itself indexed. One as near will do."""
    cosines, found = index.search(queries, NEAREST + 1)
    return float(np.mean((found == nearest[:, None]).any(axis=1) | (cosines[:, place] >= exact - 0.001)))


def _at(batches: Batches) -> Iterable[tuple[int, Vectors]]:
    at = 0
    for batch in batches():
        if len(batch):
            yield at, batch
        at += len(batch)


def _turned(vectors: Vectors, towards: Vectors, cosine: float) -> Vectors:
    """Each vector turned towards another until it is at `cosine` from where it was."""
    across = cut(np.subtract(towards, (towards * vectors).sum(axis=1, keepdims=True) * vectors), vectors.shape[1])
    return cut((cosine * vectors + (1 - cosine**2) ** 0.5 * across).astype(np.float32), vectors.shape[1])


def search_index(data: memoryview | bytes, queries: Vectors) -> tuple[Vectors, NDArray[np.int64]]:
    """Cosines and positions of the nearest, with one to spare for a query that is itself indexed. -1 is none."""
    buffer = np.frombuffer(data, np.uint8)
    reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(buffer), buffer.size)  # type: ignore[attr-defined]
    index = faiss.read_index(reader)
    cosines, found = index.search(queries, NEAREST + 1)
    return cosines, found
