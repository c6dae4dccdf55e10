"""The defenses and attacks that a run can name."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from bench.attacks.attack import Attack
from bench.attacks.built_in import ATTACKS
from bench.errors import InputError, match
from bench.plugins.plugin import Choice, Plugin, require_valid
from bench.plugins.source import BUILT_IN_DEFENSES, Source
from bench.plugins.spec import parse
from bench.training.defense import Defense

Stack = tuple[Choice, ...]


def label_of(stack: Stack) -> str:
    return " + ".join(choice.label for choice in stack)


def where(error: BaseException, paths: Iterable[str]) -> str:
    """The last line in these files that the error passed, as 'FILE, line N: ', or nothing."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: "
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in set(paths)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""


class Registry:
    """A file that was asked for must load. Any other broken plug-in is listed in `problems` and stops nothing."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.defenses: dict[str, Plugin] = {}
        self.attacks = {cls.name: Plugin(cls) for cls in ATTACKS}
        self.problems: list[str] = []
        built_in = sorted(BUILT_IN_DEFENSES.glob("[!_.]*.py"))
        for path in built_in:
            with self._tolerating(str(path)):
                self._add(Source.read(f"defenses.{path.stem}", path, path.parents[1], "defenses"))
        for path in dict.fromkeys(file.expanduser().resolve() for file in files):
            if path not in built_in:
                self._add_file(path)
        for point in entry_points(group="leakboard.plugins"):
            with self._tolerating(f"{point.name} = {point.value}"):
                self._add(_source_of(point), point.attr)

    @contextmanager
    def _tolerating(self, what: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.problems.append(f"Skipped the plug-in {what}: {type(error).__name__}: {error}")

    def _add_file(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"The plug-in {path} does not exist.")
        paths = [str(path)]
        try:
            source = Source.read(path.stem.replace(".", "_"), path, path.parent)
            paths = [file for file, _ in source.files.values()]
            found = self._add(source)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot load {where(error, paths) or f'{path}: '}{type(error).__name__}: {error}"
            ) from None
        if not found:
            raise InputError(f'{path} has no subclass of Defense or Attack with a line such as name = "my_idea".')

    def _add(self, source: Source, only: str | None = None) -> int:
        module = source.load()
        classes = (
            {getattr(module, only): only}
            if only
            else {
                value: key
                for key, value in vars(module).items()
                if isinstance(value, type)
                and issubclass(value, Defense | Attack)
                and f"{value.__module__}.".startswith(f"{module.__name__}.")
                and "name" in vars(value)
            }
        )
        for cls, key in classes.items():
            require_valid(cls)
            known = self.attacks if issubclass(cls, Attack) else self.defenses
            if cls.name.lower() in map(str.lower, known):
                raise InputError(f"the name {cls.name!r} is taken already; choose another.")
            known[cls.name] = Plugin(key, source)
        return len(classes)

    def stacks(self, spec: str | Defense) -> list[Stack]:
        """One for each point of the SPEC's sweeps."""
        if isinstance(spec, Defense):
            return [(Choice.of_object(spec),)]
        stacks = _choose(spec, self.defenses, "defense")
        names = [choice.name for choice in stacks[0]]
        if len(set(names)) < len(names):
            raise InputError(f"{spec!r} has the same defense twice.")
        return [tuple(choice for choice in stack if choice.name != "none") or stack for stack in stacks]

    def attack_choices(self, spec: str | Attack) -> list[Choice]:
        if isinstance(spec, Attack):
            return [Choice.of_object(spec)]
        stacks = _choose(spec, self.attacks, "attack")
        if len(stacks[0]) > 1:
            raise InputError(f"{spec!r}: attacks do not stack; give each on its own.")
        return [choice for (choice,) in stacks]


def _choose(spec: object, known: dict[str, Plugin], what: str) -> list[Stack]:
    if not isinstance(spec, str):
        raise InputError(f"{spec!r} is neither a SPEC nor an instance of {what.title()}.")
    return [
        tuple(known[match(name, known, what)].choose(arguments) for name, arguments in point) for point in parse(spec)
    ]


def _source_of(point: EntryPoint) -> Source:
    top, *below = point.module.split(".")
    spec = find_spec(top)
    if spec is None:
        raise ModuleNotFoundError(f"No module named {top!r}")
    folder = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
    stem = folder.joinpath(top, *below)
    return Source.read(point.module, stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py"), folder, top)
