"""A suite: the settings of a run, which come from a TOML file, from flags, or from both."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from bench.data.limits import require_at_most
from bench.errors import InputError, match
from bench.protocol.command import command_for, looks_like_count
from bench.protocol.tunings import TuningBudget, TuningFolder

FORMAT = 1
"""The version of the suite file's format. Raise it when a key changes its meaning."""

MOST_BYTES = 2**20
"""The largest suite file that is read."""

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parents[1] / "suites").glob("*.toml"))}
"""The files of the suites that come with Leakboard, by name."""

ModelT = TypeVar("ModelT", bound=BaseModel)


def _as_list(value: Any) -> list[Any]:
    """Let a single value stand for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_keyword(value: Any) -> str:
    """Accept a keyword in any letter case, with hyphens for underscores, and in American spelling."""
    return str(value).strip().lower().replace("ized", "ised").replace("-", "_")


def _as_count_or_path(value: Any) -> Any:
    """Read text as a path, and leave a number as it is."""
    return Path(value).expanduser() if isinstance(value, str | Path) else value


_List = Annotated[list[Any], BeforeValidator(_as_list)]
_NonEmptyList = Annotated[_List, Field(min_length=1)]
_Names = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]


class Settings(BaseModel):
    """One part of a suite. Its fields are the keys of a suite file, which docs/running.md describes.

    The lists hold names and SPECs. From `bench.run` they may also hold objects.
    """

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    datasets: _List = []
    models: _NonEmptyList = ["gcn"]
    defenses: _List = []
    attacks: _NonEmptyList | None = None
    plugins: _List = []
    rounds: Annotated[int, Field(ge=1, le=100)] = 3
    train_size: Annotated[int, Field(ge=2)] | None = None
    epochs: PositiveInt = 1000
    lr: PositiveFloat = 0.01
    batch_size: PositiveInt = 64
    seed: int = 0
    features: Annotated[Literal["standardised", "raw", "categories"], BeforeValidator(_as_keyword)] = "standardised"
    canaries: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    label: _Names | None = None
    smiles: str | None = None
    utility: Annotated[Literal["accuracy", "roc_auc", "r2"], BeforeValidator(_as_keyword)] | None = None
    judged: Annotated[int, Field(ge=8)] | None = None
    public: Annotated[Annotated[int, Field(ge=0)] | Path, BeforeValidator(_as_count_or_path)] = 0

    @property
    def set_aside(self) -> int:
        """How many of the dataset's graphs are set aside as public. With a file of public molecules, none is."""
        return 0 if isinstance(self.public, Path) else self.public

    def given(self) -> dict[str, Any]:
        """Return the settings that the user gave. For the others, a table of molecules has defaults of its own."""
        return {key: value for key, value in self if key in self.model_fields_set}


_SETTING_KEYS = tuple(Settings.model_fields)
_FILE_KEYS = (*_SETTING_KEYS, "description", "format", "part", "tuning")


@dataclass(frozen=True)
class Suite:
    """All settings of one run.

    Attributes:
        name: The stem of the suite's file, or "custom" if there is none.
        description: A sentence for the top of the report.
        parts: The blocks of settings. Each gives a cell for each of its datasets, models and defenses.
        extra_attacks: Attacks that the user added to the suite's own. They are no part of its protocol.
        command: The command that repeats the run. It leaves out `only`, so it may measure further entries too.
        only: The methods whose entries are run, beside the undefended ones. If there are none, all entries are run.
        picks_attacks: Whether the parts' attacks are only an offer. Those that have no meaning for a dataset's labels
            are then left out, and not refused.
        tuning: What a tuning gives each method.
        picks_defenses: Whether a defense that changes only edges is left out, and not refused, if no model reads any.
    """

    name: str
    description: str
    parts: tuple[Settings, ...]
    extra_attacks: tuple[Any, ...] = ()
    command: str = ""
    picks_attacks: bool = False
    only: tuple[str, ...] = ()
    tuning: TuningBudget = field(default_factory=TuningBudget)
    picks_defenses: bool = False


def load_suite(source: str | Path | None, overrides: Mapping[str, Any], only: str | Sequence[str] = ()) -> Suite:
    """Read a suite, and apply the user's flags to it.

    Args:
        source: The name of a built-in suite or the path of a suite file. With None, the flags alone make the suite.
        overrides: Settings by their keys. A value of None counts as not given. Plug-ins and attacks add to the suite's,
            and the other settings replace its values.
        only: The method, or the methods, to which the run is limited.

    Returns:
        The suite.

    Raises:
        InputError: If the file cannot be read, or has a key or a value that is wrong.
    """
    flags = _with_known_keys({key: value for key, value in overrides.items() if value is not None}, _SETTING_KEYS)
    if isinstance(flags.get("public"), str):
        flags["public"] = _count_or_file(flags["public"])
    flag_settings = _validated(Settings, flags)
    command = command_for(source, flag_settings.given())
    methods = tuple(map(str, _as_list(only)))
    if source is None:
        return Suite("custom", "", (flag_settings,), command=command, only=methods)

    path = _find_file(source)
    table = _with_known_keys(_read_toml(path), _FILE_KEYS, path)
    tuning = _tuning_budget(table.pop("tuning", {}), path)
    if table.pop("format", FORMAT) != FORMAT:
        raise InputError(f"{path} is not in suite format {FORMAT}, the one that this version reads.")
    description = str(table.pop("description", ""))
    if tuning.cuts_in_words not in description:
        description = f"{description} {tuning.cuts_in_words}".strip()
    part_tables = table.pop("part", [{}])
    if not isinstance(part_tables, list) or not part_tables or not all(isinstance(part, dict) for part in part_tables):
        raise InputError(f"{path}: start each part with the line [[part]].")

    parts = [_validated(Settings, table | _with_known_keys(part, _SETTING_KEYS, path), path) for part in part_tables]
    if tuning.folder:
        parts = _with_submitted_methods(parts, TuningFolder(tuning.folder))
    parts = [_with_flags(part, flag_settings, path) for part in parts]
    extra_attacks = tuple(flag_settings.attacks or ())
    return Suite(path.stem, description, tuple(parts), extra_attacks, command, only=methods, tuning=tuning)


