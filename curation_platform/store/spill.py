"""Temporary folders for what outgrows memory."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock


@contextmanager
def spill_folder(spill: Path) -> Iterator[Path]:
    """Its process holds a lock beside it. A folder whose lock is free was left by a killed one, and is removed."""
    spill.mkdir(parents=True, exist_ok=True)
    for left in spill.glob("curate-" + "[0-9a-f]" * 32):
        with suppress(OSError), _owned(left):  # It is in use, or another user's.
            pass
    with _owned(folder := spill / f"curate-{uuid.uuid4().hex}"):
        folder.mkdir(0o700)
        yield folder


@contextmanager
def _owned(folder: Path) -> Iterator[None]:
    with FileLock(lock := folder.with_suffix(".lock"), blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
