"""Find a row's text, id, URL and crawl in the fields that the common corpora use."""

import codecs
import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from pydantic import field_validator

from curation_platform.ingest.chat import format_messages
from curation_platform.ingest.field_paths import MISSING, FieldPath, Objects, delete_value, get_value, to_object
from curation_platform.ingest.records import BAD_ENCODING, Document, FloatId, Reject, Row
from curation_platform.section import Section
from curation_platform.text.hosts import host_of, named_host

CRAWL_ID = re.compile(r"CC-MAIN-\d{4}-\d{2}(?!\d)")

Role = Literal["text", "id", "url", "crawl"]


def _nest_names(parents: Iterable[str], *names: str) -> tuple[str, ...]:
    return tuple(f"{parent}.{name}" for parent in parents for name in names)


_METADATA = ("metadata", "meta")
_WARC_HEADERS = ("warc_headers", *_nest_names(_METADATA, "warc_headers"))
_DEFAULT_NAMES: dict[Role, tuple[str, ...]] = {
    "text": ("text", "content", "raw_content", "contents", "messages", "conversations", "conversation"),
    "id": (
        "id",
        *_nest_names((*_METADATA, *_WARC_HEADERS), "warc-record-id"),
        *("warc_record_id", "warc-record-id", "doc_id", "docid", "document_id", "_id", "_id.$oid", "uuid"),
        *("identifier", "blob_id", "hexsha"),
        *_nest_names(_METADATA, "id"),
    ),
    "url": (
        "url",
        *_nest_names(_METADATA, "url", "warc-target-uri"),
        *_nest_names(_WARC_HEADERS, "warc-target-uri"),
        *("warc-target-uri", "warc_target_uri", "source_url", "page_url", "uri"),
        *_nest_names(_METADATA, "source_url", "uri"),
    ),
    "crawl": ("dump", "metadata.dump", "warcinfo", "cc_segment", "metadata.cc_segment", "meta.dump", "meta.cc_segment"),
}
# These fields can hold other values, so they count only with a scheme. HPLT uses `u`.
_OPTIONAL_URL_NAMES = ("u",)
_ID_KEYS, _URL_KEYS = {"id", "Id", "ID"}, {"url", "Url", "URL"}  # These become columns, and leave the metadata.
_URL_SCHEMES = ("http://", "https://")
_SCHEMELESS_URL = re.compile(r"(?://)?((?:[\w-]+\.)+[\w-]+\.?(?::\d+)?)(?:[/?#]|$)")


class InputSettings(Section):
    """A field named here replaces the default names. `a.b` is `b` inside `a`, and `a,b` is `a` or else `b`."""

    text_field: str | None = None
    id_field: str | None = None
    url_field: str | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name} is not an encoding") from None
        return name and codecs.lookup(name).name

    def for_evaluation_text(self) -> InputSettings:
        """Also accept the default text fields, because evaluation files need not have the corpus's layout."""
        names = self.text_field and ",".join([self.text_field, *_DEFAULT_NAMES["text"]])
        return self.model_copy(update={"text_field": names})


def get_url_host(url: str | None) -> str | None:
    """Return the normalized host of `url`, which may lack a scheme, as in `example.org/page`."""
    if (host := host_of(url)) or not url:
        return host
    match = _SCHEMELESS_URL.match(url := url.strip(" \t\r\n<>"))
    return named_host(match[1]) if match else host_of(url)


_Paths = list[list[FieldPath]]  # For the text, the id, the URL, the crawl and the optional URL.


