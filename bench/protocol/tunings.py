"""What a suite's `[tuning]` table says, and what a tuning leaves behind. `bench/tuning` does the search itself.

A *method* is a defense, or a stack of defenses, with its parameters left open. A *trial* measures one setting of it. A
*tuning* is all trials of one method on one workload, with the settings that were chosen from them.
"""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from bench.errors import InputError
from bench.files import write_together
from bench.hashing import fingerprint
from bench.plugins.spec import parse_terms

SETTINGS_CHOSEN = 3
"""How many settings of a method go on the board."""

_Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class _Table(BaseModel):
    """A table of a TOML file that `leakboard tune` writes."""

    model_config = ConfigDict(frozen=True)

    def as_table(self) -> dict[str, Any]:
        """Return the keys and values for the file, without those that are at their defaults."""
        return self.model_dump(exclude_defaults=True)


class TrialResult(_Table):
    """The figures of one trial. A trial that failed has none.

    Attributes:
        defense: The SPEC of the setting.
        utility: That of the served model.
        leakage: That of its answers.
        weights_utility: The utility of the released weights, if they were attacked.
        weights_leakage: Their leakage overall or within their worst class, whichever is higher.
        trivial_utility: The utility of a constant answer. Only the trial of `none` keeps it.
        collapsed: Whether the utility cannot be told from that of a constant answer.
        failed: Whether the training or an attack failed.
        chosen: Whether the setting goes on the board.
    """

    defense: str
    utility: float | None = None
    leakage: float | None = None
    weights_utility: float | None = None
    weights_leakage: float | None = None
    trivial_utility: float | None = None
    collapsed: bool = False
    failed: bool = False
    chosen: bool = False


class _Tuning(_Table):
    """Where some trials ran. Earlier releases wrote only the first three attributes.

    Attributes:
        dataset: The dataset's name on the board.
        model: The model's name there.
        seed: The seed of the trials.
        workload: The dataset and the model as the suite names them.
        training: A fingerprint of the workload's data and training settings, without its seed.
    """

    dataset: str = ""
    model: str = ""
    seed: int | None = None
    workload: str = ""
    training: str = ""


class RateTuning(_Tuning):
    """The trials of the undefended model's learning rate on one workload.

    Attributes:
        lr: The rate that gave most utility.
        trials: The `lr` and the `utility` of each trial that did not fail.
    """

    lr: float | None = None
    trials: list[dict[str, float]] = []


class MethodTuning(_Tuning):
    """The trials of one method on one workload.

    Attributes:
        spec: The method as the suite names it.
        goal: What the settings were chosen for.
        code: A fingerprint of the method's code.
        protocol: A fingerprint of all settings of the trials, with their attacks.
        ranges: The ranges that the search began with.
        widened: The ranges that it ended with, if they differ.
        attacks: The SPECs of the attacks that judged the trials.
        settings: The SPECs of the chosen settings, the best first. There are none while trials are left to run.
        warnings: What the user should know about the choice.
        seal: A fingerprint of all other attributes, by which an edit shows.
        undefended: The trial of `none`, against which the others are judged.
        trials: The trials, in the order in which they were drawn.
    """

    spec: str = ""
    goal: Literal["protection", "utility"] = "protection"
    code: str = ""
    protocol: str = ""
    ranges: str = ""
    widened: str = ""
    attacks: list[str] = []
    settings: list[str] = []
    warnings: list[str] = []
    seal: str = ""
    undefended: TrialResult | None = None
    trials: list[TrialResult] = []

    def sealed(self) -> "MethodTuning":
        """Return this tuning with the seal that fits its content."""
        content = self.model_dump(exclude_defaults=True, exclude={"seal"})
        return self.model_copy(update={"seal": fingerprint(content)})

    @property
    def is_intact(self) -> bool:
        """Whether it is as the tuner wrote it."""
        return self.seal == self.sealed().seal

    @property
    def chose_its_settings(self) -> bool:
        """Whether the tuner picked the settings among several, and nobody has edited them since."""
        return len(self.trials) > 1 and self.is_intact


class TuningBudget(BaseModel):
    """A suite's `[tuning]` table. docs/tuning.md describes its keys.

    Attributes:
        trials: The number of settings to try for each method.
        fewer_trials: The most trials of any method that includes one of these defenses, by the defense's name.
        rounds: The rounds of one trial. By default they are the suite's, up to three.
        attacks: The SPECs of the attacks that judge the trials.
        further_attacks: The attacks that judge them as well on the workloads of some models, by the model's name.
        for_utility_at: A SPEC that fixes a parameter of one of these names has its others tuned for utility alone.
        folder: The folder whose tunings supply the suite's settings.
        method: The tunings that led to this suite, if `leakboard tune` wrote it.
    """

    model_config = ConfigDict(strict=True, frozen=True)

    trials: PositiveInt | Literal["8 a parameter"] = "8 a parameter"
    fewer_trials: dict[str, Annotated[int, Field(ge=SETTINGS_CHOSEN)]] = {}
    rounds: Annotated[int, Field(ge=1, le=100)] | None = None
    attacks: Annotated[_Names, Field(min_length=1)] | None = None
    further_attacks: dict[str, _Names] = {}
    for_utility_at: _Names = []
    folder: Annotated[Path, Field(strict=False)] | None = None
    method: list[MethodTuning] = []

    @property
    def cuts_in_words(self) -> str:
        """The sentence by which a board says that some methods had fewer trials, or "" if none had."""
        cuts = [f"{name} at most {most}" for name, most in self.fewer_trials.items()]
        return f"To save time, slow methods had fewer tuning trials: {', '.join(cuts)}." if cuts else ""

    def with_folder(self, folder: Path | None) -> "TuningBudget":
        """Return the same table with another folder of tunings, or with none."""
        return self.model_copy(update={"folder": folder})


