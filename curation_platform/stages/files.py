"""Identify input files by their content, and detect one that changes during a run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from tempfile import gettempdir

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.stage import Plan
from curation_platform.engine.worker import Worker
from curation_platform.errors import CurationError
from curation_platform.hashing import hash_file
from curation_platform.ingest.discovery import InputFile
from curation_platform.ingest.s3 import S3Object, fetch_object, get_local_name
from curation_platform.store.spill import spill_folder

HASHING_LABEL = "hashing files"
Stat = tuple[int, int, int]  # size, mtime_ns, ctime_ns


@dataclass(frozen=True)
class HashedFile:
    """The field names are part of cache keys and of stored manifests."""

    name: str
    content: str  # A hash, or an ETag.
    size: int
    where: Unnamed[tuple[Path, Stat | S3Object]]

    @classmethod
    def from_manifest(cls, name: str, content: str, size: int, where: None) -> HashedFile:
        """Create a file that cannot be read from its description in a manifest."""
        return cls(name, content, size, Unnamed((Path(os.devnull, name), (size, 0, 0))))

    @property
    def path(self) -> Path:
        return self.where.value[0]

    @property
    def remote(self) -> S3Object | None:
        return origin if isinstance(origin := self.where.value[1], S3Object) else None

    def require_unchanged(self) -> None:
        _require_stat(*self.where.value)


def hash_inputs(plan: Plan, files: Sequence[InputFile]) -> list[HashedFile]:
    """An object on S3 is identified by its ETag, so it is downloaded only to be read."""
    local_files = iter(hash_files(plan, [(file.name, file.path) for file in files if not file.remote], here=False))
    return [
        HashedFile(file.name, f"etag {remote.etag}", remote.size, Unnamed((file.path, remote)))
        if (remote := file.remote)
        else next(local_files)
        for file in files
    ]


@contextmanager
def fetch_files(files: Sequence[HashedFile]) -> Iterator[list[HashedFile]]:
    """Yield `files`, with those on S3 downloaded to a temporary directory. Errors name them by URL."""
    local_files, urls = list(files), {}
    with spill_folder(Path(gettempdir())) if any(file.remote for file in files) else nullcontext("") as directory:
        for index, file in enumerate(files):
            if file.remote:
                fetch_object(file.remote, path := Path(directory, get_local_name(str(index), file.path.name)))
                local_files[index] = replace(file, where=Unnamed((path, _get_stat(path))))
                urls[str(path)] = file.remote.url
        try:
            yield local_files
        except CurationError as error:
            error.args = (reduce(lambda message, pair: message.replace(*pair), urls.items(), str(error)),)
            raise


def hash_files(plan: Plan, files: Sequence[tuple[str, Path]], here: bool = True) -> list[HashedFile]:
    """Hash `files`, given by name and path, unless their size and times are unchanged. `here` is as in `Plan.map`."""
    stats = [_get_stat(path) for _, path in files]
    tasks = [partial(_hash, path=str(path), stat=stat) for (_, path), stat in zip(files, stats, strict=True)]
    return [
        HashedFile(name, content, stat[0], Unnamed((path, stat)))
        for (name, path), stat, content in zip(files, stats, plan.map(HASHING_LABEL, tasks, here=here), strict=True)
    ]


def _get_stat(path: Path) -> Stat:
    try:
        stat = path.stat()
    except OSError as error:
        raise CurationError(f"cannot read {path}: {error.strerror}") from error
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _require_stat(path: Path, expected: Stat | S3Object) -> None:
    if _get_stat(path) != expected:
        raise CurationError(f"{path} changed while it was being read; run again when it is complete")


def _hash(worker: Worker, *, path: str, stat: Stat) -> str:
    content = hash_file(Path(path))
    _require_stat(Path(path), stat)
    return content
