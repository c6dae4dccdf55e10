"""From a suite to its cells. All bad input is found here, before any training."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from torch_geometric.data import Data

from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES
from bench.attacks.built_in import default_attacks
from bench.data.dataset import Dataset, prepare
from bench.data.limits import require_at_most
from bench.data.pyg import read_pyg
from bench.data.sources import read_source
from bench.data.splits import draw_population
from bench.errors import InputError, match
from bench.models.gnn import MODELS
from bench.plugins.plugin import Choice
from bench.plugins.registry import Registry, Stack
from bench.protocol.cell import Cell, Group
from bench.protocol.suite import Settings, Suite
from bench.training.recipe import Architecture

MOST_CELLS = 2000

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    suite: Suite
    cells: list[Cell]
    datasets: dict[str, Dataset]
    notes: list[str]


def make_plan(suite: Suite, data_dir: Path | None, cache: Path, device: str) -> Plan:
    registry = Registry(Path(plugin) for part in suite.parts for plugin in part.plugins)
    try:
        chosen = [_choices(part, suite.extra_attacks, registry) for part in suite.parts]
    except InputError as error:
        raise InputError("\n".join([str(error), *registry.problems])) from None
    sources = [_sources(part) for part in suite.parts]
    count = sum(len(s) * len(models) * len(stacks) for s, (models, stacks, _, _) in zip(sources, chosen, strict=True))
    require_at_most(count, MOST_CELLS, "Cells in a run")

    loaded = {}
    for part, part_sources in zip(suite.parts, sources, strict=True):
        for source in part_sources:
            if (key := _key(source, part)) not in loaded:
                loaded[key] = prepare(_read(source, data_dir, cache), standardise=part.features == "standardised")
    standardised = {dataset.name for (_, features), dataset in loaded.items() if features == "standardised"}

    datasets: dict[str, Dataset] = {}
    groups: dict[tuple[str, str], tuple[Group, list[Stack], tuple[Choice, ...]]] = {}
    for part, part_sources, (models, stacks, attacks, extra) in zip(suite.parts, sources, chosen, strict=True):
        for source in part_sources:
            dataset = loaded[_key(source, part)]
            name = dataset.name + " (raw)" * (part.features == "raw" and dataset.name in standardised)
            if datasets.setdefault(name, dataset).fingerprint != dataset.fingerprint:
                raise InputError(f"Two different datasets are both named {name}.")
            for model in models:
                group = _group(name, dataset, model, part, attacks, device)
                first, known, _ = groups.setdefault((name, group.model_name), (group, [], extra))
                _require_same_protocol(first, group)
                known += stacks
    cells = [
        Cell(group, stack, extra) for group, stacks, extra in groups.values() for stack in _distinct_stacks(stacks)
    ]
    notes = [f"{name}: {note}." for name, dataset in datasets.items() for note in dataset.notes]
    return Plan(suite, cells, datasets, registry.problems + notes)


def _distinct(items: Iterable[T], identity: Callable[[T], Hashable]) -> list[T]:
    first: dict[Hashable, T] = {}
    for item in items:
        first.setdefault(identity(item), item)
    return list(first.values())


def _require_distinct_labels(labels: Sequence[str]) -> None:
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"Two different entries are both named {repeated[0]}.")


def _distinct_stacks(stacks: Sequence[Stack]) -> list[Stack]:
    distinct = _distinct(stacks, lambda stack: tuple(choice.identity for choice in stack))
    _require_distinct_labels([" + ".join(choice.label for choice in stack) for stack in distinct])
    return distinct


def _choices(
    part: Settings, extra_specs: Sequence[Any], registry: Registry
) -> tuple[list[Any], list[Stack], tuple[Choice, ...], tuple[Choice, ...]]:
    """The part's models, defenses, own attacks and further attacks."""
    models = [model if callable(model) else Architecture(match(str(model), MODELS, "model")) for model in part.models]
    stacks: list[Stack] = []
    for spec in ("none", *part.defenses):
        stacks += registry.stacks(spec)
        require_at_most(len(stacks), MOST_CELLS, "Cells in a run")

    def attacks_of(specs: Sequence[Any]) -> list[Choice]:
        return _distinct((choice for spec in specs for choice in registry.attack_choices(spec)), lambda c: c.identity)

    enough = part.rounds >= LEAST_ROUNDS_FOR_REFERENCES
    specs = part.attacks or default_attacks(part.rounds)
    own, every = attacks_of(specs), attacks_of([*specs, *extra_specs])
    _require_distinct_labels([choice.label for choice in every])
    by_reference = [choice.label for choice in every if choice.make().knowledge == "reference"]
    if by_reference and not enough:
        raise InputError(
            f"{by_reference[0]} takes its reference models from other rounds, "
            f"so it needs --rounds {LEAST_ROUNDS_FOR_REFERENCES} or more, not {part.rounds}."
        )
    if part.canaries and not by_reference:
        raise InputError(f"Canaries need a reference attack, and so --rounds {LEAST_ROUNDS_FOR_REFERENCES} or more.")
    return models, stacks, tuple(own), tuple(every[len(own) :])


def _sources(part: Settings) -> list[Any]:
    if not part.datasets:
        raise InputError("No dataset is given. Name one with --dataset, such as DIGITS or ENZYMES, or name a suite.")
    return [part.datasets] if isinstance(part.datasets[0], Data) else part.datasets


def _key(source: Any, part: Settings) -> tuple[Hashable, str]:
    return str(source) if isinstance(source, str | Path) else id(source), part.features


def _read(source: Any, data_dir: Path | None, cache: Path) -> Any:
    if isinstance(source, str | Path):
        return read_source(str(source), data_dir, cache)
    if not hasattr(source, "__len__"):
        raise InputError(f"{source!r} is not a dataset: give a name, a path, a PyG dataset or a list of Data.")
    return read_pyg(source, str(getattr(source, "name", "graphs")))


def _group(name: str, dataset: Dataset, model: Any, part: Settings, attacks: tuple[Choice, ...], device: str) -> Group:
    population = draw_population(dataset, part.train_size, part.seed)
    canaries = round(part.canaries * len(population))
    if part.canaries and canaries < 4:
        raise InputError(
            f"canaries = {part.canaries} gives {canaries} of the {len(population)} graphs of {name}; 4 is the least."
        )
    return Group(
        dataset=name,
        data_fingerprint=dataset.fingerprint,
        population=population,
        model=model,
        canaries=canaries,
        attacks=attacks,
        device=device,
        **part.model_dump(include={"features", "rounds", "epochs", "lr", "batch_size", "seed"}),
    )


def _require_same_protocol(first: Group, second: Group) -> None:
    differing = [key for key, value in first.protocol.items() if second.protocol[key] != value]
    if differing or first.model != second.model:
        setting = differing[0] if differing else "model"
        raise InputError(f"{first.dataset} with {first.model_name} is asked for twice, with different `{setting}`.")