class _TuningFile(_Table):
    """One file of a `TuningFolder`."""

    recipe: list[RateTuning] = []
    method: list[MethodTuning] = []


@dataclass(frozen=True)
class TuningFolder:
    """A folder with one TOML file for each method, which holds that method's tunings on all workloads.

    The learning rates are in the file of `none`. A method that joins a board therefore adds one file, and changes none.

    Attributes:
        path: Where the folder is. It need not exist yet.
    """

    path: Path

    def file_of(self, spec: str) -> Path:
        """Return the file for the method that a SPEC names. A SPEC that cannot be read raises InputError."""
        names = [name.lower() for name, _ in parse_terms(spec)]
        return self.path / f"{'+'.join(names)}.toml"

    def files(self) -> list[Path]:
        """Return the files of all methods."""
        return sorted(self.path.glob("*.toml"))

    def workloads(self) -> set[str]:
        """Return the workloads on which anything was tuned."""
        contents = [_read_file(path) for path in self.files()]
        return {tuning.workload for content in contents for tuning in (*content.recipe, *content.method)}

    def copy_workload(self, workload: str, destination: "TuningFolder") -> None:
        """Save one workload's tunings in another folder: that of its learning rate, and those of all methods."""
        rate = self.rate(workload)
        if rate is not None:
            destination.save_rate(rate)
        for path in self.files():
            for tuning in _read_file(path).method:
                if tuning.workload == workload:
                    destination.save(tuning)

    def unlisted_methods(self, specs: Iterable[str]) -> list[str]:
        """Return the names of the methods that have a file here, and that none of these SPECs names."""
        listed = {self.file_of(spec) for spec in ("none", *specs)}
        return [path.stem.replace("+", " + ") for path in self.files() if path not in listed]

    def rate(self, workload: str) -> RateTuning | None:
        """Return the tuning of a workload's learning rate, if there is one."""
        rates = _read_file(self.file_of("none")).recipe
        return next((rate for rate in rates if rate.workload == workload), None)

    def tunings(self, specs: Iterable[str]) -> list[MethodTuning]:
        """Return all tunings of the methods that some SPECs name.

        Raises:
            InputError: If a SPEC or a file cannot be read.
        """
        tunings = []
        for path in dict.fromkeys(self.file_of(spec) for spec in specs):
            tunings += _read_file(path).method
        return tunings

    def save_rate(self, rate: RateTuning) -> None:
        """Write the tuning of a learning rate, in place of any earlier one for its workload."""
        path = self.file_of("none")
        others = [other for other in _read_file(path).recipe if other.workload != rate.workload]
        _write_file(path, _TuningFile(recipe=sorted([*others, rate], key=lambda each: each.workload)))

    def save(self, tuning: MethodTuning) -> None:
        """Write a method's tuning, in place of any earlier one for its workload and its SPEC."""
        path = self.file_of(tuning.spec)
        tunings = _read_file(path).method
        earlier = tuning_of(tuning.workload, tuning.spec, tunings)
        tunings = [other for other in tunings if other is not earlier] + [tuning]
        _write_file(path, _TuningFile(method=sorted(tunings, key=lambda each: (each.workload, each.spec))))


def tuning_of(workload: str, spec: str, tunings: Sequence[MethodTuning]) -> MethodTuning | None:
    """Find the tuning of one SPEC on one workload. Letter case and spaces do not count.

    Args:
        workload: The dataset and the model, as `MethodTuning.workload` has them.
        spec: The method, as a suite names it.
        tunings: The tunings to look among.

    Returns:
        The tuning, or None if there is none.
    """
    for tuning in tunings:
        if tuning.workload == workload and _plain(tuning.spec) == _plain(spec):
            return tuning
    return None


def _plain(spec: str) -> str:
    return "".join(spec.lower().split())


def _read_file(path: Path) -> _TuningFile:
    """Read one method's file. A missing file holds nothing, and a damaged one raises InputError."""
    if not path.exists():
        return _TuningFile()
    try:
        return _TuningFile(**tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError, ValidationError) as error:
        raise InputError(f"Cannot read the tunings in {path}: {error}") from None


def _write_file(path: Path, content: _TuningFile) -> None:
    heading = "# Written by Leakboard's tuner. The settings of a tuning that has been edited count as untuned.\n"
    write_together({path: (heading + tomli_w.dumps(content.as_table())).encode()})
