"""Stored weights of hashed n-grams, as a measure."""

import io
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curation_platform.engine.worker import Measure
from curation_platform.store.store import Store


def store_weights(store: Store, weights: NDArray[np.float64]) -> str:
    """One row a bucket, and one column a score."""
    np.save(data := io.BytesIO(), np.ascontiguousarray(weights.reshape(len(weights), -1)), allow_pickle=False)
    return store.put_file("ngram_weights", "npy", data.getvalue())


def linear_measure(name: str, weights: str) -> Measure:
    """`sum_0`, `sum_1`, … over the document's n-grams, and `grams`, their number, which is null for none."""
    return Measure(name, 1, partial(_weigh, weights=weights))


def _weigh(store: Store, documents: pl.DataFrame, *, weights: str) -> pl.DataFrame:
    from curation_platform.scoring.ngrams import weigh

    sums, sizes = weigh(documents["text"], np.load(io.BytesIO(store.file(weights)), allow_pickle=False))
    found = pl.DataFrame({f"sum_{at}": column for at, column in enumerate(sums.T)} | {"grams": sizes[:, 0]})
    return found.with_columns(pl.col("grams").replace(0, None))
