"""Compile a function with Numba, which keeps the result on disk where it can."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numba import njit

from bench.hashing import digest

Function = Callable[..., Any]


def compiler(calls_into: Iterable[Path] = (), **options: Any) -> Callable[[Function], Function]:
    """Numba's cache sees edits to a function's own file only. So the other files that it uses go into its name."""
    version = digest([path.read_text("utf-8") for path in sorted(calls_into)])[:8]

    def compile_(function: Function) -> Function:
        function.__qualname__ += f"_{version}"
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # no folder for the cache is writable
            return njit(nogil=True, **options)(function)

    return compile_


compiled = compiler()
