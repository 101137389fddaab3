"""A worker keeps one large model loaded between tasks: whichever it used last."""

import gc
from collections.abc import Callable, Hashable
from typing import Any

_loaded: dict[Hashable, Any] = {}


def resident[*Arguments, T](load: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """`load(*arguments)`, unless that is already loaded. What was loaded before is freed first."""
    if (load, arguments) not in _loaded:
        if _loaded:
            _loaded.clear()
            gc.collect()
        _loaded[load, arguments] = load(*arguments)
    model: T = _loaded[load, arguments]
    return model
