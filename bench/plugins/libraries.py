"""Telling libraries from the user's own code.

The user's code is hashed, sent to the workers and run afresh for each model. A library is only imported, once. Where
nothing marks a module as a library it counts as the user's, because an edit that went unnoticed would leave stale
results in the store.
"""

import re
import sys
import sysconfig
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from importlib.metadata import Distribution, distributions
from pathlib import Path

# Leakboard and a plug-in hand each other objects of these, so there must be one copy even of an editable checkout.
_SHARED_LIBRARIES = ("numpy", "opacus", "pydantic", "pytorch_lightning", "torch", "torch_geometric")


@cache
def is_library(path: Path) -> bool:
    """Decide whether a file or a package's folder belongs to Python, to Leakboard or to an installed library.

    Args:
        path: Where a module was found.

    Returns:
        True if it is not the user's own code.
    """
    if is_in_library_folder(path):
        return True

    path = path.absolute()
    for entry in sys.path:
        folder = Path(entry).absolute()
        if folder in path.parents:
            top_level_name = path.relative_to(folder).parts[0].removesuffix(".py")
            if _is_installed(top_level_name, folder):
                return True
    return False


def is_in_library_folder(path: Path) -> bool:
    """Return whether a path lies in Python's own folders, in Leakboard's, or in a folder of installed packages."""
    resolved = path.resolve()
    if "site-packages" in resolved.parts or "dist-packages" in resolved.parts:
        return True
    homes = [Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("platstdlib")), Path(__file__).parents[1]]
    return any(resolved.is_relative_to(home.resolve()) for home in homes)


def find_on_path(name: str) -> Path | None:
    """Find a top-level module on `sys.path`, without importing it.

    Args:
        name: The module's name, without dots.

    Returns:
        The module's file or the package's folder, or None if Python's path does not have it.
    """
    spec = PathFinder.find_spec(name)
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(str(spec.origin))


def has_compiled_code(package: Path) -> bool:
    """Return whether a package's folder holds an extension module, which Python cannot load a second time."""
    return any(any(package.rglob(f"*{suffix}")) for suffix in EXTENSION_SUFFIXES)


@cache
def _is_installed(name: str, folder: Path) -> bool:
    """Return whether the top-level module `name`, found in this folder of Python's path, is an installed library."""
    if name in _SHARED_LIBRARIES:
        return True
    for distribution in distributions():
        # Building a project leaves an egg-info folder among its sources, which has neither of these files.
        if distribution.read_text("METADATA") is None and distribution.read_text("installed-files.txt") is None:
            continue
        project = re.sub(r"[-.]", "_", distribution.metadata["Name"] or "").lower()
        if Path(str(distribution.locate_file(""))).absolute() == folder:
            # The metadata lies beside the module, as `pip install --target` leaves it.
            if name.lower() == project or _provides(distribution, name):
                return True
            continue
        # A project that was installed from a folder, and not from an index, may be the user's own.
        is_from_index = distribution.read_text("direct_url.json") is None
        # A project's name may be longer than its module's: `python_dateutil` provides `dateutil`. A module that
        # is not named after its project, such as a stray `utils`, says nothing about the user's file of that name.
        if is_from_index and name.lower() in project and _provides(distribution, name):
            # The module is another copy of this library.
            return True
    return False


def _provides(distribution: Distribution, name: str) -> bool:
    """Return whether the distribution's metadata lists a top-level module or package of this name."""
    if name in (distribution.read_text("top_level.txt") or "").split():
        return True
    installed_files = (distribution.read_text("RECORD") or "").splitlines()
    return any(line.startswith((f"{name}/", f"{name}.py,")) for line in installed_files)
