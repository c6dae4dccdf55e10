"""From a suite to its cells. All bad input is found here, before any training."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.attacks.built_in import adaptive_attacks, default_attacks
from bench.data.dataset import Dataset
from bench.data.limits import require_at_most
from bench.data.tasks import WORDS
from bench.errors import InputError
from bench.plugins.models import architectures
from bench.plugins.plugin import Choice
from bench.plugins.registry import Registry, Stack, label_of
from bench.protocol.attack_lists import also_on_each_task, fitted_to_rounds, takes_any_label
from bench.protocol.cell import Cell, Group
from bench.protocol.grouping import Model, make_group
from bench.protocol.loading import load_datasets, sources_of
from bench.protocol.suite import Settings, Suite

MOST_CELLS = 2000

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    suite: Suite
    cells: list[Cell]
    datasets: dict[str, Dataset]
    notes: list[str]


class _Chosen(NamedTuple):
    """What one part of a suite names."""

    models: list[Model]
    stacks: list[Stack]
    attacks: tuple[Choice, ...]
    against_wrapped: tuple[Choice, ...]
    extra_attacks: tuple[Choice, ...]


def make_plan(suite: Suite, data_dir: Path | None, cache: Path, device: str) -> Plan:
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)
    try:
        choices = [_choose(part, suite.extra_attacks, registry) for part in suite.parts]
    except InputError as error:
        raise InputError("\n".join([str(error), *registry.problems])) from None
    counts = (
        len(sources_of(part)) * len(c.models) * len(c.stacks) for part, c in zip(suite.parts, choices, strict=True)
    )
    require_at_most(sum(counts), MOST_CELLS, "Cells in a run")

    loaded = load_datasets(suite.parts, data_dir, cache)
    datasets = {name: dataset for own in loaded for name, dataset in own.items()}
    notes = registry.problems + [f"{name}: {note}." for name, dataset in datasets.items() for note in dataset.notes]
    groups: dict[tuple[str, str], Group] = {}
    cells: dict[Group, list[Cell]] = {}
    for part, own, named in zip(suite.parts, loaded, choices, strict=True):
        for name, dataset in own.items():
            chosen = (
                _for_tasks(named, name, dataset, suite.picks_attacks or not part.attacks) if dataset.tasks else named
            )
            for model in architectures("gine") if dataset.molecules and "models" not in part.given() else chosen.models:
                group, said = make_group(name, dataset, model, part, chosen.attacks, chosen.against_wrapped, device)
                first = groups.setdefault((name, group.model_name), group)
                _require_same_protocol(first, group)
                cells.setdefault(first, []).extend(Cell(first, stack, chosen.extra_attacks) for stack in chosen.stacks)
                notes += said
    distinct = [cell for own in cells.values() for cell in _distinct_cells(own)]
    return Plan(suite, distinct, datasets, list(dict.fromkeys(notes)))


def _distinct(items: Iterable[T], identity: Callable[[T], Hashable]) -> list[T]:
    first: dict[Hashable, T] = {}
    for item in items:
        first.setdefault(identity(item), item)
    return list(first.values())


def _require_distinct_labels(labels: Sequence[str]) -> None:
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"Two different entries are both named {repeated[0]}.")


def _distinct_cells(cells: Sequence[Cell]) -> list[Cell]:
    distinct = _distinct(cells, lambda cell: tuple(choice.identity for choice in cell.stack))
    _require_distinct_labels([label_of(cell.stack) for cell in distinct])
    return distinct


def _choose(part: Settings, extra_specs: Sequence[Any], registry: Registry) -> _Chosen:
    models = [each for model in part.models for each in ([model] if callable(model) else architectures(str(model)))]
    stacks: list[Stack] = []
    for spec in ("none", *part.defenses):
        stacks += registry.stacks(spec)
        require_at_most(len(stacks), MOST_CELLS, "Cells in a run")

    def attacks_of(specs: Sequence[Any]) -> list[Choice]:
        return _distinct(
            (fitted_to_rounds(c, part.rounds) for s in specs for c in registry.attack_choices(s)), lambda c: c.identity
        )

    specs = part.attacks or default_attacks(part.rounds)
    if all(choice.make().access == "weights" for choice in attacks_of(specs)):
        specs = [*specs, "loss"]  # an entry is ranked by its answers
    own, every = attacks_of(specs), attacks_of([*specs, *extra_specs])
    against_wrapped = attacks_of(() if part.attacks else adaptive_attacks(part.rounds))
    _require_distinct_labels([choice.label for choice in _distinct(every + against_wrapped, lambda c: c.identity)])
    _require_references(part, [choice.label for choice in every if choice.make().knowledge == "reference"])
    return _Chosen(models, stacks, tuple(own), tuple(against_wrapped), tuple(every[len(own) :]))


def _for_tasks(chosen: _Chosen, name: str, dataset: Dataset, by_default: bool) -> _Chosen:
    """Of the default attacks, those that have a meaning. Whatever was asked for by name must have one."""
    if by_default:
        usual, further = (tuple(filter(takes_any_label, own)) for own in (chosen.attacks, chosen.against_wrapped))
        chosen = chosen._replace(attacks=usual, against_wrapped=further)
    for choice in (*chain(*chosen.stacks), *chosen.attacks, *chosen.extra_attacks):
        if not takes_any_label(choice):
            raise InputError(
                f"{choice.name} is written for one class a graph, and has no meaning for {name}, which has "
                f"{WORDS[dataset.kind]}. docs/molecules.md lists those that have. One of your own says so with "
                "`any_label = True`."
            )
    attacks = also_on_each_task(chosen.attacks, dataset)
    with_extra = also_on_each_task([*attacks, *chosen.extra_attacks], dataset)
    return chosen._replace(
        attacks=attacks,
        against_wrapped=also_on_each_task(chosen.against_wrapped, dataset),
        extra_attacks=with_extra[len(attacks) :],
    )


def _require_references(part: Settings, by_reference: Sequence[str]) -> None:
    if by_reference and part.rounds < LEAST_ROUNDS_FOR_REFERENCES:
        raise InputError(
            f"{by_reference[0]} takes its reference models from other rounds, "
            f"so it needs --rounds {LEAST_ROUNDS_FOR_REFERENCES} or more, not {part.rounds}."
        )
    if part.canaries and not by_reference:
        raise InputError(f"Canaries need a reference attack, and so --rounds {LEAST_ROUNDS_FOR_REFERENCES} or more.")


def _require_same_protocol(first: Group, second: Group) -> None:
    one, other = first.protocol, second.protocol
    differing = [key for key in one | other if one.get(key) != other.get(key)]
    if differing or first.model != second.model:
        setting = differing[0] if differing else "model"
        raise InputError(f"{first.dataset} with {first.model_name} is asked for twice, with different `{setting}`.")
