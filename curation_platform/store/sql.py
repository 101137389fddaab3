"""DuckDB over shards."""

import glob
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from curation_platform.errors import CurationError, first_line
from curation_platform.hashing import digest
from curation_platform.store.manifest import Shard
from curation_platform.store.spill import spill_folder
from curation_platform.store.store import VERIFY, Store
from curation_platform.store.tables import Table

_MEMORY_A_THREAD_MB = 750


def connect(store: Store, path: Path | str = ":memory:", read_only: bool = False) -> DuckDBPyConnection:
    db = duckdb.connect(path, read_only=read_only)
    db.execute("set autoinstall_known_extensions = false; set enable_progress_bar = false")
    store.objects.attach(db)
    return db


def parquet_scan(store: Store, shards: Sequence[Shard]) -> str:
    """SQL that reads the shards. A folder named `x=1` or `[a]` is only a folder."""
    urls = ", ".join(str(duckdb.ConstantExpression(glob.escape(store.objects.url(s.key)))) for s in shards)
    return f"read_parquet([{urls}], hive_partitioning = false)"


@contextmanager
def naming_damage(store: Store) -> Iterator[None]:
    """DuckDB reads shards itself, and its errors say only what it could not parse."""
    try:
        yield
    except duckdb.Error as error:
        if store.objects.url("data") not in str(error):
            raise
        raise CurationError(f"{first_line(error)}; if that file is missing or damaged, {VERIFY}") from error


@contextmanager
def scratch(
    store: Store, spill: Path, threads: int, views: Mapping[str, Sequence[Shard]]
) -> Iterator[DuckDBPyConnection]:
    """A database for one global step, which spills to disk.

    Each view adds two columns to its shards: `shard`, the index in the list given, and `row`.
    """
    with spill_folder(spill) as folder, naming_damage(store), connect(store) as db:
        db.execute("set temp_directory = ?", [str(folder)])
        db.execute(f"set threads = {threads}; set memory_limit = '{max(threads, 2) * _MEMORY_A_THREAD_MB}MB'")
        for name, shards in views.items():
            columns = "*, file_index::int as shard, file_row_number as row"
            db.execute(f"create view {name} as select {columns} from {parquet_scan(store, shards)}")
        yield db


def write_by_shard(
    store: Store, db: DuckDBPyConnection, query: str, table: Table, like: Sequence[Shard], then: str = "row"
) -> list[Shard]:
    """Store a query's rows, whose `shard` and `row` refer to `like`, in those same shards and order.

    `then` orders the rows of one document.
    """
    batches = db.sql(f"select * from ({query}) order by shard, row, {then}").to_arrow_reader(50_000)
    pieces = (piece for batch in batches for piece in pl.DataFrame(batch).partition_by("shard"))
    written = {
        index: store.write(table, like[index].id, pl.concat(group))
        for index, group in groupby(pieces, key=lambda piece: int(piece["shard"][0]))
    }
    return [written.get(index) or store.write(table, old.id, table.empty()) for index, old in enumerate(like)]


def write_in_parts(store: Store, db: DuckDBPyConnection, query: str, table: Table, rows: int = 1 << 20) -> list[Shard]:
    """Store a query's rows in their order, so many to a shard. There is at least one shard."""
    shards = [store.write(table, "", pl.DataFrame(batch)) for batch in db.sql(query).to_arrow_reader(rows)]
    return shards or [store.write(table, "", table.empty())]


def count_rows(store: Store, *tables: Sequence[Shard]) -> list[int]:
    """As the files themselves say. They are named by their content, so they are asked once."""
    if (known := store.recall(key := digest("rows", [[shard.key for shard in own] for own in tables]))) is None:
        with naming_damage(store), connect(store) as db:
            counts = [db.sql(f"select count(*) from {parquet_scan(store, own)}").fetchall()[0][0] for own in tables]
        known = store.remember(key, json.dumps(counts).encode())
    return list(json.loads(known))
