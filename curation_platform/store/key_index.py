"""A stored map from 64-bit keys to values. Looking keys up costs their number, and not the map's size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store

KEYS_A_PART = 2_000_000
_FOUND = pl.Schema({"index": pl.Int32, "key": pl.UInt64, "value": pl.UInt64})


def write_part(store: Store, name: str, keys: NDArray[Any], values: NDArray[Any]) -> Shard:
    """A part is its sorted keys, then their values. Its id is their range."""
    stored = store.put_file(name, "u64", keys.astype("<u8").tobytes() + values.astype("<u8").tobytes())
    return Shard(f"{keys[0]:x}-{keys[-1]:x}", stored, len(keys))


def bounds(part: Shard) -> list[int]:
    return [int(bound, 16) for bound in part.id.split("-")]


def write_key_index(store: Store, db: DuckDBPyConnection, name: str, query: str) -> list[Shard]:
    """Store a query's (key, value) rows."""
    batches = db.sql(f"from ({query}) order by all").to_arrow_reader(KEYS_A_PART)
    return [write_part(store, name, *(column.to_numpy() for column in batch.columns)) for batch in batches]


def look_up(store: Store, asked: NDArray[np.uint64], indexes: Sequence[list[Shard]], most: int) -> pl.DataFrame:
    """`index`, `key` and `value`: up to `most` values a part, for each of the sorted, distinct keys that it has."""
    found = [pl.DataFrame(schema=_FOUND)]
    for at, part in ((at, part) for at, index in enumerate(indexes) for part in index):
        low, high = map(np.uint64, bounds(part))
        if len(wanted := asked[asked.searchsorted(low) : asked.searchsorted(high, "right")]):
            keys, values = np.frombuffer(store.view(part.key), "<u8").reshape(2, -1)
            starts = keys.searchsorted(wanted)
            starts = starts[keys[starts] == wanted]
            counts = np.minimum(keys.searchsorted(keys[starts], "right") - starts, most)
            rows = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
            found.append(pl.DataFrame({"index": at, "key": keys[rows], "value": values[rows]}, _FOUND))
    return pl.concat(found)


def look_up_query(
    store: Store, db: DuckDBPyConnection, query: str, indexes: Sequence[list[Shard]], most: int
) -> pl.DataFrame:
    """The same, for each `key` of a query."""
    batches = (
        db.sql(f"select distinct key from ({query}) order by key").to_arrow_reader(KEYS_A_PART) if any(indexes) else ()
    )
    found = (look_up(store, batch.column(0).to_numpy(), indexes, most) for batch in batches)
    return pl.concat([pl.DataFrame(schema=_FOUND), *found])
