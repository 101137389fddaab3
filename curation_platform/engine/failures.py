"""Records of failed steps. Backfills skip a failed step until its files or the settings change, or a day passes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from pydantic import BaseModel

from curation_platform.clean.masking import mask_text
from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.home import Home, Project
from curation_platform.ingest.discovery import InputFile
from curation_platform.store.objects import FolderObjects

_RETRY_SECONDS = 24 * 3600


class Failure(BaseModel):
    asset: str
    snapshot: str | None
    message: str
    attempt: str
    time: float


class Failures:
    def __init__(self, home: Home, project: Project, files_of: Callable[[str], list[InputFile]]) -> None:
        self._home, self._project, self._files_of = home, project, files_of
        self._objects = FolderObjects(home.root)

    @contextmanager
    def record_if_killed(self, asset: str, snapshot: str | None) -> Iterator[None]:
        """Write a failure before the step runs and clear it afterward, since a killed process can record nothing."""
        with self._home.lock, self._get_lock(asset, snapshot):
            self.record(asset, snapshot, "its process was killed, most likely out of memory")
            try:
                yield
            finally:
                self.clear(asset, snapshot)

    def record(self, asset: str, snapshot: str | None, message: str) -> None:
        """`message` is masked, because it can quote a document and a purge does not erase it."""
        message = mask_text(message, strict=True)
        attempt = self._hash_inputs(snapshot)
        failure = Failure(asset=asset, snapshot=snapshot, message=message, attempt=attempt, time=time.time())
        self._objects.put(_get_key(asset, snapshot), failure.model_dump_json().encode())

    def clear(self, asset: str, snapshot: str | None) -> None:
        self._objects.delete(_get_key(asset, snapshot))

    def clear_all(self) -> None:
        for key in self._objects.list("failures"):
            self._objects.delete(key)

    def get_active_messages(self) -> dict[tuple[str, str | None], str]:
        """Return the message of each failure that still applies, by asset and snapshot."""
        stored = filter(None, map(self._objects.get, self._objects.list("failures")))
        return {
            (failure.asset, failure.snapshot): failure.message
            for failure in map(Failure.model_validate_json, stored)
            if not self._is_running(failure)
            and time.time() - failure.time < _RETRY_SECONDS
            and failure.attempt == self._hash_inputs(failure.snapshot)
        }

    def _get_lock(self, asset: str, snapshot: str | None) -> FileLock:
        """A running step holds this lock. A process id would not be valid in another container."""
        return FileLock(self._home.root / "failures" / f".{digest(asset, snapshot)}.lock")

    def _is_running(self, failure: Failure) -> bool:
        with suppress(Timeout), self._get_lock(failure.asset, failure.snapshot).acquire(blocking=False):
            return False
        return True

    def _hash_inputs(self, snapshot: str | None) -> str:
        if snapshot is None:
            return digest(self._project.choices, sorted(self._project.snapshots))
        try:
            return digest(self._project.choices, [(file.name, file.stat()) for file in self._files_of(snapshot)])
        except CurationError, OSError:
            return digest(self._project.choices)


def _get_key(asset: str, snapshot: str | None) -> str:
    return f"failures/{digest(asset, snapshot)}.json"
