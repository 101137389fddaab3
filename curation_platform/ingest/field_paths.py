"""Look up a nested field of a row, in any letter case and inside serialized objects."""

import ast
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic_core import from_json

from curation_platform.ingest.records import Row

MISSING = object()
_MAX_PYTHON_LITERAL_LENGTH = 1 << 16

Objects = dict[str, Row]  # The fields of a row that nested paths start from.


class FieldPath(NamedTuple):
    key: str  # As the row spells it.
    nested_keys: tuple[str, ...]


def get_value(row: Row, path: FieldPath, objects: Objects) -> Any:
    key, nested_keys = path
    if not nested_keys:
        return row.get(key, MISSING)
    value: Any = objects[key]
    for key in nested_keys:
        parent = value if type(value) is dict else to_object(value)
        value = parent[key] if key in parent else parent.get(_find_spelling(parent, key), MISSING)
    return value


def _find_spelling(parent: Row, name: str) -> str:
    return name if name in parent else _get_spellings(tuple(parent)).get(name.lower(), name)


@lru_cache(maxsize=1024)
def _get_spellings(keys: tuple[str, ...]) -> dict[str, str]:
    return {str(key).lower(): key for key in keys}


def to_object(value: object) -> Row:
    value = _deserialize_object(value) if isinstance(value, str) and value.startswith("{") else value
    return value if isinstance(value, dict) else {}


def _deserialize_object(text: str) -> object:
    """Parse JSON, or the Python `repr` that RedPajama and pandas write for a dict."""
    with suppress(ValueError):
        return from_json(text)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(text) if len(text) <= _MAX_PYTHON_LITERAL_LENGTH else None
    return None


def delete_value(parent: object, keys: tuple[str, ...]) -> None:
    if isinstance(parent, dict):
        if keys[1:]:
            delete_value(parent[_find_spelling(parent, keys[0])], keys[1:])
        else:
            del parent[_find_spelling(parent, keys[0])]
