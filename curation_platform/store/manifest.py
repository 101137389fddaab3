"""A manifest names one whole result of one asset."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

FORMAT_VERSION = 1
_DATA_KEY = re.compile(rb"data/[\w/-]+/[0-9a-f]{32}[.\w]+")


class Shard(NamedTuple):
    """One Parquet file, or a part of an index. Shards of the same documents have the same `id` in every table."""

    id: str
    key: str
    rows: int


class Signal(NamedTuple):
    """A column of percentiles, by `doc_id`, that policies can weigh; and the column of values behind it."""

    name: str
    table: str
    column: str
    value: str | None = None

    @property
    def stored_value(self) -> str | None:
        """The column in the table. Influence can be ranked by its size, and is stored with its sign."""
        return self.value and self.value.removeprefix("ranked_")


class Output(BaseModel):
    """What a stage makes. Tables whose name starts with `_` are for other stages, not for SQL."""

    tables: dict[str, list[Shard]] = Field(default_factory=dict)
    rows_in: int = 0
    rows_out: int = 0
    summary: str = ""
    facts: dict[str, Any] = Field(default_factory=dict)
    signals: list[Signal] = Field(default_factory=list)
    # A pinned result stays current when its inputs change.
    pinned: bool = False


class Work(BaseModel):
    """What making a result cost. None of it is part of the fingerprint."""

    run_id: str
    finished: datetime
    seconds: float
    peak_rss_bytes: int
    rows_measured: dict[str, int]


class Manifest(Output):
    format_version: int = FORMAT_VERSION
    asset: str
    snapshot: str | None
    fingerprint: str
    code_version: int
    arguments: dict[str, Any]
    inputs: list[tuple[str, str | None, str]]  # asset, snapshot, fingerprint
    work: Work

    def shards(self, table: str | None = None) -> list[Shard]:
        """By default, of the table that has the asset's name."""
        return self.tables.get(table or self.asset, [])

    def by_id(self, table: str | None = None) -> dict[str, Shard]:
        return {shard.id: shard for shard in self.shards(table)}

    def files(self) -> set[str]:
        return keys_in(self.model_dump_json().encode())


def keys_in(data: bytes) -> set[str]:
    """The stored files that some JSON names."""
    return {key.decode() for key in _DATA_KEY.findall(data)}


def shards_in(results: Iterable[Manifest], table: str) -> list[Shard]:
    return [shard for result in results for shard in result.shards(table)]
