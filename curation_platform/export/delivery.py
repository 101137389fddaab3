"""Bring a user's folder up to date with an export, and harm nothing else in it.

A file is the export's only while its name and hash are in a manifest that an export left there. New files wait in a
hidden folder until all are written. The manifest is away while they move in, and returns last.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from curation_platform.errors import CurationError
from curation_platform.export.places import Place
from curation_platform.hashing import hash_bytes

FORMAT_VERSION = 1
MANIFEST = "export.json"
_UNFINISHED = ".export-unfinished"
# Only such names are ever deleted, whatever a manifest says.
_OWN_NAME = re.compile(r"README\.md|(token_map/)?train-\d+-of-\d+[.a-z]+")


class File(NamedTuple):
    xxh3_128: str
    size: int
    read: Callable[[], bytes]

    @classmethod
    def of(cls, data: bytes) -> File:
        return cls(hash_bytes(data), len(data), lambda: data)


class Changes(NamedTuple):
    written: int
    unchanged: int
    removed: int


def deliver(place: Place, files: Mapping[str, File], facts: Mapping[str, Any]) -> Changes:
    """`facts` go into the manifest, beside the list of files."""
    listed = {name: {"bytes": file.size, "xxh3_128": file.xxh3_128} for name, file in files.items()}
    manifest = File.of(json.dumps({"format_version": FORMAT_VERSION, **facts, "files": listed}, indent=1).encode())
    with place.locked():
        own = own_files(place)
        present = {name: found for name in {*files, *own} if (found := place.hash(name))}
        due = {name: file for name, file in files.items() if present.get(name) != file.xxh3_128}
        stale = sorted(present.keys() - files.keys())
        for name in (*due, *stale):
            if name in present and present[name] not in own.get(name, ()):
                why = "has been changed since it was exported" if name in own else "is not from an export"
                raise CurationError(f"{place}/{name} {why}; move it away, or export to another folder")
        if due or stale or place.hash(MANIFEST) != manifest.xxh3_128:
            _swap(place, due, stale, manifest)
        place.clear(_UNFINISHED)
    return Changes(len(due), len(files) - len(due), len(stale))


def own_files(place: Place) -> dict[str, set[str]]:
    """The hashes that earlier exports, finished or not, gave each name."""
    own: dict[str, set[str]] = {}
    for path in filter(place.hash, (MANIFEST, *(name for name in place.list(_UNFINISHED) if name.endswith(".json")))):
        try:
            manifest = json.loads(place.get(path) or b"")
            if (version := manifest["format_version"]) != FORMAT_VERSION:
                raise CurationError(
                    f"{place}/{path} has format version {version}, and this release reads {FORMAT_VERSION}"
                )
            for name in filter(_OWN_NAME.fullmatch, manifest["files"]):
                own.setdefault(name, set()).add(manifest["files"][name]["xxh3_128"])
        except (ValueError, LookupError, TypeError) as error:
            raise CurationError(
                f"{place}/{path} is not from an export; move it away, or export to another folder"
            ) from error
    return own


def _swap(place: Place, due: Mapping[str, File], stale: list[str], manifest: File) -> None:
    staged = {name: _stage(place, hash_bytes(name.encode()), file) for name, file in due.items()}
    place.move(_stage(place, "manifest", manifest), intent := f"{_UNFINISHED}/{manifest.xxh3_128}.json")
    if place.hash(MANIFEST):
        place.move(MANIFEST, f"{_UNFINISHED}/{hash_bytes(place.get(MANIFEST) or b'')}.json")
    for name in stale:
        place.delete(name)
    for name, waiting in staged.items():
        place.move(waiting, name)
    place.move(intent, MANIFEST)


def _stage(place: Place, name: str, file: File) -> str:
    if place.hash(waiting := f"{_UNFINISHED}/{name}") != file.xxh3_128:
        place.write(waiting, file.read())
    return waiting