class Fields:
    """Field names match in any letter case, and also inside a string that holds a serialized object."""

    def __init__(self, settings: InputSettings) -> None:
        configured = {"text": settings.text_field, "id": settings.id_field, "url": settings.url_field}
        self._names = {
            role: tuple(name.strip() for name in names.split(",")) if (names := configured.get(role)) else defaults
            for role, defaults in _DEFAULT_NAMES.items()
        }
        # Most rows of a file have the same keys, so names are resolved once for each set of keys.
        self._get_paths = lru_cache(maxsize=1024)(self._resolve_paths)
        self._get_nested_paths = lru_cache(maxsize=1024)(self._resolve_nested_paths)

    @property
    def text_names(self) -> tuple[str, ...]:
        return self._names["text"]

    def normalize_column_name(self, heading: str) -> str:
        """Map a heading such as ` Text ` or `URL` to the field name that it matches."""
        heading = heading.strip()
        names = (*self.text_names, self._names["id"][0], self._names["url"][0])
        return next((name for name in names if name.lower() == heading.lower()), heading)

    def has_field(self, row: Row, role: Role) -> bool:
        """Whether `row` has a field for `role`, even one that is null."""
        paths, objects = self._find_paths(row)
        return any(get_value(row, path, objects) is not MISSING for path in paths[list(self._names).index(role)])

    def to_document(self, row: Row) -> Document | Reject:
        """Remove the text, `id` and `url` from `row`. The other fields become the document's metadata."""
        (text_paths, id_paths, url_paths, crawl_paths, optional_url_paths), objects = self._find_paths(row)
        if text_paths and not text_paths[0].nested_keys and type(text := row[text_paths[0].key]) is str and text:
            del row[text_paths[0].key]
        elif isinstance(text := self._pop_text(row, text_paths, objects), Reject):
            return text
        source_id = url = crawl = None
        for path in id_paths:  # Top-level keys are looked up inline, because this runs for every row.
            key, nested_keys = path
            value = get_value(row, path, objects) if nested_keys else row.get(key)
            if source_id := value if type(value) is str else _format_id(value):
                if key in _ID_KEYS and not nested_keys:
                    del row[key]
                break
        for path in url_paths:
            key, nested_keys = path
            if type(value := get_value(row, path, objects) if nested_keys else row.get(key)) is str and value:
                url = value
                if key in _URL_KEYS and not nested_keys:
                    del row[key]
                break
        else:
            for value in (source_id, *[get_value(row, path, objects) for path in optional_url_paths]):
                if type(value) is str and value.startswith(_URL_SCHEMES):
                    url = value
                    break
        for path in crawl_paths:
            if type(value := get_value(row, path, objects)) is str and (match := CRAWL_ID.search(value)):
                crawl = match[0]
                break
        return Document(text, source_id or None, url, crawl, row)

    def _find_paths(self, row: Row) -> tuple[_Paths, Objects]:
        paths, parent_keys = self._get_paths(keys := tuple(row))
        if not parent_keys:
            return paths, {}
        objects = {key: value if type(value := row[key]) is dict else to_object(value) for key in parent_keys}
        return self._get_nested_paths(keys, *map(tuple, objects.values())), objects

    def _resolve_paths(self, keys: tuple[str, ...]) -> tuple[_Paths, list[str]]:
        """Return the paths that a row with `keys` can have, and their parents. A flattened `a.b` is one key."""
        spellings: dict[str, list[str]] = {}
        for key in keys:
            spellings.setdefault(key.strip().lower(), []).append(key)

        def resolve_name(name: str) -> list[FieldPath]:
            if flattened := spellings.get(name.lower()):
                return [FieldPath(key, ()) for key in sorted(flattened, key=lambda key: key != name)]
            parent, _, nested = name.partition(".")
            return [FieldPath(key, tuple(nested.split("."))) for key in spellings.get(parent.lower(), ())]

        name_lists = (*self._names.values(), _OPTIONAL_URL_NAMES)
        paths = [[path for name in names for path in resolve_name(name)] for names in name_lists]
        return paths, sorted({path.key for role_paths in paths for path in role_paths if path.nested_keys})

    def _resolve_nested_paths(self, keys: tuple[str, ...], *object_keys: tuple[str, ...]) -> _Paths:
        """Drop the paths whose second key is not in `object_keys`, the keys of each parent."""
        paths, parent_keys = self._get_paths(keys)
        present = {
            (parent, str(key).lower()) for parent, keys in zip(parent_keys, object_keys, strict=True) for key in keys
        }
        return [
            [path for path in role_paths if not path.nested_keys or (path.key, path.nested_keys[0].lower()) in present]
            for role_paths in paths
        ]

    def _pop_text(self, row: Row, paths: list[FieldPath], objects: Objects) -> str | Reject:
        """Take the first text that is not empty: a table that joins two corpora has the columns of both."""
        values = []
        for path in paths:
            if (value := get_value(row, path, objects)) is MISSING:
                continue
            if isinstance(value, bytes):  # A Parquet column with no string type.
                try:
                    value = value.decode()
                except UnicodeDecodeError:
                    return BAD_ENCODING
            elif isinstance(value, list) and (conversation := format_messages(value)) is not None:
                value = conversation
            if isinstance(value, str) and value:
                delete_value(row, (path.key, *path.nested_keys))
                return value
            values.append(value)
        if other_types := [type(value).__name__ for value in values if value not in (None, "")]:
            return Reject(
                "text_not_string", f"the text is of type {other_types[0]}, not a string or a list of messages"
            )
        if values:
            return Reject("empty_text" if "" in values else "null_text")
        keys = ", ".join(key[:40] for key in list(row)[:8]) or "no field"
        detail = f"expected the field {self.text_names[0]}, found {keys}; name it with input.text_field"
        return Reject("no_text_field", detail)


def _format_id(value: object) -> str | None:
    match value:
        case None | dict() | list():
            return None
        case float():
            return FloatId(value) if math.isfinite(value) else None
        case bytes():
            text = value.decode(errors="replace")
            return text if text.isprintable() and "\ufffd" not in text else value.hex()
    return None if value is MISSING else str(value)
