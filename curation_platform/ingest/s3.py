"""Input files on S3."""

import glob
import re
import shutil
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from curation_platform.errors import CurationError
from curation_platform.hashing import digest
from curation_platform.s3 import client_for, download, objects_at, split_url


class S3Object(NamedTuple):
    bucket: str
    key: str
    size: int
    modified_time: float
    etag: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def get_glob_root(pattern: str) -> str:
    """Return the URL `pattern` up to its first part with a wildcard."""
    return "/".join(takewhile(lambda part: not glob.has_magic(part), pattern.split("/")))


def list_objects(pattern: str, exclusion_marker: str | None = None) -> list[S3Object]:
    """List the object at `pattern` or those under it, or the same for every match if it is a glob.

    A directory with an object named `exclusion_marker` is excluded.
    """
    from fsspec.utils import glob_translate

    bucket, key_pattern = split_url(pattern)
    with client_for(pattern) as client:
        objects = [
            S3Object(bucket, item["Key"], item["Size"], item["LastModified"].timestamp(), item["ETag"])
            for item in objects_at(client, re.split(r"[*?\[]", pattern)[0])
        ]
    split_keys = (item.key.rpartition("/") for item in objects)
    excluded = tuple(f"{directory}/" for directory, _, name in split_keys if name == exclusion_marker)
    objects = [item for item in objects if not item.key.startswith(excluded)]
    if literal_matches := [item for item in objects if f"{item.key}/".startswith(f"{key_pattern}/".lstrip("/"))]:
        return literal_matches
    regex = re.compile(f"{glob_translate(key_pattern)}|{glob_translate(f'{key_pattern}/**')}")
    return [item for item in objects if regex.match(item.key)]


def fetch_object(remote: S3Object, path: Path, max_bytes: int | None = None) -> None:
    """Download `remote` to `path`. Fails if the object has changed since it was listed."""
    with client_for(remote.url) as client, path.open("wb") as file:
        download(client, remote.url, file, remote.etag, max_bytes)


def get_local_name(stem: str, name: str) -> str:
    """Return `stem` with the suffixes that determine the format of the file `name`."""
    return stem + "".join(PurePosixPath(name).suffixes[-2:])


def mirror_objects(pattern: str, download_directory: Path) -> Path:
    """Return a local copy of the current objects of `pattern`, under their keys. It replaces any earlier copy."""
    if not (objects := list_objects(pattern)):
        raise CurationError(f"{pattern} does not exist")
    if invalid := [item for item in objects if {"", ".", ".."} & set(item.key.split("/"))]:
        raise CurationError(f"the key of {invalid[0].url} is not a valid file path")
    versions_directory = download_directory / digest(pattern)[:16]
    current_directory = versions_directory / digest([(item.key, item.etag) for item in objects])[:16]
    versions_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(versions_directory / ".lock"):
        for directory in versions_directory.glob("*/"):
            if directory != current_directory:
                shutil.rmtree(directory)
        for item in objects:
            if not (path := current_directory / item.key).exists():
                fetch_object(item, partial_path := versions_directory / ".part")
                path.parent.mkdir(parents=True, exist_ok=True)
                partial_path.replace(path)
    return current_directory / split_url(get_glob_root(pattern))[1]
