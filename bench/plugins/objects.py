"""A fingerprint of a class or function that was handed to `bench.run`, and so was not read from a plug-in file."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import torch

from bench.hashing import digest, fingerprint
from bench.plugins.source import is_library

_PLAIN = (type(None), bool, int, float, str, bytes, Path)


def code_hash(thing: Any) -> str:
    """Of its code as far as Python can still show it, and of the values that it was made with.

    Those are a partial's arguments, a closure's variables and an object's attributes. Globals are not among them,
    because the first release left them out, and its fingerprints must hold.
    """
    return fingerprint(list(_parts(thing, [])))


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except OSError:
        return function.__code__.co_code.hex() + repr(
            [c for c in function.__code__.co_consts if type(c) is not CodeType]
        )


def _is_users(function: Any) -> bool:
    return not (function.__module__ or "").startswith(("bench.", "torch", "dataclasses"))


def _parts(thing: Any, seen: list[Any]) -> Iterator[str]:
    if isinstance(thing, _PLAIN):
        yield repr(thing)
        return
    if any(thing is other for other in seen):
        return
    seen.append(thing)
    if isinstance(thing, type):
        members = (value for base in thing.__mro__ for value in vars(base).values())
        own = [function for function in members if inspect.isfunction(function) and _is_users(function)]
        yield from map(_source, own)
        yield from (part for function in own for part in _captured(function, seen))
        if not own and len(seen) > 1:
            yield thing.__qualname__
    elif inspect.isfunction(thing):
        yield from [_source(thing), *_captured(thing, seen)] if _is_users(thing) else [thing.__qualname__]
    elif isinstance(thing, torch.Tensor | np.ndarray):
        with suppress(TypeError, ValueError, RuntimeError):  # a lazy parameter has no values yet
            yield digest(thing.numpy(force=True) if isinstance(thing, torch.Tensor) else thing)
    else:
        yield from (part for value in _contents(thing) for part in _parts(value, seen))


def _captured(function: Any, seen: list[Any]) -> Iterator[str]:
    """What a function made inside another took from it."""
    code = function.__code__
    if "<locals>" not in function.__qualname__ and function.__name__ != "<lambda>":
        return
    if code.co_filename.startswith("<string>") or is_library(Path(code.co_filename)):
        return
    for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        yield from _parts(value, seen)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield from _parts(cell.cell_contents, seen)


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, partial):
        return [thing.func, thing.args, dict(sorted(thing.keywords.items()))]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, dict):
        return [part for item in thing.items() for part in item]
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, torch.nn.Module):
        return [type(thing), repr(thing), dict(thing.state_dict())]
    if inspect.ismodule(thing) or inspect.isbuiltin(thing):
        return [thing.__name__]
    if hasattr(thing, "__dict__") and not is_library(
        Path(getattr(inspect.getmodule(type(thing)), "__file__", None) or ".")
    ):
        return [type(thing), vars(thing)]
    return [re.sub(r" at 0x\w+", "", repr(sorted(map(repr, thing)) if isinstance(thing, set | frozenset) else thing))]
