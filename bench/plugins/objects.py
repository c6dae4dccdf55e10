"""Hashing a class or function that was handed to `bench.run`, and so was not read from a plug-in file."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial, partialmethod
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
_SETTING_TYPES = (*_PLAIN_TYPES, tuple, frozenset, dict, type, FunctionType, partial, partialmethod)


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
    """Return whether a class or function is defined outside Leakboard, torch and the libraries named after torch."""
    module = definition.__module__ or ""
    if module.startswith("bench.") or module == "dataclasses" or is_built_in_module(module):
        return False
    # The name alone does not tell `torch_geometric` from a user's `torch_models.py`.
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    return not (package.startswith("torch") and file is not None and is_library(Path(file)))


def _class_members(cls: type) -> list[Any]:
    """Return the methods, the properties and the constants that the user's code gives a class."""
    # These only describe a defense, and change none of its results.
    ignored = ("ranges", "title", "summary", "source") if issubclass(cls, Defense) else ("ranges",)
    members = []
    for base in filter(_is_users_code, cls.__mro__):
        for name, member in vars(base).items():
            if name in ignored and isinstance(member, _PLAIN_TYPES):
                continue
            # Python keeps its own notes under such names, among them the docstring and the line number.
            if name.startswith("__") and not callable(member) and not isinstance(member, classmethod):
                continue
            if isinstance(member, tuple | dict):
                members.append(name)  # It marks where one collection ends and the next begins.
            members += _settings_in(member)
    return members


def _settings_in(value: Any) -> list[Any]:
    """Return what counts of a global or a class attribute: itself, the functions that it decorates, or nothing."""
    if isinstance(value, _SETTING_TYPES):
        return [value]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, cached_property):
        return [value.func]
    # A decorator such as `functools.cache` keeps the function in this attribute too.
    if isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
        return [value.__wrapped__]
    return []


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
        if not name.startswith("__"):
            values += _settings_in(function.__globals__[name])
    for cell in function.__closure__ or ():
        # The variable may not be assigned yet.
        with suppress(ValueError):
            values.append(cell.cell_contents)
    return [values, function.__defaults__, function.__kwdefaults__]


def _contents(value: Any) -> list[Any]:
    """Return the parts of a value that is neither plain, a class, a function nor an array."""
    if isinstance(value, partial | partialmethod):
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
