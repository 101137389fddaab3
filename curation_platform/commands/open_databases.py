"""Keep Dagster's SQLite databases open for the length of a command.

For each event, Dagster makes an engine, compiles its SQL, opens the file and flushes it; for each run, it loads all its
migrations. That is most of a small run, and no setting changes it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any
from unittest.mock import patch

import sqlalchemy
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS

_MOST_OPEN = 4  # Each run has a database of its own.
_migrations = lru_cache(ScriptDirectory.from_config)


@contextmanager
def open_databases() -> Iterator[None]:
    engines: dict[str, sqlalchemy.Engine] = {}  # The last used is last.

    def engine_for(url: str, **_: Any) -> sqlalchemy.Engine:
        engines[url] = engines.pop(url) if url in engines else _engine(url)
        if len(engines) > _MOST_OPEN:
            engines.pop(next(iter(engines))).pool.dispose()
        return engines[url]

    with ExitStack() as stack:
        stack.enter_context(patch.object(ScriptDirectory, "from_config", _migrations))
        for module in (sqlite_event_log, sqlite_run_storage):
            stack.enter_context(patch.object(module, "create_engine", engine_for))
        try:
            yield
        finally:
            for engine in engines.values():
                engine.pool.dispose()


def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS})
    engine.dispose = lambda close=True: None  # type: ignore[method-assign]

    @sqlalchemy.event.listens_for(engine, "connect")
    def flush_less(connection: sqlite3.Connection, _: object) -> None:
        """A power cut can then lose the last events, but not damage the file. Results are in the store."""
        connection.executescript("pragma journal_mode = wal; pragma synchronous = normal")

    return engine
