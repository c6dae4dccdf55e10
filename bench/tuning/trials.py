"""Decide which trials a tuning has on each workload. All bad input is found here, before any training."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.data.limits import require_at_most
from bench.errors import InputError, match
from bench.plugins.models import parse_models
from bench.plugins.registry import Registry
from bench.protocol.plan import Plan
from bench.protocol.suite import Settings, Suite
from bench.protocol.tuned_settings import one_part_for_each_workload
from bench.protocol.workload import PlannedWorkload
from bench.results.names import method_of
from bench.running.machine import Machine
from bench.tuning.search import Search
from bench.tuning.space import Space

SEED_OFFSET = 100
"""Trials run on the suite's seed plus this, so with other splits and weights than the board's."""

MOST_TRIALS = 256

DEFAULT_ATTACKS = ("stacked_labels", "stacked", "stacked_weights")
"""The attacks that judge the trials, unless the suite names some."""

LR_FACTORS = (1, 0.3, 3, 0.1, 10)
"""The multiples of the default learning rate that are tried on the undefended model."""


@dataclass(frozen=True)
class WorkloadTrials:
    """The searches on one workload.

    Attributes:
        settings: The workload as the board will run it: a part of the suite with one dataset and one model.
        plan: The plan of a run on the trials' seed, with the first trial of each search.
        searches: One for each method, other than `none`.
        registry: The defenses and attacks that the suite can name.
    """

    settings: Settings
    plan: Plan
    searches: list[Search]
    registry: Registry

    @property
    def title(self) -> str:
        """The dataset and the model, as the board names them."""
        workload = self.plan.cells[0].workload
        return f"{workload.dataset}, {workload.model_name}"

    @property
    def tunes_lr(self) -> bool:
        """Whether the undefended model's learning rate is tuned first. It is, unless the suite sets it."""
        return "lr" not in self.settings.given()

    def workload(self, goal: str, lr: float | None = None) -> PlannedWorkload:
        """Return the workload of the trials that have one goal.

        Args:
            goal: "protection" or "utility". For utility the only attack is `loss`, which costs next to nothing.
            lr: The learning rate, in place of the suite's.
        """
        workload = self.plan.cells[0].workload
        if goal == "utility":
            workload = replace(workload, attacks=tuple(self.registry.attack_choices("loss")))
        return replace(workload, lr=lr or workload.lr)

    def lr_workloads(self) -> list[PlannedWorkload]:
        """Return a workload for each learning rate to try. Every entry depends on it, so its rounds are never cut."""
        workload = self.workload("utility")
        rounds = min(self.settings.rounds, LEAST_ROUNDS_FOR_REFERENCES)
        return [replace(workload, lr=float(f"{workload.lr * factor:g}"), rounds=rounds) for factor in LR_FACTORS]


def plan_trials(suite: Suite, machine: Machine, *, seed_offset: int = SEED_OFFSET) -> list[WorkloadTrials]:
    """Load a suite's datasets, and set up the search for each of its methods on each of its workloads.

    Args:
        suite: Its defenses are the methods to tune, and its `[tuning]` table says what each gets.
        machine: It says where the datasets are.
        seed_offset: How far the trials' seed is from the suite's.

    Returns:
        The trials of each dataset and model, in the suite's order.

    Raises:
        InputError: If a setting or a SPEC is bad, or a method is given twice.
    """
    if isinstance(suite.tuning.trials, int):
        require_at_most(suite.tuning.trials, MOST_TRIALS, "Trials")
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)
    for name in suite.tuning.fewer_trials:
        match(name, registry.defenses, "defense in `fewer_trials`")

    planned = []
    for part in one_part_for_each_workload(suite):
        # The ranges may depend on the classes. Those are known only from the plan, which checks any one setting.
        examples = [next(iter(search.first_trials())) for search in _searches(suite, part, registry, classes=2)]
        plan = machine.plan(_trial_suite(suite, part, examples, registry, seed_offset))
        population = plan.cells[0].workload.population
        searches = _searches(suite, part, registry, classes=2 if population.tasks else population.classes)
        # The plan leaves out a method that has no meaning for the model.
        methods = {method_of(cell.label) for cell in plan.cells}
        meaningful = [search for search in searches if search.space.method in methods]
        planned.append(WorkloadTrials(part, plan, meaningful, registry))
    return planned


def _searches(suite: Suite, part: Settings, registry: Registry, classes: int) -> list[Search]:
    searches = []
    rivals = set()
    for spec in part.defenses:
        search = Search.within(suite.tuning, spec, Space.from_spec(spec, registry, classes))
        method = search.space.method
        if method == "none":
            continue
        # Each value at which utility is tuned is a question of its own, and gives one setting.
        rival = method if search.goal == "protection" else str(search.space)
        if rival in rivals:
            raise InputError(f"{method} is given twice, and would get more trials than the others. Give it one SPEC.")
        rivals.add(rival)
        searches.append(search)
    return searches


def _trial_suite(suite: Suite, part: Settings, specs: list[str], registry: Registry, seed_offset: int) -> Suite:
    """Return the suite that runs some settings as trials on the workload of one part."""
    budget = suite.tuning
    named_attacks = budget.attacks or _cheap_attacks(part, registry)
    attacks = list(named_attacks or DEFAULT_ATTACKS)
    for model, further in budget.further_attacks.items():
        name = parse_models(model)[0].name
        if "models" in part.given() and parse_models(part.models[0])[0].name == name:
            attacks += further
    changes: dict[str, Any] = {
        "rounds": budget.rounds or min(part.rounds, LEAST_ROUNDS_FOR_REFERENCES),
        "canaries": 0.0,
        "seed": part.seed + seed_offset,
        "defenses": specs,
        "attacks": attacks,
    }
    trial_part = Settings.model_validate(part.given() | changes)
    return Suite(suite.name, suite.description, (trial_part,), picks_attacks=not named_attacks, picks_defenses=True)


def _cheap_attacks(part: Settings, registry: Registry) -> list[str]:
    """Return the SPECs of the attacks that a part names, without those that ask about many edited copies."""
    choices = [choice for spec in part.attacks or () for choice in registry.attack_choices(spec)]
    return [choice.label for choice in choices if not choice.make().costly]
