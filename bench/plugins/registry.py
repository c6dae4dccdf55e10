"""The defenses and attacks that a run can name."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.attacks.attack import Attack
from bench.attacks.built_in import ATTACKS
from bench.errors import InputError, match
from bench.plugins.built_in import BUILT_IN_DEFENSES, DEFENSES_FOLDER
from bench.plugins.loading import load
from bench.plugins.plugin import Choice, Plugin, require_valid
from bench.plugins.source import HelperSearch, Source
from bench.plugins.spec import parse
from bench.training.defense import Defense

Stack = tuple[Choice, ...]
"""Defenses that are used together, as in `dropout + weight_decay`. Most stacks have only one."""


def label_of(stack: Stack) -> str:
    """Return the SPEC that names a stack."""
    return " + ".join(choice.label for choice in stack)


def error_location(error: BaseException, paths: Iterable[str]) -> str:
    """Find the line of a plug-in at which an error arose.

    Args:
        error: The error, with its traceback.
        paths: The plug-in's files.

    Returns:
        "FILE, line N: " for the last of their lines in the traceback, or "" if there is none.
    """
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: "
    plugin_files = set(paths)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in plugin_files:
            return f"{frame.filename}, line {frame.lineno}: "
    return ""


class Registry:
    """The built-in defenses and attacks, and the plug-ins in `defenses/`, in given files and in installed packages.

    Args:
        files: The plug-in files that the user asked for.

    Attributes:
        defenses: Every defense, by its name.
        attacks: Every attack, by its name.
        problems: A sentence for each broken plug-in that was not asked for. Such a plug-in stops nothing.

    Raises:
        InputError: If one of `files` cannot be loaded.
    """

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.defenses: dict[str, Plugin] = {}
        self.attacks = {cls.name: Plugin(cls) for cls in ATTACKS}
        self.problems: list[str] = []

        asked_for = dict.fromkeys(file.expanduser().resolve() for file in files)
        # The built-ins go first, so that no other file in their folder can take the name of one.
        in_folder = sorted(
            DEFENSES_FOLDER.glob("[!_.]*.py"), key=lambda path: (path.stem not in BUILT_IN_DEFENSES, path)
        )
        for path in in_folder:
            search = HelperSearch(DEFENSES_FOLDER.parent, "defenses")
            read = partial(Source.read, f"defenses.{path.stem}", path, search)
            if path.resolve() in asked_for:
                del asked_for[path.resolve()]
                self._add_file(path, read)
            else:
                with self._skipping_if_broken(str(path)):
                    self._add(read())
        for path in asked_for:
            self._add_file(path, partial(Source.read, path.stem.replace(".", "_"), path, HelperSearch(path.parent)))
        for entry_point in entry_points(group="leakboard.plugins"):
            with self._skipping_if_broken(f"{entry_point.name} = {entry_point.value}"):
                self._add(_read_entry_point(entry_point), entry_point.attr)

    def stacks(self, spec: str | Defense) -> list[Stack]:
        """Find the defenses that a SPEC names.

        Args:
            spec: A SPEC such as 'dropout(p=[0.1, 0.5]) + weight_decay', or a defense object.

        Returns:
            One stack for each combination of the values that the SPEC lists.

        Raises:
            InputError: If the SPEC cannot be read, or has an unknown name, a bad value or one defense twice.
        """
        if isinstance(spec, Defense):
            return [(Choice.of_object(spec),)]
        stacks = _choose(spec, self.defenses, "defense")
        names = [choice.name for choice in stacks[0]]
        if len(set(names)) < len(names):
            raise InputError(f"{spec!r} has the same defense twice.")
        if names == ["none"]:
            return stacks
        return [tuple(choice for choice in stack if choice.name != "none") for stack in stacks]

    def attack_choices(self, spec: str | Attack) -> list[Choice]:
        """Find the attacks that a SPEC names.

        Args:
            spec: A SPEC such as 'rmia(gamma=[1, 2])', or an attack object.

        Returns:
            One choice for each combination of the values that the SPEC lists.

        Raises:
            InputError: If the SPEC cannot be read, or has an unknown name, a bad value or a +.
        """
        if isinstance(spec, Attack):
            return [Choice.of_object(spec)]
        stacks = _choose(spec, self.attacks, "attack")
        if len(stacks[0]) > 1:
            raise InputError(f"{spec!r}: attacks do not stack; give each on its own.")
        return [choice for (choice,) in stacks]

    @contextmanager
    def _skipping_if_broken(self, description: str) -> Iterator[None]:
        """Turn an error from loading a plug-in into one of `problems`."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self.problems.append(f"Skipped the plug-in {description}: {type(error).__name__}: {error}")

    def _add_file(self, path: Path, read: Callable[[], Source]) -> None:
        """Register the classes of a file that the user asked for, whose code `read` gives, or raise InputError."""
        if not path.is_file():
            raise InputError(f"The plug-in {path} does not exist.")
        paths = [str(path)]
        try:
            source = read()
            paths = source.paths
            added = self._add(source)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (Exception, SystemExit) as error:
            place = error_location(error, paths) or f"{path}: "
            raise InputError(f"Cannot load {place}{type(error).__name__}: {error}") from None
        if added == 0:
            raise InputError(f'{path} has no subclass of Defense or Attack with a line such as name = "my_idea".')

    def _add(self, source: Source, class_name: str | None = None) -> int:
        """Register the one named class of a module, or else all that it defines. Return how many there were."""
        module = load(source, source.module)
        classes = {getattr(module, class_name): class_name} if class_name else _classes_defined_in(module)
        for cls, name_in_module in classes.items():
            require_valid(cls)
            known = self.attacks if issubclass(cls, Attack) else self.defenses
            if cls.name.lower() in [name.lower() for name in known]:
                raise InputError(f"the name {cls.name!r} is taken already; choose another.")
            known[cls.name] = Plugin(name_in_module, source)
        return len(classes)


def _classes_defined_in(module: ModuleType) -> dict[Any, str]:
    """Return the named defenses and attacks that a module or its submodules define, each with its variable's name."""
    classes = {}
    for variable, value in vars(module).items():
        if not isinstance(value, type) or not issubclass(value, Defense | Attack):
            continue
        is_defined_here = f"{value.__module__}.".startswith(f"{module.__name__}.")
        if is_defined_here and "name" in vars(value):
            classes[value] = variable
    return classes


def _choose(spec: object, known: dict[str, Plugin], kind: str) -> list[Stack]:
    """Return the stacks that a SPEC names among the `known` plug-ins. `kind` is "defense" or "attack"."""
    if not isinstance(spec, str):
        raise InputError(f"{spec!r} is neither a SPEC nor an instance of {kind.title()}.")
    stacks = []
    for calls in parse(spec):
        choices = [known[match(name, known, kind)].choose(arguments) for name, arguments in calls]
        stacks.append(tuple(choices))
    return stacks


def _read_entry_point(entry_point: EntryPoint) -> Source:
    """Read the module that an installed package offers, with the modules of that package which it imports."""
    top_level_name, *submodules = entry_point.module.split(".")
    spec = find_spec(top_level_name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {top_level_name!r}")
    location = next(iter(spec.submodule_search_locations or [str(spec.origin)]))
    folder = Path(location).parent
    stem = folder.joinpath(top_level_name, *submodules)
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    return Source.read(entry_point.module, path, HelperSearch(folder, top_level_name))
