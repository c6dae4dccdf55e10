"""Decide which trials a tuning runs on each workload. Every set of trials is an ordinary suite."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.data.limits import require_at_most
from bench.errors import InputError
from bench.plugins.models import parse_models
from bench.plugins.registry import Registry
from bench.protocol.datasets import sources_of
from bench.protocol.suite import Settings, Suite
from bench.tuning.space import Space

SEED_OFFSET = 100
"""Trials run on the suite's seed plus this, so with other splits and weights than the board's."""

TRIALS_PER_PARAMETER = 8
MOST_TRIALS_BY_DEFAULT = 24
MOST_TRIALS = 256

DEFAULT_ATTACKS = ("stacked_labels", "stacked", "stacked_weights")
"""The attacks that judge the trials, unless the suite names some."""

LR_FACTORS = (1, 0.3, 3, 0.1, 10)
"""The multiples of the default learning rate that are tried on the undefended model."""


class MethodTrials(NamedTuple):
    """The trials of one method.

    Attributes:
        space: The ranges of its parameters.
        settings: For the SPEC of each trial, its value on every axis of the space.
    """

    space: Space
    settings: dict[str, list[Any]]


@dataclass(frozen=True)
class Tuning:
    """The trials on one workload.

    Attributes:
        suite: The user's suite, cut down to one part with one dataset and one model.
        methods: The trials of each method.
        attacks: The SPECs of the attacks that judge them.
    """

    suite: Suite
    methods: list[MethodTrials]
    attacks: list[str]

    @property
    def settings(self) -> Settings:
        """The workload's settings, as the board will run it."""
        return self.suite.parts[0]

    @property
    def tunes_lr(self) -> bool:
        """Whether the undefended model's learning rate is tuned first. It is, unless the suite sets it."""
        return "lr" not in self.settings.given()

    def trial_suite(self, **changes: Any) -> Suite:
        """Return the suite that has an entry for each trial. Any keyword replaces one of its settings."""
        for_trials = {
            "rounds": min(self.settings.rounds, LEAST_ROUNDS_FOR_REFERENCES),
            "canaries": 0.0,
            "seed": self.settings.seed + SEED_OFFSET,
            "defenses": [spec for method in self.methods for spec in method.settings],
            "attacks": self.attacks,
        }
        part = Settings.model_validate(self.settings.given() | for_trials | changes)
        return replace(self.suite, parts=(part,), picks_attacks=self.attacks == list(DEFAULT_ATTACKS))

    def lr_suites(self, default_lr: float) -> dict[float, Suite]:
        """Return, for each learning rate to try, the suite that measures the undefended model's utility with it."""
        if not self.tunes_lr:
            return {}
        rates = [float(f"{default_lr * factor:g}") for factor in LR_FACTORS]
        return {lr: self.trial_suite(lr=lr, defenses=[], attacks=["loss"]) for lr in rates}


def plan_tunings(suite: Suite, count: int | None) -> list[Tuning]:
    """Draw the trials for each workload of a suite.

    Args:
        suite: Its defenses are the methods to tune.
        count: The number of trials for each method. By default it is the suite's, or else 8 for each parameter.

    Returns:
        One tuning for each dataset and model.

    Raises:
        InputError: If a SPEC is bad, a method is given twice, or there is nothing to tune.
    """
    if not count and isinstance(suite.tuning.trials, int):
        count = suite.tuning.trials
    require_at_most(count or 0, MOST_TRIALS, "Trials")
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)

    tunings = []
    for part in _one_part_for_each_workload(suite):
        methods = _draw_trials(part, count, registry)
        attacks = suite.tuning.attacks or _cheap_attacks(part, registry) or list(DEFAULT_ATTACKS)
        tunings.append(Tuning(replace(suite, parts=(part,)), methods, attacks))
    if not any(len(method.settings) > 1 for tuning in tunings for method in tuning.methods):
        example = "--defense 'weight_decay(strength=log(1e-5, 0.1))'"
        raise InputError(f"There is nothing to tune. Give two or more trials, and `ranges` or a range as in {example}.")
    return tunings


def _one_part_for_each_workload(suite: Suite) -> list[Settings]:
    parts = []
    for part in suite.parts:
        models = [architecture.label for spec in part.models for architecture in parse_models(spec)]
        for dataset in sources_of(part):
            if "models" in part.given():
                parts += [part.model_copy(update={"datasets": [dataset], "models": [model]}) for model in models]
            else:
                # The model stays unset, because its default depends on the dataset.
                parts.append(part.model_copy(update={"datasets": [dataset]}))
    return parts


def _draw_trials(part: Settings, count: int | None, registry: Registry) -> list[MethodTrials]:
    spaces = [Space.from_spec(spec, registry) for spec in part.defenses]
    spaces = [space for space in spaces if space.method != "none"]
    names = [space.method for space in spaces]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{name} is given twice, and would get more trials than the others. Give it one SPEC.")

    methods = []
    for space in spaces:
        default_count = min(TRIALS_PER_PARAMETER * space.dimensions, MOST_TRIALS_BY_DEFAULT)
        methods.append(MethodTrials(space, space.draw(count or default_count or 1, registry)))
    return methods


def _cheap_attacks(part: Settings, registry: Registry) -> list[str]:
    """Return the SPECs of the attacks that a part names, without those that ask about many edited copies."""
    choices = [choice for spec in part.attacks or () for choice in registry.attack_choices(spec)]
    return [choice.label for choice in choices if not choice.make().costly]
