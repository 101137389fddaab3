"""The MinHash band join, as tasks. Keys are hashes, so their leading bits deal them evenly into partitions.

Each partition is joined with itself and with the same range of the earlier snapshots' indexes. Only the documents that
collide there go on to the driver's SQL.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from curation_platform.engine.calls import Unnamed, describe
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.export.shuffle import shard_bits
from curation_platform.hashing import digest
from curation_platform.stages.duplicates import ROW_BITS
from curation_platform.stages.scatter import Rows, scattered
from curation_platform.store.key_index import KEYS_A_PART, bounds, look_up, write_part
from curation_platform.store.manifest import Shard
from curation_platform.store.tables import Table

INDEX = "_band_index"
_COLLISIONS = Table("_collisions", {"age": pl.Int64, "place": pl.Int64})
_KEYS_A_DOCUMENT = 15
_HITS_A_KEY = 32


class BandJoin:
    def __init__(self, step: Step, name: str, bits: int, partitions: Mapping[int, list[Rows]]) -> None:
        self._step, self._bits = step, bits
        self._partitions = [(at, f"{name}/{at}", Unnamed(partitions[at])) for at in sorted(partitions)]

    def collisions(self, indexes: Sequence[list[Shard]]) -> pl.DataFrame:
        """`age` and `place` of the documents that share a key. The first index is of age 1."""
        tasks = [
            partial(_join, name=name, keys=keys, indexes=[self._within(at, index) for index in indexes])
            for at, name, keys in self._partitions
        ]
        found = map(self._step.store.read, self._step.map("joining bands", tasks))
        return pl.concat([_COLLISIONS.empty(), *found]).unique()

    def index(self, removed: NDArray[np.int64]) -> list[Shard]:
        """The keys of all but the removed places, for later snapshots to look theirs up in."""
        listed = np.append(np.sort(removed), np.iinfo(np.int64).max).astype("<i8")  # Every search ends inside it.
        task = partial(_index, removed=self._step.store.put_file("_removed_places", "i64", listed.tobytes()))
        tasks = [partial(task, name=name, keys=keys) for _, name, keys in self._partitions]
        return [part for own in self._step.map("indexing bands", tasks) for part in own]

    def _within(self, partition: int, index: list[Shard]) -> list[Shard]:
        shift = 64 - self._bits
        return [part for part in index if bounds(part)[0] >> shift <= partition <= bounds(part)[1] >> shift]


@contextmanager
def band_join(step: Step, signatures: list[Shard]) -> Iterator[BandJoin]:
    sources = [
        (partial(_keys_of, signatures=shard, at=at), _KEYS_A_DOCUMENT * shard.rows)
        for at, shard in enumerate(signatures)
    ]
    count = sum(keys for _, keys in sources)
    bits = shard_bits(count, count, KEYS_A_PART)
    name = digest(describe(signatures), bits)
    with scattered(step, sources, bits, list(range(1 << bits)), name, KEYS_A_PART) as partitions:
        yield BandJoin(step, name, bits, partitions)


def _keys_of(worker: Worker, *, signatures: Shard, at: int) -> pl.DataFrame:
    """A document can be found by any of its bands, or by the first 64 bits of its exact hash.

    The key is the row's `place` in the shuffle, and each row weighs the same.
    """
    rows = worker.store.read(signatures, "bands", "exact").with_row_index("row")
    rows = rows.with_columns(document=pl.col("row").cast(pl.Int64) + (at << ROW_BITS))
    bands = rows.select("document", place="bands").explode("place").drop_nulls()
    exact = rows.select("document", place=pl.col("exact").str.head(16).str.to_integer(base=16, dtype=pl.UInt64))
    return pl.concat([bands, exact]).with_columns(tokens=pl.lit(1, pl.Int8))


def _sorted(worker: Worker, keys: list[Rows]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    rows = pl.concat(read(worker) for read in keys).sort("place", maintain_order=True)
    return rows["place"].to_numpy(), rows["document"].to_numpy()


def _join(worker: Worker, *, name: str, keys: Unnamed[list[Rows]], indexes: list[list[Shard]]) -> Shard:
    own, places = _sorted(worker, keys.value)
    collides = np.zeros(len(own), bool)
    collides[1:] = is_repeat = own[1:] == own[:-1]
    hits = look_up(worker.store, own[~collides], indexes, _HITS_A_KEY)
    collides[:-1] |= is_repeat
    collides[own.searchsorted(hits["key"].to_numpy())] = True
    found = pl.concat(
        _COLLISIONS.conform(rows)
        for rows in (
            pl.DataFrame({"place": places[collides]}).with_columns(age=0),
            hits.select(age=pl.col("index") + 1, place="value"),
        )
    )
    return worker.store.write(_COLLISIONS, "", found.unique().sort("age", "place"))


def _index(worker: Worker, *, name: str, keys: Unnamed[list[Rows]], removed: str) -> list[Shard]:
    own, places = _sorted(worker, keys.value)
    gone = np.frombuffer(worker.store.view(removed), "<i8")
    stays = gone[gone.searchsorted(places)] != places
    return [write_part(worker.store, INDEX, own[stays], places[stays])] if stays.any() else []
