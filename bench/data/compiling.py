"""Decorators that compile a function with Numba, and keep the machine code on disk for the next process."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numba import njit

from bench.hashing import digest

Function = Callable[..., Any]


def compiler(calls_into: Iterable[Path] = (), **options: Any) -> Callable[[Function], Function]:
    """Make a decorator that compiles a function when it is first called.

    Args:
        calls_into: The other source files whose compiled functions it calls. Numba's cache notices edits only to a
            function's own file, so a hash of these goes into the function's name.
        **options: Further options for `numba.njit`.
    """
    version = digest([path.read_text("utf-8") for path in sorted(calls_into)])[:8]

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{version}"
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no folder to which it may write its cache.
            return njit(nogil=True, **options)(function)

    return decorate


compiled = compiler()
"""The decorator for a function that calls no compiled function of another file."""
