"""What a task can do: read and write the store, and measure the documents that lack a value."""

import socket
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, ClassVar, get_type_hints

import polars as pl
from pydantic import TypeAdapter

from curation_platform.engine.calls import describe
from curation_platform.errors import CurationError
from curation_platform.hashing import digest, hash_bytes
from curation_platform.store.manifest import Shard
from curation_platform.store.store import Store, to_parquet


@dataclass(frozen=True)
class Measure:
    """A costly value of a document, which no verdict and no other document changes.

    `compute(store, documents)` returns one row for each row of `documents`, which has
    `doc_id` and the columns that it `reads`.
    Its keywords say which model and precision; raise `version` when its code gives other values.
    """

    name: str
    version: int
    compute: partial[pl.DataFrame]
    reads: ClassVar[tuple[str, ...]] = ("kind", "host", "text")


@dataclass
class Worker:
    store: Store
    scope: str  # The stage and its code version, which are part of every task's name.
    rows_measured: Counter[str] = field(default_factory=Counter)

    def measure(self, measure: Measure, documents: Shard, wanted: pl.Series | None = None) -> pl.DataFrame:
        """`doc_id` and the values, for the wanted documents of a shard, in the order asked for."""
        name = digest(measure.version, describe(measure.compute.keywords))
        folder = f"measures/{measure.name}-{name}/{documents.id}"
        parts = [pl.read_parquet(self.store.file(key)) for key in self.store.objects.list(folder)]
        ids = self.store.read(documents, "doc_id") if wanted is None else wanted.to_frame("doc_id")
        lacking = ids.join(pl.concat(parts), on="doc_id", how="anti") if parts else ids
        if len(lacking) or not parts:
            rows = self.store.read(documents, "doc_id", *measure.reads)
            rows = rows.join(lacking, on="doc_id", how="semi", maintain_order="left")
            parts.append(rows.select("doc_id").hstack(measure.compute(self.store, rows)))
            if len(lacking):
                data = to_parquet(parts[-1])
                self.store.objects.put_if_absent(f"{folder}/{hash_bytes(data)}.parquet", data)
                self.rows_measured[measure.name] += len(lacking)
        known = pl.concat(parts).unique("doc_id", keep="first")
        return ids.join(known, on="doc_id", maintain_order="left")

    def recall[T](self, task: partial[T]) -> T | None:
        """A task's result, if it has ever finished."""
        stored = self.store.recall(self._key(task))
        return None if stored is None else self._parse(task, stored)

    def run[T](self, task: partial[T]) -> T:
        """Call `task(self)` unless it has finished before. Its result is stored as JSON."""
        if (result := self.recall(task)) is not None:
            return result
        encoded = _result_type(task.func).dump_json(task(self))
        return self._parse(task, self.store.remember(self._key(task), encoded))

    def _key[T](self, task: partial[T]) -> str:
        return digest(self.scope, describe(task))

    def _parse[T](self, task: partial[T], encoded: bytes) -> T:
        result: T = _result_type(task.func).validate_json(encoded)
        return result


@cache
def _result_type(function: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function)["return"])


@cache
def _require_shared(store: Store) -> None:
    """A node with a folder of its own at the store's path would write results that no one else can read."""
    if store.objects.get("format.json") is None:
        raise CurationError(
            f"the node {socket.gethostname()} cannot see the store {store.objects.url('')}; "
            "a cluster needs a home on a shared file system, or a store on S3"
        )


def run_task[T](store: Store, scope: str, task: partial[T]) -> tuple[T, Counter[str]]:
    _require_shared(store)
    worker = Worker(store, scope)
    return worker.run(task), worker.rows_measured
