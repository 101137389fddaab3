"""Expand the paths that a user names into files, each with its snapshot and its input-relative name."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from curation_platform.errors import CurationError
from curation_platform.ingest.fields import CRAWL_ID
from curation_platform.ingest.s3 import S3Object, get_glob_root, list_objects
from curation_platform.ingest.skipping import SkippedFiles, find_skipped_files, is_tool_directory
from curation_platform.s3 import is_remote

HOME_MARKER = ".curation-home"
_HUB_CACHE = re.compile(r"/datasets--[^/]+?--([^/]+)/snapshots/")


class InputFile(NamedTuple):
    path: Path
    name: str  # Relative to the input, so that moving a corpus changes no doc_id.
    default_snapshot: str
    remote: S3Object | None = None  # If set, `path` is only a name.
    skip_reason: str | None = None

    def stat(self) -> tuple[int, float]:
        """Return the size and the change time. A copy can keep its source's modification time."""
        if self.remote:
            return self.remote.size, self.remote.modified_time
        return (stat := self.path.stat()).st_size, stat.st_ctime


class SnapshotFiles(dict[str, list[InputFile]]):
    """The files to read by snapshot, in natural order. `skipped` counts the other files, by snapshot."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped: dict[str, SkippedFiles] = defaultdict(SkippedFiles)


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Sort `names` with 2 before 10."""

    def get_sort_key(name: str) -> tuple[list[int | str], str]:
        parts = re.split(r"(\d+)", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    return sorted(names, key=get_sort_key)


def to_absolute_path(path: str) -> str:
    if path.startswith("hf://"):
        return path
    if is_remote(path):
        return path.rstrip("/")
    if "://" in path:
        raise CurationError(f"cannot read {path}; name a local path, hf:// or s3://")
    return os.path.normpath(Path(path).expanduser().absolute())


def has_files(pattern: str) -> bool:
    """Whether the path or glob `pattern` still has a file that is not skipped."""
    return any(file.skip_reason is None for file in scan_files(pattern) or ())


def list_files(pattern: str) -> list[InputFile]:
    """Return the files to read for one file, directory or glob."""
    return [file for file in _scan_existing_files(pattern) if file.skip_reason is None]


def scan_files(pattern: str) -> list[InputFile] | None:
    """Return every file of `pattern` outside a home, skipped or not, or None if `pattern` matches nothing."""
    objects: dict[Path, S3Object] = {}
    if is_remote(pattern):
        objects = {Path("/s3", item.bucket, item.key): item for item in list_objects(pattern, HOME_MARKER)}
        root, matches = Path("/s3", get_glob_root(pattern).removeprefix("s3://")), list(objects)
    else:
        root, matches = _expand_glob(pattern)
    if not matches:
        return None
    if root in objects or root.is_file():  # A file that is named directly is never skipped.
        name, stem = _make_printable(root.name), _make_printable(root.name.partition(".")[0] or root.name)
        return [InputFile(root, name, stem, objects.get(root))]
    paths = sorted(objects or {file for match in matches for file in _walk_files(match)})
    files = [_create_input_file(root, path) for path in paths]
    reasons = find_skipped_files((file.name for file in files), named_directories=Path(pattern).parts)
    return [file._replace(remote=objects.get(file.path), skip_reason=reasons.get(file.name)) for file in files]


def count_skipped_files(files: Iterable[InputFile]) -> SkippedFiles:
    skipped = SkippedFiles()
    for file in files:
        if file.skip_reason:
            skipped.add_file(file.name, file.skip_reason)
    return skipped


def _scan_existing_files(pattern: str) -> list[InputFile]:
    if (files := scan_files(pattern)) is None:
        raise CurationError(f"{pattern} does not exist")
    if all(file.skip_reason for file in files):
        raise CurationError(
            f"{pattern} holds no files" + f" to read; skipped {count_skipped_files(files)}" * bool(files)
        )
    return files


def _expand_glob(pattern: str) -> tuple[Path, list[Path]]:
    """Return the directory that names are relative to, and the paths that `pattern` matches."""
    if (path := Path(pattern)).exists():
        return path, [path]
    root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
    matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    parents = {parent for match in matches for parent in match.parents} - {root, *root.parents}
    homes = {parent for parent in parents if (parent / HOME_MARKER).exists()}
    return root, [match for match in matches if homes.isdisjoint(match.parents)]


def _walk_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif not (path / HOME_MARKER).exists():
        for child in path.iterdir():
            if not (is_tool_directory(child.name) and child.is_dir()):
                yield from _walk_files(child)
            elif not (child / HOME_MARKER).exists():  # Only counted, so links and permission errors are ignored.
                yield from (directory / name for directory, _, names in child.walk() for name in names)


def _create_input_file(root: Path, path: Path) -> InputFile:
    parts = path.parts[len(root.parts) :]
    snapshot = parts[0] if len(parts) > 1 else root.name
    return InputFile(path, _make_printable("/".join(parts)), _make_printable(snapshot))


def _make_printable(name: str) -> str:
    """A file name need not be UTF-8, and a stored string must be."""
    return os.fsencode(name).decode(errors="backslashreplace")


def find_snapshots(patterns: Sequence[str], snapshot: str | None) -> SnapshotFiles:
    """Group the files of `patterns` by snapshot. `snapshot` overrides the names that their paths give."""
    if len({Path(pattern).parent for pattern in patterns}) > 1 and all(Path(path).is_file() for path in patterns):
        # The shell has expanded `crawl/*/*.jsonl`, which has the same meaning as in quotes.
        root = Path(os.path.commonpath(patterns))
        files = [_create_input_file(root, Path(pattern)) for pattern in sorted(patterns)]
    else:
        files = [file for pattern in sorted(patterns) for file in _scan_existing_files(pattern)]
    # A file that is named twice, or through a link such as `latest`, is read once, under its real path.
    resolved = [(file, file.path if file.skip_reason else file.path.resolve()) for file in files]
    distinct: dict[Path, InputFile] = {}
    for file, real_path in sorted(resolved, key=lambda pair: (bool(pair[0].skip_reason), pair[0].path != pair[1])):
        distinct.setdefault(real_path, file)
    to_read: dict[str, list[InputFile]] = defaultdict(list)
    skipped = []
    for file in distinct.values():
        path_ids = CRAWL_ID.findall(str(file.path)) or _HUB_CACHE.findall(str(file.path))
        # Inside a crawl's own directory, a name does not depend on which of its segments were given.
        if path_ids and (match := re.search(f".*/({path_ids[-1]}/.+)", file.path.as_posix())):
            file = file._replace(name=_make_printable(match[1]))
        file_snapshot = snapshot or (path_ids[-1] if path_ids else file.default_snapshot)
        if file.skip_reason:
            skipped.append((file_snapshot, file.name, file.skip_reason))
        else:
            to_read[file_snapshot].append(file)
    result = SnapshotFiles()
    result.update((name, _make_names_distinct(to_read[name], name)) for name in sort_naturally(to_read))
    for file_snapshot, name, reason in skipped:  # A file in no snapshot, such as a README, counts for the first.
        result.skipped[file_snapshot if file_snapshot in result else next(iter(result))].add_file(name, reason)
    return result


def strip_snapshot_prefix(name: str, snapshot: str) -> str:
    """Return the file name in a doc_id, which is the same whether the input is `crawl/` or `crawl/snapshot-1/`."""
    return name.removeprefix(f"{snapshot}/")


def _make_names_distinct(files: list[InputFile], snapshot: str) -> list[InputFile]:
    """Two inputs can each have a `part-0`. Names then start at the nearest directory that distinguishes them."""
    common = Path(os.path.commonpath([file.path for file in files]))
    while len({strip_snapshot_prefix(file.name, snapshot) for file in files}) < len(files):
        files = [file._replace(name=file.path.relative_to(common).as_posix()) for file in files]
        if common == common.parent:
            raise CurationError(f"two files of the snapshot {snapshot} have the same name; rename one")
        common = common.parent
    return sorted(files, key=lambda file: file.name)
