"""Where an export can go: a folder, or a prefix on S3. Names are relative, with `/`."""

import io
import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from curation_platform.hashing import hash_bytes, hash_file
from curation_platform.s3 import KeysBelow, status_of

_LOCK = ".export.lock"
_HASH = "xxh3-128"
FOREIGN = "?"  # The hash of something that no export wrote.


class Place(Protocol):
    def locked(self) -> AbstractContextManager[object]: ...

    def hash(self, name: str) -> str | None:
        """None if nothing has the name."""

    def get(self, name: str, /) -> bytes | None: ...

    def write(self, name: str, data: bytes) -> None: ...

    def move(self, name: str, new_name: str) -> None: ...

    def delete(self, name: str, /) -> None: ...

    def list(self, folder: str) -> list[str]: ...

    def clear(self, folder: str) -> None: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def locked(self) -> FileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / _LOCK)

    def hash(self, name: str) -> str | None:
        path = self.path / name
        return hash_file(path) if path.is_file() else FOREIGN if os.path.lexists(path) else None

    def get(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        """A copy and never a link, so that editing it cannot reach the store."""
        (self.path / name).parent.mkdir(exist_ok=True)
        with (self.path / name).open("wb") as out:
            out.write(data)
            out.flush()
            os.fsync(out.fileno())

    def move(self, name: str, new_name: str) -> None:
        (self.path / new_name).parent.mkdir(exist_ok=True)
        (self.path / name).replace(self.path / new_name)

    def delete(self, name: str) -> None:
        (self.path / name).unlink()

    def list(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in (self.path / folder).glob("*")]

    def clear(self, folder: str) -> None:
        if (self.path / folder).exists():
            shutil.rmtree(self.path / folder)


class Prefix(KeysBelow):
    """An object carries its hash as metadata, which goes when anyone else writes it. So none is read to be compared."""

    def __str__(self) -> str:
        return self._url

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def hash(self, name: str) -> str | None:
        with self._client("export to", name) as client:
            try:
                return str(client.head_object(**self._at(name))["Metadata"].get(_HASH, FOREIGN))
            except client.exceptions.ClientError as error:
                if status_of(error) != 404:
                    raise
                return None

    def write(self, name: str, data: bytes) -> None:
        with self._client("export to", name) as client:
            client.upload_fileobj(io.BytesIO(data), **self._at(name), ExtraArgs={"Metadata": {_HASH: hash_bytes(data)}})

    def move(self, name: str, new_name: str) -> None:
        # A copy in parts does not carry the metadata over by itself.
        metadata = {"Metadata": {_HASH: self.hash(name)}, "MetadataDirective": "REPLACE"}
        with self._client("export to", new_name) as client:
            client.copy(self._at(name), **self._at(new_name), ExtraArgs=metadata)
        self.delete(name)

    def clear(self, folder: str) -> None:
        for name in self.list(folder):
            self.delete(name)
