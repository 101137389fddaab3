"""A shuffle in which a document's place depends on nothing but the document and the seed.

The corpus is in order of place, and a shard is a range of places. So the order is the same for any size of shard.
"""

import math
from collections.abc import Iterable, Iterator

import polars as pl
import xxhash


def placed(mix: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Each row `repeats` times, numbered by `repeat`, with a 64-bit `place` for each."""
    rows = mix.filter(pl.col("repeats") > 0).with_columns(repeat=pl.int_ranges("repeats")).explode("repeat")
    names = rows.select(pl.format("{}/{}", "doc_id", "repeat")).to_series()
    places = [xxhash.xxh3_64_intdigest(name.encode(), seed) for name in names]
    return rows.with_columns(place=pl.Series(places, dtype=pl.UInt64))


def shard_bits(tokens: int, documents: int, shard_tokens: int) -> int:
    """There are 2**bits shards, so that their bounds move only when the mix doubles or halves."""
    return (max(1, min(math.ceil(tokens / shard_tokens), documents)) - 1).bit_length()


def shard_of(bits: int) -> pl.Expr:
    """The leading bits of `place`."""
    return pl.col("place") // (1 << (63 - bits)) // 2


def batches[T](weighed: Iterable[tuple[T, int]], limit: int) -> Iterator[list[T]]:
    """Runs of items that weigh at most `limit` together, or one item that weighs more."""
    batch: list[T] = []
    total = 0
    for item, weight in weighed:
        if batch and total + weight > limit:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += weight
    if batch:
        yield batch
