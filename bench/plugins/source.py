"""A snapshot of a plug-in's files, taken once when a run begins.

The snapshot is what gets hashed, what is sent to the workers and what they run. So a run is not disturbed if a file is
edited meanwhile, and a worker needs no access to the user's disk.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bench.hashing import digest, fingerprint
from bench.plugins import built_in
from bench.plugins.code import code_of, imported_modules
from bench.plugins.libraries import find_on_path, has_compiled_code, is_library


class SourceFile(NamedTuple):
    """One Python file: where it was read from, and what it held."""

    path: str
    text: bytes


@dataclass(frozen=True)
class HelperSearch:
    """Where to look for the user's own modules that a plug-in imports.

    Attributes:
        folder: Where to look before looking on Python's path.
        only_package: If given, the one top-level package that is looked for in `folder`. An installed plug-in lies
            among libraries, which are not its helpers.
        is_library: Decides whether a module on Python's path is a library, and so is no helper.
    """

    folder: Path
    only_package: str | None = None
    is_library: Callable[[Path], bool] = is_library

    def find(self, module: str) -> Path | None:
        """Return the file of a module, or None if it is a library's or there is no such file."""
        for root in self._folders(module.partition(".")[0]):
            stem = root.joinpath(*module.split("."))
            for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                if path.is_file():
                    return path
        return None

    def _folders(self, top_level_name: str) -> list[Path]:
        """Return the folders in which a top-level module of this name would be a helper, the first choice first."""
        if top_level_name == "bench":
            return []
        beside_plugin = [self.folder] if self.only_package in (None, top_level_name) else []
        if top_level_name == "defenses":
            return [*beside_plugin, built_in.DEFENSES_FOLDER.parent]

        on_path = None if top_level_name in sys.stdlib_module_names else find_on_path(top_level_name)
        if on_path is None:
            return beside_plugin
        if self.is_library(on_path):
            # `pip install --target` may have put the library into the plug-in's own folder.
            lies_beside_plugin = self.only_package is None and on_path.parent.resolve() == self.folder.resolve()
            return [] if lies_beside_plugin else beside_plugin
        if has_compiled_code(on_path):
            return beside_plugin
        return [*beside_plugin, on_path.parent]


@dataclass(frozen=True)
class Source:
    """The code of one module that defines defenses or attacks.

    Attributes:
        module: The module's name.
        files: The user's own files by module name: the plug-in and its helpers. A built-in defense has none.
        built_in_imports: The modules of the built-in defenses that those files import. For a built-in defense, this
            holds its own module.
        built_in_modules: The same modules, with the built-in defenses that they build on in turn.
        built_in_digest: A digest of the code of `built_in_modules`.
        search: Where the helpers were looked for.
    """

    module: str
    files: Mapping[str, SourceFile]
    built_in_imports: frozenset[str]
    built_in_modules: frozenset[str]
    built_in_digest: str
    search: HelperSearch

    @classmethod
    def read(cls, module: str, path: Path, search: HelperSearch) -> Source:
        """Read a file, and every file of the user's own that its `import` statements lead to.

        Args:
            module: The name under which the file is imported.
            path: The file.
            search: Where to look for the other files, which are called its helpers.

        Returns:
            The snapshot.

        Raises:
            OSError: If a file cannot be read.
            SyntaxError: If a file is not Python.
        """
        files: dict[str, SourceFile] = {}
        built_in_imports: set[str] = set()
        waiting = [(module, path)]
        while waiting:
            name, path = waiting.pop()
            if name in files or path.resolve() == built_in.DEFENSES_FOLDER / "__init__.py":
                continue
            if path.resolve() == built_in.BUILT_IN_FILES.get(name):
                built_in_imports.add(name)
                continue
            files[name] = SourceFile(str(path), path.read_bytes())
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            for imported in set(imported_modules(ast.parse(files[name].text, path), package)):
                helper = search.find(imported)
                if helper is not None:
                    waiting.append((imported, helper))
        built_in_modules = frozenset[str]().union(*map(built_in.with_imports, built_in_imports))
        built_in_digest = built_in.code_digest(built_in_modules)
        return cls(module, files, frozenset(built_in_imports), built_in_modules, built_in_digest, search)

    @cached_property
    def code(self) -> dict[str, str]:
        """The code of the user's files, by module. The plug-in's own is under "", so that its file can be renamed."""
        return {"" if name == self.module else name: code_of(file.text) for name, file in self.files.items()}

    @cached_property
    def hash(self) -> str:
        """A hash of the code of the user's files. Trained models hold it, so the way it is made must never change."""
        return fingerprint(sorted(self.code.items()))

    @cached_property
    def package(self) -> str:
        """The name of the package that holds this snapshot's modules, apart from those of any other plug-in."""
        return "_leakboard_" + digest({name: (file.path, file.text.hex()) for name, file in self.files.items()})

    @property
    def paths(self) -> list[str]:
        """The paths of the user's files and of the built-in defenses that they use, as a traceback shows them."""
        built_in_paths = [str(built_in.BUILT_IN_FILES[module]) for module in sorted(self.built_in_modules)]
        return [file.path for file in self.files.values()] + built_in_paths
