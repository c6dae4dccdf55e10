"""Hashing a class or function that was handed to `bench.run`, and so was not read from a plug-in file."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

from bench.hashing import digest, fingerprint
from bench.plugins.built_in import inherited_versions, is_built_in_module
from bench.plugins.code import code_of
from bench.plugins.libraries import is_library
from bench.training.defense import Defense

_PLAIN_TYPES = (type(None), bool, int, float, str, bytes, Path)
# A global of any other type, such as a list, is more often data or a log than a setting.
_SETTING_TYPES = (*_PLAIN_TYPES, tuple, dict, type, FunctionType)


def code_hash(value: Any) -> str:
    """Hash the code of a class, function or callable object, as far as Python can still show it.

    The values that it was made with or reads count too: a partial's arguments, a closure's variables, an object's
    attributes and the settings among a function's globals. A built-in defense or attack counts by its version.

    Args:
        value: A defense or attack class, or whatever builds a user's model.

    Returns:
        A short hash.
    """
    return fingerprint(list(_describe(value, {})))


def _describe(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    """Yield the texts that are hashed for a value. `seen` holds what was described already, which ends any cycle."""
    if isinstance(value, _PLAIN_TYPES):
        yield repr(value)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value

    if isinstance(value, type):
        members = _class_members(value)
        if members:
            yield from _describe(members, seen)
        else:
            yield value.__qualname__
        for name, version in sorted(inherited_versions(value)):
            yield f"{name} v{version}"
    elif inspect.isfunction(value):
        if _is_users_code(value):
            yield _function_code(value)
            yield from _describe(_captured_values(value), seen)
        else:
            yield value.__qualname__
    elif isinstance(value, torch.Tensor | np.ndarray):
        # A lazy parameter has no values yet.
        with suppress(TypeError, ValueError, RuntimeError):
            yield digest(value.numpy(force=True) if isinstance(value, torch.Tensor) else value)
    else:
        for part in _contents(value):
            yield from _describe(part, seen)


def _is_users_code(definition: Any) -> bool:
    """Return whether a class or function is defined outside Leakboard and torch."""
    module = definition.__module__ or ""
    return not module.startswith(("bench.", "torch", "dataclasses")) and not is_built_in_module(module)


def _class_members(cls: type) -> list[Any]:
    """Return the methods and the public constants that the user's code gives a class."""
    # These only describe a defense, and change none of its results.
    ignored = ("ranges", "title", "summary", "source") if issubclass(cls, Defense) else ("ranges",)
    members = []
    for base in filter(_is_users_code, cls.__mro__):
        for name, member in vars(base).items():
            is_constant = isinstance(member, _PLAIN_TYPES) and not name.startswith("_") and name not in ignored
            if is_constant or inspect.isfunction(member):
                members.append(member)
    return members


def _function_code(function: Any) -> str:
    """Return a function's code from its source text, or from its bytecode if there is no text."""
    # The source of a lambda is the whole line in which it stands.
    if function.__name__ != "<lambda>":
        with suppress(OSError, SyntaxError):
            return code_of(textwrap.dedent(inspect.getsource(function)))
    compiled = []
    for code in _nested_code(function.__code__):
        constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
        compiled.append((code.co_code, code.co_names, constants))
    return repr(compiled)


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of all functions that are defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _captured_values(function: Any) -> list[Any]:
    """Return what a function takes from around it: global settings, variables of its closure and its defaults."""
    if is_library(Path(function.__code__.co_filename)):
        return []
    names: set[str] = set()
    for code in _nested_code(function.__code__):
        names.update(code.co_names)

    values = []
    for name in sorted(names & function.__globals__.keys()):
        if not name.startswith("__") and isinstance(function.__globals__[name], _SETTING_TYPES):
            values.append(function.__globals__[name])
    for cell in function.__closure__ or ():
        # The variable may not be assigned yet.
        with suppress(ValueError):
            values.append(cell.cell_contents)
    return [values, function.__defaults__, function.__kwdefaults__]


def _contents(value: Any) -> list[Any]:
    """Return the parts of a value that is neither plain, a class, a function nor an array."""
    if isinstance(value, partial):
        return [value.func, value.args, dict(sorted(value.keywords.items()))]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, dict):
        keys_and_values = []
        for key, item in value.items():
            keys_and_values += [key, item]
        return keys_and_values
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, torch.nn.Module):
        return [type(value), repr(value), dict(value.state_dict())]
    if inspect.ismodule(value) or inspect.isbuiltin(value):
        return [value.__name__]

    defining_file = getattr(inspect.getmodule(type(value)), "__file__", None) or "."
    if hasattr(value, "__dict__") and not is_library(Path(defining_file)):
        return [type(value), vars(value)]
    # Neither the order of a set nor an object's address is the same in two processes.
    if isinstance(value, set | frozenset):
        value = sorted(repr(item) for item in value)
    return [re.sub(r" at 0x\w+", "", repr(value))]
