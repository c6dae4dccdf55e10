"""Work out what `leakboard train` is to do, and refuse bad input before the real training begins."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch_geometric.data import Data

from bench.data import limits
from bench.data.dataset import Dataset
from bench.data.label_types import CLASSES, NUMBERS
from bench.data.public_molecules import read_public_molecules
from bench.data.sources import read_source
from bench.deploying.card import Card, StoredDefense
from bench.deploying.features import graphs_of, has_value_without_column, input_fields
from bench.deploying.rehearsal import Behaviour, rehearse
from bench.deploying.scaling import Scaling, coarse_scaling, scaling_from_ranges
from bench.errors import InputError
from bench.plugins.plugin import Choice
from bench.plugins.registry import Stack, label_of
from bench.protocol.cell import Cell
from bench.protocol.suite import Suite
from bench.running.machine import Machine
from bench.training.defense import overrides
from bench.training.recipe import Recipe

_BOARD_SETTINGS_OFF = {"train_size": None, "public": 0, "canaries": 0.0, "judged": None}


@dataclass(frozen=True)
class Release:
    """The plan for one model that is to be released. It has passed every check."""

    stack: Stack
    plugins: list[Path]
    """The files of the user's own defenses."""
    dataset: Dataset
    """The table, with one graph for each distinct molecule."""
    recipe: Recipe
    """It holds all molecules of `dataset`, in its order, and the public molecules. Its seed is not used."""
    public: Dataset | None
    """The public molecules, in the order of the recipe's, if a table of them was given."""
    epochs_for: Callable[[int], int]
    """Returns the epochs for a model with so many members. By default, those of `mlp` depend on that number."""
    card: Card
    """The card, as far as it is known before training."""
    scaling_from_table: Scaling | None
    """The scaling of the labels if it is a statistic of the table, and so must not stay on the card."""
    behaviour: Behaviour
    notes: list[str]
    """Sentences that tell the user how the input was read."""


def plan_release(suite: Suite, machine: Machine, public: Path | None = None, ranges: Sequence[str] = ()) -> Release:
    """Read the table and the public molecules, and rehearse the training.

    Args:
        suite: Settings that name one table of molecules, one model and one stack of defenses.
        machine: Where datasets are found.
        public: A table of molecules that are no secret, for a defense that needs some. By default it is the suite's.
        ranges: For each label that is a number, its usual range as LOW:HIGH.

    Returns:
        The plan, for `train`.

    Raises:
        InputError: If the input is bad, or the model could not be written without giving some of the table away.
    """
    cell, dataset = _single_entry(suite, machine)
    _require_no_class_of_one(dataset)
    plugins = [Path(plugin) for part in suite.parts for plugin in part.plugins]

    scaling = _scaling(dataset, ranges)
    scaling_from_table = None if ranges else scaling
    card = _first_card(cell, dataset, suite.parts[0].label, scaling)
    members = _members(dataset, scaling, card)
    notes = [f"{dataset.name}: {note}." for note in dataset.notes] + _unfamiliar_notes(dataset.name, members, card)

    if public is None and isinstance(suite.parts[0].public, Path):
        public = suite.parts[0].public
    public_dataset = None
    public_graphs: list[Data] = []
    if public is not None:
        public_molecules = read_public_molecules(public, _every_secret_smiles(suite, machine))
        public_dataset = public_molecules.molecules
        public_graphs = graphs_of(public_dataset, card)
        notes += public_molecules.notes(str(public))

    # The model gets the settings of the entry's first model on a board, but the table's rows as its members.
    board_recipe = cell.targets("clean")[0].recipe()
    epochs_for = cell.workload.epochs_for
    recipe = replace(board_recipe, graphs=members, public=public_graphs, epochs=epochs_for(len(members)))
    behaviour = _checked_behaviour(cell.stack, recipe, card, plugins, scaling_from_table)
    return Release(
        cell.stack, plugins, dataset, recipe, public_dataset, epochs_for, card, scaling_from_table, behaviour, notes
    )


def with_defenses(release: Release, stack: Stack) -> Release:
    """Return the plan for the same table and model with other defenses, which are rehearsed like the first.

    Raises:
        InputError: If a model with these defenses could not be written without giving some of the table away.
    """
    card = release.card.model_copy(update={"defenses": [_stored_defense(choice) for choice in stack]})
    behaviour = _checked_behaviour(stack, release.recipe, card, release.plugins, release.scaling_from_table)
    return replace(release, stack=stack, card=card, behaviour=behaviour)


def with_only(release: Release, rows: np.ndarray) -> Release:
    """Return the plan as if the table had only these rows, which are positions in its dataset."""
    dataset = release.dataset.take(rows)
    if dataset.tasks is not None:
        # A stratum depends on the other rows' labels too, as a quartile does.
        dataset = dataset.relabelled(dataset.tasks.strata())
    members = [release.recipe.graphs[row] for row in rows.tolist()]
    return replace(release, dataset=dataset, recipe=replace(release.recipe, graphs=members))


def _checked_behaviour(
    stack: Stack, recipe: Recipe, card: Card, plugins: Sequence[Path], scaling_from_table: Scaling | None
) -> Behaviour:
    """Rehearse the defenses, and refuse them if they need public molecules or a --range that was not given."""
    behaviour = rehearse(stack, recipe, card, plugins)
    if behaviour.uses_public and not recipe.public:
        raise InputError(
            f"{label_of(stack)} learns from public molecules, which it does not protect. Give a table of molecules "
            "that are no secret with --public FILE."
        )
    if scaling_from_table is not None:
        _refuse_scaling_from_table(label_of(stack), behaviour, card)
    return behaviour


