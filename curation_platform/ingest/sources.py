"""A named source of documents: its paths, and what kind of text it is."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

from curation_platform.errors import CurationError
from curation_platform.ingest.discovery import SnapshotFiles, find_snapshots, has_files

Kind = Literal["web", "code", "papers", "books", "synthetic"]


class Source(BaseModel, frozen=True):
    paths: tuple[str, ...]
    name: str = "web"
    kind: Kind = "web"
    snapshot: str | None = None  # From --snapshot.

    def list_snapshots(self) -> SnapshotFiles:
        """Return the files by snapshot. There are none if a path was deleted, as is usual once it has been read."""
        return find_snapshots(self.paths, self.snapshot) if self.exists() else SnapshotFiles()

    def covers(self, other: Source) -> bool:
        """Whether every path of `other` is one of this source's paths, or inside one."""
        return bool(other.paths) and all(
            any(Path(other_path).is_relative_to(path) for path in self.paths) for other_path in other.paths
        )

    def exists(self) -> bool:
        return bool(self.paths) and all(map(has_files, self.paths))


def parse_source(option: str) -> tuple[str, Kind, str]:
    """Parse `NAME=PATH[:KIND]`. KIND defaults to NAME if that is a kind, and otherwise to `web`."""
    name, _, path = option.partition("=")
    if not (name and path) or "/" in name:
        raise CurationError(f"--source takes NAME=PATH[:KIND], not {option}")
    kinds: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
    prefix, colon, suffix = path.rpartition(":")
    if suffix in kinds and colon:
        return name, kinds[suffix], prefix
    if colon and suffix.isalpha() and not Path(path).exists():
        raise CurationError(f"{suffix} is not a kind of source; the kinds are {', '.join(kinds)}")
    return name, kinds.get(name, "web"), path
