"""A piece of work is a `functools.partial` with keyword arguments, and is named by those arguments.

The function that does the work sees nothing else, so no setting can change a result and miss its name.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from curation_platform.store.manifest import Manifest


@dataclasses.dataclass(frozen=True)
class Unnamed[T]:
    """An argument that other arguments already determine, such as a path beside the file's hash."""

    value: T


def describe(value: Any) -> Any:
    """The JSON that names a value."""
    match value:
        case Unnamed():
            return None
        case Manifest():
            return value.fingerprint
        case partial():
            if value.args:
                raise TypeError("work takes keyword arguments only")
            return {"function": value.func.__name__, **describe(value.keywords)}
        case BaseModel():
            return describe(dict(value))
        case Mapping():
            return {key: describe(item) for key, item in value.items()}
        case list() | tuple():
            return [describe(item) for item in value]
        case str() | int() | float() | None:
            return value
    if dataclasses.is_dataclass(value):
        return describe(vars(value))
    if hasattr(value, "base_type"):  # A Polars data type.
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot name a piece of work")


def names_a_gpu(description: Any) -> bool:
    """A task sees only its arguments, so one that uses a GPU has that device among them."""
    if isinstance(description, dict):
        return description.get("device") == "cuda" or any(map(names_a_gpu, description.values()))
    return isinstance(description, list) and any(map(names_a_gpu, description))


def manifests_in(value: Any) -> Iterator[Manifest]:
    if isinstance(value, Manifest):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from manifests_in(item)
