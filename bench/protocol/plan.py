"""Turn a suite into its cells. All bad input is found here, before any training.

A *cell* is one dataset, model and stack of defenses, and becomes one entry of the board. The cells that share a dataset
and a model have the same *workload*, and are ranked together.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.attacks.built_in import adaptive_attacks, default_attacks
from bench.checks.stack_checks import why_meaningless
from bench.data.dataset import Dataset
from bench.data.limits import require_at_most
from bench.errors import InputError
from bench.models.mlp import MLP_NAME
from bench.plugins.models import parse_models
from bench.plugins.plugin import Choice
from bench.plugins.registry import Registry, Stack
from bench.protocol.attack_lists import also_on_each_task, fitted_to_rounds, takes_any_label
from bench.protocol.cell import Cell
from bench.protocol.datasets import load_datasets, sources_of
from bench.protocol.suite import Settings, Suite
from bench.protocol.workload import ModelFactory, PlannedWorkload, make_workload
from bench.training.defense import require_takes_labels

MOST_CELLS = 2000

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    """All that a run will measure.

    Attributes:
        suite: The settings that it was made from.
        cells: The cells, workload by workload.
        datasets: The loaded datasets, by name.
        notes: Sentences for the user about the data, the settings and any plug-ins that were skipped.
    """

    suite: Suite
    cells: list[Cell]
    datasets: dict[str, Dataset]
    notes: list[str]


class _Chosen(NamedTuple):
    """The models, defenses and attacks that one part of a suite names."""

    models: list[ModelFactory]
    stacks: list[Stack]
    attacks: tuple[Choice, ...]
    """The suite's own attacks."""
    against_wrapped: tuple[Choice, ...]
    """Further attacks on entries whose answers are not those of one plain model."""
    extra_attacks: tuple[Choice, ...]
    """Those that the user added to the suite's."""


def make_plan(
    suite: Suite, data_dir: Path | None, cache: Path, choose_device: Callable[[PlannedWorkload], str]
) -> Plan:
    """Load a suite's plug-ins and datasets, and list its cells.

    Args:
        suite: The settings of the run.
        data_dir: A folder in which to look for datasets by their names.
        cache: The folder that keeps downloaded datasets.
        choose_device: Returns "cpu" or "cuda" for a workload.

    Returns:
        The plan. Every workload has the undefended entry, and no entry is there twice.

    Raises:
        InputError: If a name, a file or a setting is wrong, or the settings do not go together.
    """
    # The SPECs are checked first, because that is quick and loading a dataset may not be.
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)
    try:
        chosen_by_part = [_choose(part, suite.extra_attacks, registry) for part in suite.parts]
    except InputError as error:
        # A name may be unknown because its plug-in was skipped.
        raise InputError("\n".join([str(error), *registry.problems])) from None
    cell_count = 0
    for part, chosen in zip(suite.parts, chosen_by_part, strict=True):
        cell_count += len(sources_of(part)) * len(chosen.models) * len(chosen.stacks)
    require_at_most(cell_count, MOST_CELLS, "Entries in a run")

    datasets_by_part = load_datasets(suite.parts, data_dir, cache)
    datasets: dict[str, Dataset] = {}
    for datasets_of_part in datasets_by_part:
        datasets.update({name: loaded.dataset for name, loaded in datasets_of_part.items()})
    notes = list(registry.problems)
    for name, dataset in datasets.items():
        notes += [f"{name}: {note}." for note in dataset.notes]

    workloads: dict[tuple[str, str], PlannedWorkload] = {}
    cells_by_workload: dict[PlannedWorkload, list[Cell]] = {}
    for part, datasets_of_part, chosen_for_part in zip(suite.parts, datasets_by_part, chosen_by_part, strict=True):
        for name, (dataset, public_molecules, public_notes) in datasets_of_part.items():
            notes += public_notes
            chosen = _fit_to_dataset(chosen_for_part, suite, part, name, dataset)
            for model in chosen.models:
                new_workload, workload_notes = make_workload(
                    name, dataset, model, part, chosen.attacks, chosen.against_wrapped, public_molecules
                )
                new_workload = replace(new_workload, device=choose_device(new_workload))
                notes += workload_notes
                # Several parts of a suite may add entries to one workload.
                workload = workloads.setdefault((name, new_workload.model_name), new_workload)
                _require_same_protocol(workload, new_workload)
                # Canaries only add a second pool of models, so entries with and without them are ranked together.
                own_workload = workload if workload.canaries == new_workload.canaries else new_workload
                new_cells = [Cell(own_workload, stack, chosen.extra_attacks) for stack in chosen.stacks]
                cells_by_workload.setdefault(workload, []).extend(new_cells)

    cells = []
    for cells_of_workload in cells_by_workload.values():
        cells += _distinct_cells(cells_of_workload)
    cells, skip_notes = _without_meaningless(cells, suite)
    notes += skip_notes
    return Plan(suite, cells, datasets, list(dict.fromkeys(notes)))


def _choose(part: Settings, extra_specs: Sequence[Any], registry: Registry) -> _Chosen:
    """Look up the models, defenses and attacks that one part of a suite names."""
    models: list[ModelFactory] = []
    for model in part.models:
        models += [model] if callable(model) else parse_models(str(model))
    stacks: list[Stack] = []
    for spec in ("none", *part.defenses):
        stacks += registry.stacks(spec)
        require_at_most(len(stacks), MOST_CELLS, "Entries in a run")

    specs = part.attacks or default_attacks(part.rounds)
    if all(choice.make().access == "weights" for choice in _choose_attacks(specs, part.rounds, registry)):
        # An entry is ranked by its answers, so at least one attack must look at those.
        specs = [*specs, "loss"]
    attacks = _choose_attacks(specs, part.rounds, registry)
    with_extra = _choose_attacks([*specs, *extra_specs], part.rounds, registry)
    against_wrapped = [] if part.attacks else _choose_attacks(adaptive_attacks(part.rounds), part.rounds, registry)

    all_attacks = _distinct(with_extra + against_wrapped, lambda choice: choice.identity)
    _require_distinct_labels([choice.label for choice in all_attacks])
    _require_references(part, [choice.label for choice in with_extra if choice.make().knowledge == "reference"])
    return _Chosen(models, stacks, tuple(attacks), tuple(against_wrapped), tuple(with_extra[len(attacks) :]))


