"""A score's distribution, small enough for an asset's metadata."""

import numpy as np
import polars as pl

from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store

_SAMPLED_SHARDS = 16
_BINS = 12
_BAR_WIDTH = 30


def sample_column(store: Store, shards: list[Shard], column: str) -> pl.Series:
    """The values in a few evenly spaced shards. Of text, the lengths."""
    columns = (store.read(shard, column)[column] for shard in shards[:: 1 + len(shards) // (_SAMPLED_SHARDS + 1)])
    parts = [values.str.len_chars() if values.dtype == pl.String else values for values in columns]
    return pl.concat(parts).cast(pl.Float64).drop_nulls().drop_nans() if parts else pl.Series(dtype=pl.Float64)


def distance(one: pl.Series, other: pl.Series) -> float:
    """The largest gap between two samples' distribution functions, less what chance gives 99 times in 100."""
    if not (len(one) and len(other)):
        return 0.0
    both = np.concatenate([one, other])
    first, second = (np.searchsorted(np.sort(part.to_numpy()), both, "right") / len(part) for part in (one, other))
    return max(0.0, float(np.abs(first - second).max() - 1.63 * (1 / len(one) + 1 / len(other)) ** 0.5))


def histogram(store: Store, shards: list[Shard], column: str) -> str | None:
    """A Markdown table of bars. The outer bins take in the extreme 1% on their side."""
    values = sample_column(store, shards, column).to_numpy()
    if not len(values):
        return None
    low, high = np.quantile(values, [0.01, 0.99])
    counts, edges = np.histogram(values.clip(low, high), _BINS if high > low else 1)
    edges[0], edges[-1] = values.min(), values.max()
    rows = [
        f"| {start:.4g} | {end:.4g} | {count:,} | {'█' * round(_BAR_WIDTH * count / counts.max())} |"
        for start, end, count in zip(edges, edges[1:], counts, strict=False)
    ]
    return "\n".join(["| from | to | rows | |", "|--:|--:|--:|:--|", *rows])
