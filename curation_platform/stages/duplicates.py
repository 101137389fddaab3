"""What the two duplicate stages share: where a document is, settling groups of candidates, and the verdicts."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Measure, Worker
from curation_platform.store.manifest import Output, Shard
from curation_platform.store.sql import parquet_scan, write_by_shard
from curation_platform.store.store import Store
from curation_platform.store.tables import Table

# A document's place in its snapshot is one number: its shard's index, and then its row in one of the tables.
ROW_BITS = 20
_WORDS_A_TASK = 1_000_000
PAIRS = {"doc_id": pl.String, "better": pl.String, "similarity": pl.Float64}

# Called with the rows of one component, best rank first. Gives (document, better one, similarity).
Settle = partial[Iterator[tuple[str, str, float]]]


def survivors(store: Store, verdicts: Shard) -> pl.Series:
    return store.read(verdicts, "doc_id", "duplicate_of").filter(pl.col("duplicate_of").is_null())["doc_id"]


def measure_slice(worker: Worker, *, documents: Shard, rows: Shard, measure: Measure, start: int, size: int) -> int:
    """Measure some of the `rows`, less any duplicates, ahead of the task that needs them all."""
    wanted = worker.store.read(rows)[start : start + size]
    if "duplicate_of" in wanted.columns:
        wanted = wanted.filter(pl.col("duplicate_of").is_null())
    return len(worker.measure(measure, documents, wanted["doc_id"]))


class Reached:
    """The shards that a step reads: all of the snapshot under test, and of earlier ones only those with a hit."""

    def __init__(self, step: Step, db: DuckDBPyConnection, own_shards: int, hits: pl.DataFrame) -> None:
        """`hits` has `age` and `place`. It becomes the table `hits`."""
        self._store, self._db = step.store, db
        hits = hits.select(pl.col("age", "place").cast(pl.Int64)).unique()
        earlier = hits.filter(pl.col("age") > 0).select("age", pl.col("place") // (1 << ROW_BITS)).unique()
        self.shards: list[tuple[int, int]] = [(0, at) for at in range(own_shards)] + sorted(earlier.rows())
        db.register("hits", hits)
        listed = pl.DataFrame(self.shards, {"age": pl.Int64, "shard": pl.Int64}, orient="row")
        db.register("reached", listed.with_row_index("file"))

    def view(self, name: str, by_age: Sequence[list[Shard]]) -> None:
        """A view of one table's reached shards, with `age`, `shard`, `row` and `place`."""
        scan = parquet_scan(self._store, [by_age[age][at] for age, at in self.shards])
        self._db.execute(f"""
            create temp view {name} as select * exclude (file), (shard << {ROW_BITS}) + row as place
            from (select *, file_index as file, file_row_number as row from {scan}) join reached using (file)""")


def settle_components(step: Step, db: DuckDBPyConnection, label: str, rows: str, settle: Settle) -> pl.DataFrame:
    """Hand the `rows` of the table `suspects (component, words)` to the workers, in whole components."""
    query = f"""
        with sizes as (select component, sum(words) as words from suspects group by component),
        tasks as (select component, (sum(words) over (order by component) // {_WORDS_A_TASK})::int as task from sizes)
        from ({rows}) join tasks using (component) order by component, rank"""
    pieces: dict[int, list[str]] = defaultdict(list)
    try:
        for batch in db.sql(query).to_arrow_reader(1024):
            for piece in pl.DataFrame(batch).partition_by("task"):
                piece.write_ipc(data := io.BytesIO(), compression="lz4")
                pieces[piece["task"][0]].append(step.store.put_file("_scratch", "arrow", data.getvalue()))
        removals = step.map(label, [partial(_settle, pieces=keys, settle=settle) for keys in pieces.values()])
    finally:
        for key in step.store.objects.list("data/_scratch"):
            step.store.objects.delete(key)
    return pl.DataFrame(list(chain.from_iterable(removals)), PAIRS, orient="row")


def _settle(worker: Worker, *, pieces: list[str], settle: Settle) -> list[tuple[str, str, float]]:
    def rows() -> Iterator[dict[str, Any]]:
        for key in pieces:
            piece = pa.ipc.open_file(worker.store.file(key)).read_all()
            columns = [_values(column) for column in piece.columns]
            yield from (dict(zip(piece.column_names, row, strict=True)) for row in zip(*columns, strict=True))

    return [removal for _, component in groupby(rows(), itemgetter("component")) for removal in settle(component)]


def _values(column: pa.ChunkedArray) -> Iterable[Any]:
    """Vectors stay arrays."""
    is_vectors = pa.types.is_large_list(column.type) and pa.types.is_floating(column.type.value_type)
    values: Iterable[Any] = column.to_numpy() if is_vectors else column.to_pylist()
    return values


def write_verdicts(step: Step, db: DuckDBPyConnection, table: Table, judged: str, like: list[Shard]) -> Output:
    """One row for each of the query `judged (doc_id, snapshot, shard, row)`, with its entry in `removed`.

    That has `doc_id`, `cluster_id`, `method` and `similarity`. With no method, the document stays after all.
    """
    query = f"""
        select doc_id, snapshot, shard, row, coalesce(removed.cluster_id, doc_id) as cluster_id,
               if(method is null, null, removed.cluster_id) as duplicate_of, method, similarity
        from (select doc_id, snapshot, shard, row from ({judged})) left join removed using (doc_id)"""
    shards = write_by_shard(step.store, db, query, table, like)
    counted = "select method, count(*) from removed where method is not null group by all order by all"
    methods = dict(db.sql(counted).fetchall())
    total = sum(shard.rows for shard in shards)
    counts = " and ".join(f"{count:,} {method}" for method, count in methods.items())
    return Output(
        tables={table.name: shards},
        rows_in=total,
        rows_out=total - sum(methods.values()),
        summary=f"{counts or 'no'} duplicates among {total:,}",
        facts={"methods": methods},
    )