def _choose_attacks(specs: Sequence[Any], rounds: int, registry: Registry) -> list[Choice]:
    """Return the distinct attacks that some SPECs or objects name, in a run of this many rounds."""
    choices = []
    for spec in specs:
        choices += [fitted_to_rounds(choice, rounds) for choice in registry.attack_choices(spec)]
    return _distinct(choices, lambda choice: choice.identity)


def _fit_to_dataset(chosen: _Chosen, suite: Suite, part: Settings, name: str, dataset: Dataset) -> _Chosen:
    """Apply the defaults that depend on the dataset: the model for molecules, and the attacks that suit tasks."""
    if dataset.molecules and "models" not in part.given():
        chosen = chosen._replace(models=list(parse_models(MLP_NAME)))
    if not dataset.tasks:
        return chosen

    # A default attack that has no meaning for tasks is left out. Whatever was asked for by name must have one.
    if suite.picks_attacks or not part.attacks:
        chosen = chosen._replace(
            attacks=tuple(filter(takes_any_label, chosen.attacks)),
            against_wrapped=tuple(filter(takes_any_label, chosen.against_wrapped)),
        )
    for choice in chain(*chosen.stacks):
        require_takes_labels(choice.make(), dataset.kind, name)
    for choice in (*chosen.attacks, *chosen.extra_attacks):
        if not takes_any_label(choice):
            raise InputError(
                f"{choice.name} is written for one class a graph, and has no meaning for {name}, which has "
                f"{dataset.label_type.description}. docs/molecules.md lists those that have. One of your own says so "
                "with `any_label = True`."
            )
    attacks = also_on_each_task(chosen.attacks, dataset)
    with_extra = also_on_each_task([*attacks, *chosen.extra_attacks], dataset)
    return chosen._replace(
        attacks=attacks,
        against_wrapped=also_on_each_task(chosen.against_wrapped, dataset),
        extra_attacks=with_extra[len(attacks) :],
    )


def _distinct(items: Iterable[T], identity: Callable[[T], Hashable]) -> list[T]:
    """Return the first item of each identity, in their order."""
    first: dict[Hashable, T] = {}
    for item in items:
        first.setdefault(identity(item), item)
    return list(first.values())


def _distinct_cells(cells: Sequence[Cell]) -> list[Cell]:
    """Return one cell for each distinct stack of defenses among a workload's cells."""
    by_stack: dict[Hashable, Cell] = {}
    for cell in cells:
        # An entry that two parts name keeps its first place, and gets the most canaries that either asks for.
        key = tuple(choice.identity for choice in cell.stack)
        if key not in by_stack or cell.workload.canaries > by_stack[key].workload.canaries:
            by_stack[key] = cell
    _require_distinct_labels([cell.label for cell in by_stack.values()])
    return list(by_stack.values())


def _without_meaningless(cells: Sequence[Cell], suite: Suite) -> tuple[list[Cell], list[str]]:
    """Leave out the cells whose defenses have no meaning for their model, and return the rest with a note on each.

    Raises:
        InputError: If such a stack of defenses is left with no cell in the whole run, and the suite demands it.
    """
    kept = []
    reasons = {}
    for cell in cells:
        reason = why_meaningless(cell.stack, cell.workload.model_name, cell.workload.population.shows_vectors)
        if reason:
            reasons[cell] = reason
        else:
            kept.append(cell)

    kept_labels = {cell.label for cell in kept}
    for cell, reason in reasons.items():
        if cell.label not in kept_labels and not suite.picks_defenses:
            other_model = "gine" if cell.workload.population.shows_vectors else MLP_NAME
            raise InputError(f"{reason} Choose another defense, or for a table of molecules use --model {other_model}.")
    return kept, [f"{cell}: skipped. {reason}" for cell, reason in reasons.items()]


def _require_distinct_labels(labels: Sequence[str]) -> None:
    """Raise InputError if two defenses, or two attacks, would have the same name in the tables."""
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"Two different entries are both named {label}.")


def _require_references(part: Settings, reference_attacks: Sequence[str]) -> None:
    """Raise InputError if the run has too few rounds for these attacks, or has canaries and no such attack."""
    if reference_attacks and part.rounds < LEAST_ROUNDS_FOR_REFERENCES:
        raise InputError(
            f"{reference_attacks[0]} takes its reference models from other rounds, "
            f"so it needs --rounds {LEAST_ROUNDS_FOR_REFERENCES} or more, not {part.rounds}."
        )
    if part.canaries and not reference_attacks:
        raise InputError(f"Canaries need a reference attack, and so --rounds {LEAST_ROUNDS_FOR_REFERENCES} or more.")


def _require_same_protocol(first: PlannedWorkload, second: PlannedWorkload) -> None:
    """Raise InputError if two parts of a suite ask for the same dataset and model with different settings."""
    settings = first.protocol | second.protocol
    differing = [key for key in settings if first.protocol.get(key) != second.protocol.get(key)]
    if differing or first.model != second.model:
        setting = differing[0] if differing else "model"
        raise InputError(f"{first.dataset} with {first.model_name} is asked for twice, with different `{setting}`.")
