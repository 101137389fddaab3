"""Decide which files beside the data hold no data, and count them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from curation_platform.ingest.formats import HTML_SUFFIXES, SINGLE_DOCUMENT_SUFFIXES, get_format_suffix
from curation_platform.ingest.streams import split_suffixes

TOOL_FILE = "tool metadata"
DOCUMENTATION = "documentation"
NOT_TEXT = "media or web asset"
UNKNOWN_FORMAT = "unknown format"
NOT_A_REGULAR_FILE = "link or special file"

_TOOL_DIRECTORY = re.compile(r"\.(?!\.?$).*|__MACOSX|__pycache__|_(delta_log|change_data|spark_metadata|temporary)")
# AppleDouble files, editors' lock files, partial downloads of `curate fetch`, and the files of `save_to_disk`.
_TOOL_FILE = re.compile(
    r"(\._|\.#|\.~|~\$|\.part-).*|thumbs\.db|desktop\.ini|dataset_(infos?|dict)\.json"
    r"|cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow|(md5|sha\d+)sums?|.*\.(crc|md5|sha\d+|lock)",
    re.I,
)
_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e)([._-][a-z]{2}([_-][a-z]{2,4})?)?(\.(md|markdown|txt|rst|html?))?", re.I
)
_ASSET_SUFFIX = re.compile(
    r"\.(css|js|mjs|map|wasm|webmanifest|woff2?|[ot]tf|eot|png|jpe?g|gif|svg|webp|avif|ico|bmp|tiff?"
    r"|mp[34]|m4a|wav|flac|og[gv]|opus|webm|mov|avi)"
)
_PARTIAL_DOWNLOAD_SUFFIXES = (".part", ".partial", ".crdownload", ".tmp")
_MAX_EXAMPLES = 3


def is_tool_directory(name: str) -> bool:
    return _TOOL_DIRECTORY.fullmatch(name) is not None


def get_skip_reason(name: str, named_directories: Collection[str] = ()) -> str | None:
    """Return why the file at the relative path `name` is skipped, whatever its neighbors are, or None.

    `named_directories` are those that the user wrote in a glob.
    """
    *directories, file_name = name.split("/")
    in_tool_directory = any(is_tool_directory(part) and part not in named_directories for part in directories)
    if in_tool_directory or _TOOL_FILE.fullmatch(file_name):
        return TOOL_FILE
    if get_format_suffix(file_name):
        return None
    suffix = split_suffixes(file_name)[0]
    if file_name.startswith(".") or (file_name.startswith("_") and not suffix):
        return TOOL_FILE
    if _ASSET_SUFFIX.fullmatch(suffix):
        return NOT_TEXT
    if suffix not in _PARTIAL_DOWNLOAD_SUFFIXES and _DOCUMENTATION.match(file_name):
        return DOCUMENTATION
    return UNKNOWN_FORMAT if file_name.startswith("_") and suffix not in _PARTIAL_DOWNLOAD_SUFFIXES else None


def is_documentation(file_name: str) -> bool:
    """Whether the file is a README or a license. It describes files of records, but is one of many text files."""
    return _DOCUMENTATION.fullmatch(file_name) is not None


def holds_records(file_name: str) -> bool:
    return get_format_suffix(file_name) not in (None, *SINGLE_DOCUMENT_SUFFIXES)


def find_skipped_files(names: Iterable[str], named_directories: Collection[str] = ()) -> dict[str, str]:
    """Return the reason for each skipped file among the relative paths `names` of one input."""
    reasons = {name: get_skip_reason(name, named_directories) for name in names}
    for name in reasons:
        if name.rpartition("/")[2] == "state.json" and f"{name.removesuffix('state.json')}dataset_info.json" in reasons:
            reasons[name] = TOOL_FILE
    remaining = {name: name.rpartition("/")[2] for name, reason in reasons.items() if reason is None}
    if any(map(holds_records, remaining.values())):
        reasons |= {name: DOCUMENTATION for name, file_name in remaining.items() if is_documentation(file_name)}
    return {name: reason for name, reason in reasons.items() if reason} | _find_website_files(remaining)


def _find_website_files(file_names: dict[str, str]) -> dict[str, str]:
    """A saved website has files of any type. Elsewhere, an unknown format is an error, or a download in progress."""
    unknown = [name for name, file_name in file_names.items() if get_format_suffix(file_name) is None]
    unknown = [name for name in unknown if not name.endswith(_PARTIAL_DOWNLOAD_SUFFIXES)]
    if not unknown:
        return {}
    pages = (name for name, file_name in file_names.items() if get_format_suffix(file_name) in HTML_SUFFIXES)
    site_directories = {PurePosixPath(name).parent for name in pages}
    return {name: UNKNOWN_FORMAT for name in unknown if not site_directories.isdisjoint(PurePosixPath(name).parents)}


@dataclass
class SkippedFiles:
    """The number of skipped files and a few of their names, by reason."""

    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def add_file(self, name: str, reason: str) -> None:
        self.add_all(SkippedFiles({reason: 1}, {reason: [name]}))

    def add_all(self, other: SkippedFiles) -> None:
        for reason, count in other.counts.items():
            self.counts[reason] = self.counts.get(reason, 0) + count
            self.examples[reason] = [*self.examples.get(reason, ()), *other.examples[reason]][:_MAX_EXAMPLES]

    def format_reason(self, reason: str) -> str:
        count, examples = self.counts[reason], self.examples[reason]
        return f"{count:,} {reason} ({', '.join([*examples, '…'] if count > len(examples) else examples)})"

    def __str__(self) -> str:
        return "; ".join(map(self.format_reason, sorted(self.counts)))
