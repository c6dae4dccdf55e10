"""A suite: the settings of a run, from a TOML file and from flags."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from bench.data.limits import require_at_most
from bench.errors import InputError, match
from bench.protocol.command import command

FORMAT = 1
MOST_BYTES = 2**20
BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parents[1] / "suites").glob("*.toml"))}

M = TypeVar("M", bound=BaseModel)
_Listed = BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple) else [v])
_Several = Annotated[list[Any], _Listed]
_Word = BeforeValidator(lambda v: str(v).strip().lower().replace("ized", "ised").replace("-", "_"))


class Settings(BaseModel):
    """The lists hold names and SPECs, or from `bench.run` also objects.

    `model_fields_set` tells which were given: a table of molecules has defaults of its own for the others.
    """

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    datasets: _Several = []
    models: Annotated[_Several, Field(min_length=1)] = ["gcn"]
    defenses: _Several = []
    attacks: Annotated[_Several, Field(min_length=1)] | None = None
    plugins: _Several = []
    rounds: Annotated[int, Field(ge=1, le=100)] = 3
    train_size: Annotated[int, Field(ge=2)] | None = None
    epochs: PositiveInt = 1000
    lr: PositiveFloat = 0.01
    batch_size: PositiveInt = 64
    seed: int = 0
    features: Annotated[Literal["standardised", "raw", "categories"], _Word] = "standardised"
    canaries: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    label: Annotated[list[str], _Listed, Field(min_length=1)] | None = None
    smiles: str | None = None
    utility: Annotated[Literal["accuracy", "roc_auc", "r2"], _Word] | None = None
    judged: Annotated[int, Field(ge=8)] | None = None
    public: Annotated[int, Field(ge=0)] = 0

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in self if key in self.model_fields_set}


_KEYS = tuple(Settings.model_fields)


class Trials(BaseModel):
    """What a suite's `[tuning]` says that each method gets. The rest of that table is a record, which nothing reads."""

    model_config = ConfigDict(strict=True, frozen=True)

    trials: PositiveInt | Literal["8 a parameter"] = "8 a parameter"
    attacks: Annotated[list[str], _Listed, Field(min_length=1)] | None = None


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    parts: tuple[Settings, ...]
    extra_attacks: tuple[Any, ...] = ()
    """Beyond the suite's own, and so no part of its protocol."""
    command: str = ""
    picks_attacks: bool = False
    """Whether its parts' attacks are only an offer, of which those are taken that have a meaning for the labels."""
    tuning: Trials = field(default_factory=Trials)


def load_suite(source: str | Path | None, overrides: Mapping[str, Any]) -> Suite:
    """Settings that are None do not override. Plug-ins and attacks add to a suite's; the others replace."""
    flags = _keyed({key: value for key, value in overrides.items() if value is not None}, "", *_KEYS)
    given = _validated(Settings, flags, "")
    if source is None:
        return Suite("custom", "", (given,), command=command(None, given.given()))
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"The suite file {path} does not exist.")
        path = BUILT_IN[match(str(source), BUILT_IN, "suite")]
    table = _keyed(_read(path), f"{path}: ", *_KEYS, "description", "format", "part", "tuning")
    if not isinstance(record := table.pop("tuning", {}), dict):
        raise InputError(f"{path}: start the tuning's settings with the line [tuning].")
    tuning = _validated(Trials, {key.lower(): value for key, value in record.items()}, f"{path}: ")
    if table.pop("format", FORMAT) != FORMAT:
        raise InputError(f"{path} is not in suite format {FORMAT}, the one that this version reads.")
    description, parts = str(table.pop("description", "")), table.pop("part", [{}])
    if not isinstance(parts, list) or not parts or not all(isinstance(part, dict) for part in parts):
        raise InputError(f"{path}: start each part with the line [[part]].")
    flags.pop("attacks", None)
    settings = []
    for part in parts:
        own = _validated(Settings, table | _keyed(part, f"{path}: ", *_KEYS), f"{path}: ")
        if not all(isinstance(item, str) for item in (*own.datasets, *own.plugins)):
            raise InputError(f"{path}: datasets and plugins are names or paths, in quotes.")
        beside = {
            "datasets": [_beside(path, dataset) for dataset in own.datasets],
            "plugins": [path.parent / Path(plugin).expanduser() for plugin in own.plugins] + given.plugins,
        }
        settings.append(Settings(**{**own.given(), **beside, **flags, "plugins": beside["plugins"]}))
    extra_attacks = tuple(given.attacks or ())
    return Suite(path.stem, description, tuple(settings), extra_attacks, command(source, given.given()), tuning=tuning)


def _beside(suite: Path, dataset: str) -> str:
    """Paths in a suite start at its folder."""
    path = suite.parent / Path(dataset).expanduser()
    return str(path.resolve()) if path.exists() or "/" in dataset or path.suffix else dataset


def _read(path: Path) -> dict[str, Any]:
    try:
        require_at_most(path.stat().st_size, MOST_BYTES, f"Bytes in {path}")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as TOML in UTF-8: {error}.") from None


def _keyed(table: Mapping[str, Any], where: str, *known: str) -> dict[str, Any]:
    keyed: dict[str, Any] = {}
    for key, value in table.items():
        try:
            name = match(key.replace("-", "_"), known, "setting")
        except InputError as error:
            raise InputError(f"{where}{error}") from None
        if name in keyed:
            raise InputError(f"{where}{name} is set twice.")
        keyed[name] = value
    return keyed


def _validated(model: type[M], table: Mapping[str, Any], where: str) -> M:
    try:
        return model(**table)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}{first['loc'][0]} = {first['input']!r}: {first['msg'].lower()}.") from None
