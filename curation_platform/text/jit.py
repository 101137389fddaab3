"""Compilation options for the helpers of loops over tokens."""

from collections.abc import Callable
from typing import cast

from numba import njit


def njit_without_allocation[F: Callable[..., object]](function: F) -> F:
    """Compile a function that creates no array, without reference counting, and inline it into its callers.

    Otherwise each call that passes a `Tokens` updates six atomic reference counts, which costs more than its work.
    """
    return cast(F, njit(cache=True, forceinline=True, _nrt=False)(function))  # type: ignore[call-overload]
