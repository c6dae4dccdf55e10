"""Turning a snapshot of a plug-in into modules, with `importlib`.

Built-in defenses and libraries are imported as any module is. The user's own files become modules of a private package,
one for each snapshot, so that two plug-ins can each have a `helper.py` and neither hides a module of the user's
program. An `import helper` in such a file is therefore pointed at that package.

It is the files that travel to a worker, and not their classes: cloudpickle gives a process one copy of a class however
often it is sent, so whatever a defense kept from one model would reach the next.
"""

import builtins
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from types import ModuleType
from typing import Any

from bench.errors import MachineError
from bench.plugins import built_in
from bench.plugins.source import Source, SourceFile


def load(source: Source, module: str) -> ModuleType:
    """Import one module of a snapshot, unless it is imported already.

    Args:
        source: The snapshot.
        module: One of its modules, or one of the built-in defenses' modules that it uses.

    Returns:
        The module.

    Raises:
        MachineError: If this process has other code for the built-in defenses than the one that took the snapshot.
        Exception: Whatever the module's own code raises.
    """
    if built_in.code_digest(source.built_in_modules) != source.built_in_digest:
        raise MachineError(
            f"A worker has other code for {', '.join(sorted(source.built_in_modules))} than this run began with. "
            "Start again after editing a built-in defense, and give a cluster's workers the same version of Leakboard."
        )
    if not source.files and not built_in.is_shadowed():
        return import_module(module)
    return _load(source, module)


def unload(source: Source) -> None:
    """Make the next `load` run the user's files again. Objects of the earlier modules keep those modules' variables."""
    for name in list(sys.modules):
        if name.partition(".")[0] == source.package:
            del sys.modules[name]


def _load(source: Source, name: str) -> ModuleType:
    """Import a module into the snapshot's package, after its parents. The name "" means the package itself."""
    private_name = f"{source.package}.{name}" if name else source.package
    parent_name, _, last_part = name.rpartition(".")
    parent = _load(source, parent_name) if name else None
    if private_name in sys.modules:
        return sys.modules[private_name]

    if name in source.files:
        module = _run_file(source, private_name, source.files[name])
    elif name in source.built_in_modules and built_in.is_shadowed():
        file = SourceFile(str(built_in.BUILT_IN_FILES[name]), built_in.text_of(name))
        module = _run_file(source, private_name, file)
    elif name in source.built_in_modules:
        module = import_module(name)
    elif _contains(source, name):
        # This is a folder without an __init__.py.
        module = module_from_spec(ModuleSpec(private_name, None, is_package=True))
        sys.modules[private_name] = module
    else:
        # It is compiled, or it does not exist. Python finds it or raises the usual error.
        module = import_module(private_name)

    if parent is not None:
        setattr(parent, last_part, module)
    return module


def _contains(source: Source, name: str) -> bool:
    """Return whether the snapshot has a module of this name, or a module inside a package of this name."""
    modules = [*source.files, *source.built_in_modules]
    return not name or any(module == name or module.startswith(f"{name}.") for module in modules)


def _run_file(source: Source, private_name: str, file: SourceFile) -> ModuleType:
    """Make a module from the snapshot's text of a file. Its `__file__` and its tracebacks name the original."""
    spec = spec_from_file_location(private_name, file.path, loader=SourceFileLoader(private_name, file.path))
    assert spec is not None
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": partial(_import_statement, source)}
    sys.modules[private_name] = module
    try:
        exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[private_name]
        raise
    return module


def _import_statement(
    source: Source,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    """Carry out an `import` statement of the user's files. After `source`, the arguments are those of `__import__`."""
    top_level_name = name.partition(".")[0]
    if level > 0:
        private_name = resolve_name("." * level + name, globals["__package__"])
        name = private_name.partition(".")[2]
    elif not _contains(source, top_level_name):
        return __import__(name, globals, locals, fromlist)

    module = _load(source, name)
    if not fromlist:
        return _load(source, top_level_name)
    for item in fromlist:
        submodule = f"{name}.{item}" if name else item
        if not hasattr(module, item) and _contains(source, submodule):
            _load(source, submodule)
    # Python deals with the rest of the list, such as `*` and compiled modules.
    return __import__(module.__name__, globals, locals, fromlist)
