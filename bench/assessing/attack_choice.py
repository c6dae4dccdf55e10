"""Which attacks an assessment runs, and why. No choice here sees which graphs are the target's members."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bench.assessing.further_attacks import NearestCopy
from bench.assessing.observers import ModelObserver
from bench.assessing.population import Population
from bench.assessing.probe import sign_of_hiding
from bench.assessing.references import Reference
from bench.assessing.screening import clear_gain_of_edits
from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES, Attack
from bench.attacks.built_in import ATTACKS, adaptive_attacks, default_attacks
from bench.attacks.learned import LearnedAttack
from bench.errors import InputError
from bench.plugins.plugin import Choice, Plugin
from bench.plugins.registry import Registry
from bench.plugins.spec import parse
from bench.protocol.attack_lists import also_on_each_task, fitted_to_rounds, takes_any_label

_WITH_STAND_INS = ("stacked(knowledge='shadow')", "contrast")
"""These learn from the model's own folds, so they work even where the reference models are unlike the model."""

_ON_ANALOGS = ("loss", "stacked")
"""Only the best figure is reported for the analogs, and the other cheap attacks add nothing to these."""


class Models(NamedTuple):
    """The model under attack, and the reference models, of which there may be none."""

    target: ModelObserver
    references: Sequence[Reference]


@dataclass(frozen=True)
class AttackPlan:
    """The attacks to run.

    Attributes:
        choices: The attacks.
        reason: Why the costly attacks among them run, as a sentence. It is "" if that took no decision.
        skipped: A sentence on the attacks that were not worth their queries, or "" if there are none.
    """

    choices: Sequence[Choice]
    reason: str = ""
    skipped: str = ""


def is_optional(attack: Attack) -> bool:
    """Return whether an attack is one of the costly ones that run by default only where they may add something."""
    return attack.costly and isinstance(attack, LearnedAttack)


def default_plan(population: Population, models: Models) -> AttackPlan:
    """Choose the attacks for a model: all cheap ones, GLO-MIA, and the other costly ones if they may add something."""
    rounds = LEAST_ROUNDS_FOR_REFERENCES if models.references else 1
    candidates = [_built_in(spec) for spec in (*default_attacks(rounds), *adaptive_attacks(rounds), *_WITH_STAND_INS)]
    candidates.append(Choice.of_object(NearestCopy()))
    suitable = [choice for choice in candidates if not _obstacle(choice, population, models.target)]
    choices = _fitted(suitable, population, models)
    optional = [choice for choice in choices if is_optional(choice.make())]
    if not optional:
        return AttackPlan(choices)

    sign = sign_of_hiding(models.target, population.sample)
    if sign:
        return AttackPlan(choices, reason=f"It ran because the model may hide something: {sign}.")

    why_not = "the answers are those of a plain, smooth model"
    reason = ""
    if models.references:
        gain = clear_gain_of_edits(models.references)
        if gain:
            reason = f"It ran because edited copies added {gain:.3f} of AUC in a screening on the reference models."
            optional = [choice for choice in optional if choice.name != "calibrated_contrast"]
        else:
            why_not += ", and edited copies added nothing clear in a screening on the reference models"
    names = ", ".join(dict.fromkeys(choice.name for choice in optional))
    skipped = f"These costly attacks were skipped, because {why_not}: {names}. Name them in attacks= to run them."
    return AttackPlan([choice for choice in choices if choice not in optional], reason, skipped)


def named_plan(named: Sequence[Choice], population: Population, models: Models) -> AttackPlan:
    """Return the plan that runs the attacks which the user named."""
    return AttackPlan(_fitted(named, population, models))


def analog_attacks(named: Sequence[Choice] | None) -> list[Choice]:
    """Return the attacks for the analogs: of those that the user named, if any, the cheap ones on answers."""
    choices = [_built_in(spec) for spec in _ON_ANALOGS] if named is None else named
    return [choice for choice in choices if not choice.make().costly and choice.make().access != "weights"]


def read_attacks(attacks: str | Attack | Iterable[str | Attack], *, has_references: bool) -> list[Choice]:
    """Read the argument `attacks` of `bench.assess`.

    Args:
        attacks: SPECs or attack objects, or a single one.
        has_references: Whether there will be reference models.

    Raises:
        InputError: If one cannot be read or needs reference models that there will not be, or none attacks the answers.
    """
    specs = attacks if isinstance(attacks, Iterable) and not isinstance(attacks, str) else [attacks]
    registry = Registry()
    by_label: dict[str, Choice] = {}
    for spec in specs:
        for choice in registry.attack_choices(spec):
            if by_label.setdefault(choice.label, choice).identity != choice.identity:
                raise InputError(f"Two different attacks are both called {choice.label}. Give one another name.")

    for choice in by_label.values():
        if type(choice.make()).run is Attack.run:
            raise InputError(f"The attack {choice.label} has no `run` method.")
        if not has_references and fitted_to_rounds(choice, 1).make().knowledge == "reference":
            raise InputError(f"The attack {choice.label} needs reference models, so give train= as well.")
    if all(choice.make().access == "weights" for choice in by_label.values()):
        raise InputError("attacks= must name at least one attack on the model's answers, such as 'loss' or 'stacked'.")
    return list(by_label.values())


def require_suitable(named: Sequence[Choice], population: Population, target: ModelObserver) -> None:
    """Raise an InputError if one of the attacks that the user named cannot run on this model."""
    for choice in named:
        obstacle = _obstacle(choice, population, target)
        if obstacle:
            raise InputError(f"The attack {choice.label} cannot run, because {obstacle}.")


def _built_in(spec: str) -> Choice:
    """Return the built-in attack that a SPEC names. A `Registry` would also load every defense and plug-in."""
    [[(name, arguments)]] = parse(spec)
    [attack_class] = [each for each in ATTACKS if each.name == name]
    return Plugin(attack_class).choose(arguments)


def _obstacle(choice: Choice, population: Population, target: ModelObserver) -> str:
    """Return the reason why an attack cannot run on this model, as a clause, or "" if it can."""
    attack = choice.make()
    data = population.data
    if attack.access == "weights" and not target.opened:
        return "the model is no module whose weights can be read"
    if {"perturbed", "edited"} & set(attack.asks_about) and not target.takes_changes:
        return "the model cannot be asked about changed graphs"
    if "perturbed" in attack.asks_about and data.molecules:
        return "it perturbs features, and the model takes only valid molecules"
    if data.tasks and not takes_any_label(choice):
        return f"it is for classes, and the data has {data.label_type.description}"
    return ""


def _fitted(choices: Iterable[Choice], population: Population, models: Models) -> Sequence[Choice]:
    """Let each attack learn from the folds where it has no reference models, and add the twins for single tasks."""
    references_have_weights = all(reference.observer.opened for reference in models.references)
    fitted = []
    for choice in choices:
        has_references = bool(models.references) and (choice.make().access != "weights" or references_have_weights)
        fitted.append(fitted_to_rounds(choice, LEAST_ROUNDS_FOR_REFERENCES if has_references else 1))
    return also_on_each_task(fitted, population.data)
