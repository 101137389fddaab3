"""The DuckDB file of views that users query.

An open connection blocks every writer, so each catalogue is a new file, and a link names the latest.
"""

import os
import uuid
from collections import defaultdict
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection
from filelock import FileLock

from curation_platform.hashing import digest
from curation_platform.ingest.discovery import sort_naturally
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.sql import connect, naming_damage, parquet_scan
from curation_platform.store.store import Store
from curation_platform.store.tables import CONTRACT, HIDDEN_COLUMNS, STAGE_RUNS


def point_link(link: Path, target: Path) -> None:
    """Swap a link in one step, so that it is never missing."""
    staged = link.with_name(f".{uuid.uuid4().hex}")
    staged.symlink_to(os.path.relpath(target, link.parent))
    staged.replace(link)


def open_catalogue(store: Store, link: Path) -> DuckDBPyConnection:
    """A read-only connection to the current results. The catalogue is rebuilt first if it is behind."""
    folder = link.parent / "catalogues"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        heads = store.heads()
        names = [*(head.fingerprint for head in heads), *(table.name for table in CONTRACT)]
        state = digest(store.objects.url(""), names, store.objects.list("manifests"))
        if not link.exists() or not link.resolve().name.startswith(state):
            path = folder / f"{state}-{uuid.uuid4().hex[:8]}.duckdb"
            with naming_damage(store), connect(store, path) as db:
                _create_views(db, store, heads)
            # A later time, or a log file, shows that someone has stored work of their own in it.
            os.utime(path, (0, 0))
            point_link(link, path)
            for old in folder.glob("*.duckdb"):
                if old != path and not old.stat().st_mtime and not old.with_suffix(".duckdb.wal").exists():
                    old.unlink()
        return connect(store, link.resolve(), read_only=True)


def open_results(store: Store, results: list[Manifest]) -> DuckDBPyConnection:
    """The same tables, of results that need not be current."""
    db = connect(store)
    _create_views(db, store, results)
    return db


def _create_views(db: DuckDBPyConnection, store: Store, heads: list[Manifest]) -> None:
    order = {name: rank for rank, name in enumerate(sort_naturally({head.snapshot or "" for head in heads}))}
    scans: dict[str, dict[int, list[Shard]]] = defaultdict(lambda: defaultdict(list))
    for head in sorted(heads, key=lambda head: order[head.snapshot or ""]):
        for table, shards in head.tables.items():
            if shards and not table.startswith("_"):
                # Snapshots can be at different versions of a stage, with different columns.
                scans[table][head.code_version] += shards
    declared = {table.name: table for table in CONTRACT}
    db.begin()
    for table, by_version in scans.items():
        rows = " union all by name ".join(f"from {parquet_scan(store, shards)}" for shards in by_version.values())
        shown = f"columns(lambda name: name not in {HIDDEN_COLUMNS[table]})" if table in HIDDEN_COLUMNS else "*"
        # A result of an earlier release can lack a column.
        stored = {*db.sql(rows).columns, *HIDDEN_COLUMNS.get(table, ())}
        lacking = [name for name in declared[table].columns if name not in stored] if table in declared else []
        added = "".join(f', null as "{name}"' for name in lacking)
        db.execute(f'create view "{table}" as select {shown}{added} from ({rows})')
    for table in (table for table in declared if table not in scans):
        empty = declared[table].empty().drop(HIDDEN_COLUMNS.get(table, ()))
        db.from_arrow(empty.cast({pl.List(pl.Float16): pl.List(pl.Float32)})).create(table)
    db.from_arrow(_stage_runs(store.manifests())).create(STAGE_RUNS.name)
    db.commit()


def _stage_runs(manifests: list[Manifest]) -> pl.DataFrame:
    rows = [
        {
            **dict(manifest),
            **dict(manifest.work),
            "rows_measured": sum(manifest.work.rows_measured.values()),
        }
        for manifest in manifests
    ]
    return pl.DataFrame(rows, STAGE_RUNS.columns).sort("finished")
