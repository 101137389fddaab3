"""The record types that every reader yields, and the size limit that they share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from io import BufferedReader
from typing import Any, NamedTuple

MAX_RECORD_BYTES = 64 << 20

# A file with many such rejects is not in the format that its name states. A file with many empty texts can be.
UNREADABLE_REASONS = frozenset(
    {
        "invalid_json",
        "not_an_object",
        "invalid_csv",
        "extra_cells",
        "invalid_warc",
        "bad_encoding",
        "bad_http",
        "bad_value",
        "no_text_field",
        "text_not_string",
    }
)


class FloatId(str):
    """An id that was formatted from a float, and so can differ from the literal in the file."""


@dataclass(slots=True)
class Document:
    text: str
    source_id: str | None = None
    url: str | None = None
    crawl: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    links: frozenset[tuple[str, str]] = frozenset()


class Links(NamedTuple):
    """A record with a page's links and none of its text. It is neither a document nor a reject."""

    links: frozenset[tuple[str, str]]


class Reject(NamedTuple):
    reason: str
    detail: str | None = None

    @property
    def unreadable(self) -> bool:
        return self.reason in UNREADABLE_REASONS


class SkippedMember(NamedTuple):
    """A member of an archive that is not read. It is counted as a skipped file, not as a record."""

    reason: str


Record = Document | Links | Reject | SkippedMember
Row = dict[str, Any]
RowConverter = Callable[[Row], Document | Reject]

TOO_LARGE = Reject("too_large", f"a record may have {MAX_RECORD_BYTES >> 20} MiB")
BAD_ENCODING = Reject("bad_encoding", "not UTF-8; save it as UTF-8, or set input.encoding")


@dataclass(frozen=True)
class Format[Raw]:
    """`split` is cheap and sequential. `parse` is costly, and is distributed over workers."""

    split: Callable[[BufferedReader], Iterator[tuple[int, int, Raw | Reject]]]  # position, size in bytes, record
    parse: Callable[[Raw], Record]
    shard_bytes: int = 16 << 20
