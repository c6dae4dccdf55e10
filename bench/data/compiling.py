"""Decorators that compile a function with Numba, and keep the machine code on disk for the next process."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba import njit

from bench.hashing import digest

Function = Callable[..., Any]

_LONGEST_WAIT_SECONDS = 60
"""After this long a process compiles for itself. The one that it waits for may have been suspended."""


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
        # Nothing calls these functions from C, and the entry point for that takes time to compile.
        compile_with = partial(njit, nogil=True, no_cfunc_wrapper=True, **options)
        try:
            dispatcher: Any = compile_with(cache=True)(function)
        except RuntimeError:  # Numba found no folder to which it may write its cache.
            return compile_with()(function)
        lock_path = Path(dispatcher.stats.cache_path, f"{function.__module__}.{function.__name__}.lock")
        dispatcher.compile = partial(_compile_in_turn, lock_path, dispatcher.compile)
        return dispatcher

    return decorate


def _compile_in_turn(lock_path: Path, load_or_compile: Function, signature: Any) -> Any:
    """Let one process at a time compile a function. The workers of a first run would otherwise all do the same work."""
    with ExitStack() as stack:
        with suppress(OSError):  # Some file systems have no locks, and this one only saves time.
            stack.enter_context(FileLock(lock_path, timeout=_LONGEST_WAIT_SECONDS))
        return load_or_compile(signature)


compiled = compiler()
"""The decorator for a function that calls no compiled function of another file."""