def _single_entry(suite: Suite, machine: Machine) -> tuple[Cell, Dataset]:
    """Plan the suite as a board would, so that the defaults are the same, and return its one entry and its table.

    A `Cell` is the plan of one entry, which is a stack of defenses on a workload: one dataset with one architecture.
    A suite's `parts` are its blocks of settings.
    """
    parts = []
    for part in suite.parts:
        utility = "r2" if part.utility == "r2" else None  # r2 also says that the labels are numbers
        parts.append(part.model_copy(update=_BOARD_SETTINGS_OFF | {"utility": utility}))
    plan = machine.plan(replace(suite, parts=tuple(parts)))

    undefended, *defended = plan.cells  # a plan always begins with `none`
    cell = defended[0] if defended else undefended
    if len(defended) > 1 or cell.workload is not undefended.workload:
        raise InputError("That is several models. Give one --dataset, one --model, and a --defense without a list.")
    if not cell.workload.population.molecules:
        raise InputError(
            f"{cell.workload.dataset} is not a table of molecules, and a trained model is asked in SMILES."
        )
    return cell, plan.datasets[cell.workload.dataset]


def _require_no_class_of_one(dataset: Dataset) -> None:
    """Refuse a class that the card and the last layer's shape would show for the sake of a single member."""
    if dataset.label_type is not CLASSES:
        return
    for name, size in zip(dataset.class_names, np.bincount(dataset.y), strict=True):
        if size == 1:
            raise InputError(
                f"Only one molecule of {dataset.name} has the class {name!r}, so a model that names this class would "
                "give that molecule away. Remove its row, or give it another class."
            )


def _scaling(dataset: Dataset, ranges: Sequence[str]) -> Scaling | None:
    """Return the scaling of the labels, or None if they are not numbers."""
    if ranges:
        return scaling_from_ranges(ranges, dataset)
    if dataset.tasks is not None and dataset.label_type is NUMBERS:
        return coarse_scaling(dataset.tasks.given)
    return None


def _first_card(cell: Cell, dataset: Dataset, label: Sequence[str] | None, scaling: Scaling | None) -> Card:
    """Return the card as far as it is known before training. It lacks the guarantee and the weights' digest."""
    workload = cell.workload
    # Epochs that follow from the number of members would tell that number, so the card leaves them out.
    epochs = None if workload.epochs_follow_size else workload.epochs
    card = Card(
        model=workload.model_name,
        defenses=[_stored_defense(choice) for choice in cell.stack],
        settings={"label": label, "epochs": epochs, "lr": workload.lr, "batch_size": workload.batch_size},
        kind=dataset.kind,
        classes=dataset.class_names,
        sides=dataset.tasks.sides if dataset.tasks else (),
        serve_seed=secrets.randbits(32),
        **input_fields(workload.population),
    )
    if scaling is not None:
        card.centre = tuple(scaling.centre.tolist())
        card.scale = tuple(scaling.scale.tolist())
    return card


def _stored_defense(choice: Choice) -> StoredDefense:
    return StoredDefense(
        spec=choice.label,
        params=choice.params,
        serves=overrides(choice.make(), "serve"),
        plugin=choice.content_hash,
    )


def _members(dataset: Dataset, scaling: Scaling | None, card: Card) -> list[Data]:
    """Return every molecule of the table as a labelled graph."""
    columns = sum(len(values) for values in card.atoms)
    feature_values = int(dataset.sizes.sum()) * columns
    limits.require_at_most(
        feature_values, limits.FEATURE_VALUES, f"Feature values in {dataset.name}", "Use a sample of it."
    )
    if dataset.tasks is not None and scaling is not None:
        dataset = replace(dataset, tasks=replace(dataset.tasks, centre=scaling.centre, scale=scaling.scale))
    return graphs_of(dataset, card, labelled=True)


def _unfamiliar_notes(name: str, members: Sequence[Data], card: Card) -> list[str]:
    count = sum(has_value_without_column(graph, card) for graph in members)
    if count == 0:
        return []
    return [f"{name}: {count:,} molecules have uncommon kinds of atom or bond, which the model does not tell apart."]


def _every_secret_smiles(suite: Suite, machine: Machine) -> list[str]:
    """Return the SMILES of all rows of the table. A row that is not trained on is as secret as the others."""
    part = suite.parts[0]
    raw = read_source(
        str(part.datasets[0]),
        machine.data_dir,
        machine.cache,
        label=part.label,
        smiles=part.smiles,
        numbers=part.utility == "r2",
    )
    assert raw.rows is not None
    return list(raw.rows.every_smiles)


def _refuse_scaling_from_table(defenses: str, behaviour: Behaviour, card: Card) -> None:
    """Ask for --range if the labels' scale may not be taken from the table.

    Without --range, a rounded mean and spread of the labels are folded into the last layer. A private defense cannot
    allow that, because its epsilon does not cover them. A defense that changes the answers needs them on the card.
    """
    if behaviour.is_private:
        problem = f"The labels' mean and spread would escape the epsilon of {defenses}."
    elif card.changes_answers:
        problem = f"The `serve` of {defenses} needs the labels' scale on the card, which must not come from the table."
    else:
        return
    raise InputError(
        f"{problem} Give each label's usual range, from the assay and not from this table, as in --range=-10:2."
    )
