"""Bytes under relative keys, in a folder or on S3. A reader never sees half an object."""

import mmap
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from duckdb import DuckDBPyConnection

from curation_platform.hashing import hash_file


class Objects(Protocol):
    at_once: int  # How many requests are worth making side by side.

    def put(self, key: str, data: bytes) -> None: ...

    def put_if_absent(self, key: str, data: bytes) -> bool:
        """Whether this call made the object."""

    def put_path(self, key: str, path: Path) -> None:
        """A put of a file that is too large to hold twice. The file may be gone afterwards."""

    def get(self, key: str) -> bytes | None: ...

    def view(self, key: str) -> mmap.mmap | bytes | None:
        """A get of a file that never changes, mapped into memory."""

    def hash(self, key: str) -> str | None:
        """Of the bytes that are there, however many."""

    def has(self, key: str) -> bool: ...

    def list(self, folder: str) -> list[str]:
        """Every key below a folder, sorted."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The same keys, with their bytes."""

    def half_written(self) -> dict[str, int]:
        """What killed writers have left, which no listing shows."""

    def delete(self, key: str) -> None: ...

    def copy(self, key: str, new_key: str) -> None:
        """A get and a put, without moving the bytes through this process."""

    def url(self, key: str) -> str: ...

    def attach(self, db: DuckDBPyConnection) -> None:
        """Let DuckDB read this store's URLs."""


class FolderObjects:
    at_once = 1

    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def _staged(self, key: str, data: bytes) -> Iterator[Path]:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_name(f".{uuid.uuid4().hex}")
        try:
            with staged.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield staged
        finally:
            staged.unlink(missing_ok=True)

    def put(self, key: str, data: bytes) -> None:
        with self._staged(key, data) as staged:
            staged.replace(self.root / key)

    def put_if_absent(self, key: str, data: bytes) -> bool:
        if not (self.root / key).exists():
            with self._staged(key, data) as staged, suppress(FileExistsError):
                os.link(staged, self.root / key)
                return True
        return False

    def put_path(self, key: str, path: Path) -> None:
        with self._staged(key, b"") as staged:
            shutil.move(path, staged)
            with staged.open("rb+") as file:
                os.fsync(file.fileno())
            staged.replace(self.root / key)

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def view(self, key: str) -> mmap.mmap | bytes | None:
        with suppress(FileNotFoundError), (self.root / key).open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return None

    def hash(self, key: str) -> str | None:
        return hash_file(self.root / key) if self.has(key) else None

    def has(self, key: str) -> bool:
        return (self.root / key).is_file()

    def list(self, folder: str) -> list[str]:
        start = len(str(self.root)) + 1
        walk = os.walk(self.root / folder)
        return sorted(f"{parent[start:]}/{name}" for parent, _, names in walk for name in names if name[0] != ".")

    def half_written(self) -> dict[str, int]:
        staged = self.root.rglob("." + "[0-9a-f]" * 32)
        return {path.relative_to(self.root).as_posix(): path.stat().st_size for path in staged}

    def sizes(self, folder: str) -> dict[str, int]:
        return {key: (self.root / key).stat().st_size for key in self.list(folder)}

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def copy(self, key: str, new_key: str) -> None:
        (self.root / new_key).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.link(self.root / key, self.root / new_key)

    def url(self, key: str) -> str:
        return str(self.root / key)

    def attach(self, db: DuckDBPyConnection) -> None:
        """DuckDB reads folders unaided."""