def _count_or_file(text: str) -> int | str:
    """Read the value of `--public`, which is a number of graphs or the path of a file of molecules."""
    is_file = Path(text).expanduser().is_file()
    if looks_like_count(text):
        if is_file:
            raise InputError(
                f"--public {text} may be a number of graphs to set aside, or the file of that name. Write ./{text} "
                "for the file, or rename it."
            )
        return int(text)
    if not Path(text).expanduser().exists() or not text:
        raise InputError(f"--public takes a whole number or a file of molecules, and the file {text!r} does not exist.")
    return text


def _find_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"The suite file {path} does not exist.")
    return BUILT_IN[match(str(source), BUILT_IN, "suite")]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        require_at_most(path.stat().st_size, MOST_BYTES, f"Bytes in {path}")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as TOML in UTF-8: {error}.") from None


def _tuning_budget(table: Any, path: Path) -> TuningBudget:
    if not isinstance(table, dict):
        raise InputError(f"{path}: start the tuning's settings with the line [tuning].")
    budget = _validated(TuningBudget, {key.lower().replace("-", "_"): value for key, value in table.items()}, path)
    return budget.with_folder(path.parent / budget.folder.expanduser()) if budget.folder else budget


def _with_submitted_methods(parts: list[Settings], folder: TuningFolder) -> list[Settings]:
    """Add to every part the methods that have tunings in the suite's folder, though no part names them."""
    submitted = folder.unlisted_methods(str(spec) for part in parts for spec in part.defenses)
    return [part.model_copy(update={"defenses": [*part.defenses, *submitted]}) for part in parts]


def _with_flags(part: Settings, flags: Settings, suite_file: Path) -> Settings:
    """Make a part's paths start at the suite's folder, and then apply the flags other than `--attack`."""
    if not all(isinstance(item, str) for item in (*part.datasets, *part.plugins)):
        raise InputError(f"{suite_file}: datasets and plugins are names or paths, in quotes.")
    settings = part.given()
    settings["datasets"] = [_dataset_beside(suite_file, dataset) for dataset in part.datasets]
    if isinstance(part.public, Path) and "public" not in flags.given():
        settings["public"] = _public_file_beside(suite_file, part.public)
    settings |= {key: value for key, value in flags.given().items() if key != "attacks"}
    settings["plugins"] = [suite_file.parent / Path(plugin).expanduser() for plugin in part.plugins] + flags.plugins
    return Settings(**settings)


def _public_file_beside(suite_file: Path, file: Path) -> Path:
    """Return the path of a file of public molecules from the suite's folder. A missing one raises InputError."""
    path = suite_file.parent / file
    if not path.exists():
        hint = " Write a number of graphs without quotes." if looks_like_count(str(file)) else ""
        raise InputError(f"{suite_file}: the file of public molecules {path} does not exist.{hint}")
    return path.absolute()


def _dataset_beside(suite_file: Path, dataset: str) -> str:
    """Return a dataset's path from the suite's folder, or its name as it is if that is no path."""
    path = suite_file.parent / Path(dataset).expanduser()
    is_path = path.exists() or "/" in dataset or bool(path.suffix)
    return str(path.resolve()) if is_path else dataset


def _with_known_keys(table: Mapping[str, Any], known: Sequence[str], file: Path | None = None) -> dict[str, Any]:
    """Return the table with each key in its proper spelling. An unknown or repeated key raises InputError."""
    place = f"{file}: " if file else ""
    respelt: dict[str, Any] = {}
    for key, value in table.items():
        try:
            name = match(key.replace("-", "_"), known, "setting")
        except InputError as error:
            raise InputError(f"{place}{error}") from None
        if name in respelt:
            raise InputError(f"{place}{name} is set twice.")
        respelt[name] = value
    return respelt


def _validated(model: type[ModelT], table: Mapping[str, Any], file: Path | None = None) -> ModelT:
    """Build a pydantic model from a table. The first wrong value raises InputError."""
    place = f"{file}: " if file else ""
    try:
        return model(**table)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{place}{problem['loc'][0]} = {problem['input']!r}: {problem['msg'].lower()}.") from None
