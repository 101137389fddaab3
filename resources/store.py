from pathlib import Path

import dagster as dg
from filelock import FileLock
from pydantic import Field, PrivateAttr

from curation_platform.home import Home
from curation_platform.operations.publish import publish
from curation_platform.resources.locate import open_store
from curation_platform.store.store import Store


class StoreResource(dg.ConfigurableResource[Store]):
    """A home's store, and the DuckDB catalogue over it."""

    home: str = Field(description="The folder that `curate run` was given as --home.")
    _store: Store | None = PrivateAttr(None)
    _alive: FileLock | None = PrivateAttr(None)

    def locate(self) -> Home:
        return Home(Path(self.home))

    def open(self) -> Store:
        if self._store is None:
            self._store = open_store(self.locate(), self.locate().started_project().settings.store)
        return self._store

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        if context.run:
            self._alive = self.locate().run_lock(context.run.run_id)
            self._alive.acquire()

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        try:
            if self._store is not None:
                publish(self.locate(), self._store)
        finally:
            if self._alive is not None:
                Path(self._alive.lock_file).unlink(missing_ok=True)
                self._alive.release()
