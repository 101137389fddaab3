"""Unit vectors, between table columns and matrices."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


def vectors_of(embeddings: pl.Series, width: int) -> Vectors:
    """A column of lists as a matrix."""
    values: Vectors = np.asarray(embeddings.to_arrow().flatten(), np.float32)
    return values.reshape(-1, width)


def cut(vectors: Vectors, width: int) -> Vectors:
    """The first `width` dimensions at unit length again, as Matryoshka models allow. Zeros stay zeros."""
    kept = vectors[:, :width]
    lengths: Vectors = np.maximum(np.linalg.norm(kept, axis=1, keepdims=True), np.float32(1e-12))
    return np.divide(kept, lengths)


def spherical_kmeans(vectors: Vectors, clusters: int, seed: int) -> Vectors:
    import faiss

    options = {"spherical": True, "seed": seed % 2**31, "min_points_per_centroid": 1}
    kmeans = faiss.Kmeans(vectors.shape[1], min(clusters, len(vectors)), niter=20, **options)
    kmeans.train(vectors)
    return cut(np.asarray(kmeans.centroids), vectors.shape[1])


def nearest_centres(embeddings: pl.Series, centres: bytes, count: int) -> tuple[NDArray[np.intp], Vectors]:
    """For each vector, the nearest of `count` stored centres, and its cosine."""
    matrix = np.frombuffer(centres, "<f4").reshape(count, -1)
    cosines = vectors_of(embeddings, matrix.shape[1]) @ matrix.T
    return cosines.argmax(axis=1), cosines.max(axis=1)
