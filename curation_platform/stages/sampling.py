"""Choose the shards that a sample is drawn from, so that sampling does not read a whole corpus."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from curation_platform.hashing import unit_hash
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store

_MIN_SHARDS = 64


def sampled_shards(shards: Iterable[Shard], documents: int, seed: int) -> list[Shard]:
    """Seeded shards that hold at least `documents` rows between them, or all the shards."""
    chosen: list[Shard] = []
    rows = 0
    for shard in sorted(shards, key=lambda shard: unit_hash(shard.id, seed)):
        if rows >= documents and len(chosen) >= _MIN_SHARDS:
            break
        if shard.rows:
            chosen.append(shard)
            rows += shard.rows
    return chosen


def sample_rows(store: Store, shards: Iterable[Shard], documents: int, seed: int) -> pl.DataFrame:
    """About `documents` seeded rows, each with `shard`, its shard's id. The shards must not all be empty."""
    chosen = sampled_shards(shards, documents, seed)
    share = documents / sum(shard.rows for shard in chosen)
    random = np.random.default_rng(seed)
    return pl.concat(
        store.read(shard).filter(random.random(shard.rows) < share).with_columns(shard=pl.lit(shard.id))
        for shard in chosen
    )
