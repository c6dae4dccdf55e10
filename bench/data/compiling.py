"""Compile a function with Numba, which keeps the result on disk where it can."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's cache sees edits to the function's own file only, so it must call no compiled function of another."""
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:  # no folder for the cache is writable
        return njit(nogil=True)(function)
