"""The settings as typed run configuration. The home remembers those that a run gives, as it does `--set`."""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import dagster as dg
from pydantic import BaseModel

from curation_platform.config import Choices, Settings, flatten


def _fields(section: BaseModel, prefix: str = "") -> dict[str, dg.Field]:
    """None is required, and none has a default: what a run leaves out stays as the home has it."""
    fields = {}
    for name, value in section:
        if isinstance(value, BaseModel):
            fields[name] = dg.Field(_fields(value, f"{prefix}{name}_"), is_required=False)
        else:
            kind = dg.Noneable(_config_type(type(section).model_fields[name].annotation, prefix + name))
            fields[name] = dg.Field(kind, is_required=False, description=f"Default: {value}. null restores it.")
    return fields


def _config_type(annotation: Any, name: str) -> Any:
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part is not type(None)]
    if origin is Literal:
        return dg.Enum(name, [dg.EnumValue(part) for part in parts])
    if origin is tuple:
        return dg.Array(_config_type(parts[0], name))
    if origin is dict:
        return dg.Map(str, dg.Noneable(_config_type(parts[1], name)))  # type: ignore[no-untyped-call]
    if origin in (Union, UnionType, Annotated):
        # Dagster has no type for a number or a word. The settings' own validation checks those.
        return _config_type(parts[0], name) if len(parts) == 1 or origin is Annotated else dg.Any
    return annotation


_SCHEMA = {name: field for name, field in _fields(Settings()).items() if name != "store"}


@dg.resource(config_schema=_SCHEMA, description=__doc__)
def launchpad(context: dg.InitResourceContext) -> Choices:
    return flatten(context.resource_config)
