"""What `assess` needs of a model from `bench.load`: its answers, which output is which label, and its weights."""

import copy
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data

from bench.assessing.observers import ReadableWeights
from bench.assessing.population import Population
from bench.data.cleaning import unprocessed_dataset
from bench.data.dataset import Dataset
from bench.data.label_types import CLASSES, LABEL_TYPES, NUMBERS, YES_NO
from bench.data.labels import Labels
from bench.data.pyg import read_pyg
from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.models.predictor import averaged
from bench.models.queries import Queries
from bench.sheets import listed, normalised_name

_GRAPHS_AT_ONCE = 1000
_MOST_FURTHER_GRAPHS_KEPT = 50_000
"""Beside those of the first call, which are the population's and are always kept."""


@runtime_checkable
class LoadedModel(Protocol):
    """The part of `bench.deploying.model.Model` that is used here. That package imports this one."""

    card: Any
    modules: list[nn.Module]

    @property
    def defended(self) -> Callable[[Sequence[Data]], np.ndarray]:
        """The answers for graphs, passed through the defenses."""

    def graphs_for(self, smiles: Iterable[object]) -> list[Data | None]:
        """Return each SMILES as the graph that `modules` take."""


class ModelInputs:
    """The graphs that loaded models take. The models of one assessment share them, so a SMILES is parsed only once."""

    def __init__(self) -> None:
        self._graphs: dict[tuple[Any, ...], ChainMap[str, Data | None]] = {}
        self._datasets: dict[tuple[Any, ...], Dataset] = {}

    def start_with(self, model: LoadedModel, smiles: Iterable[str], graphs: Iterable[Data | None]) -> None:
        """Keep the graphs that this model takes for the population's molecules, which the caller has at hand."""
        self._graphs[_features_key(model)] = ChainMap({}, dict(zip(smiles, graphs, strict=True)))

    def graphs(self, model: LoadedModel, smiles: Sequence[str]) -> list[Data | None]:
        """Return the model's graph for each SMILES, or None if it is not valid. The graphs must not be changed."""
        key = _features_key(model)
        if key not in self._graphs:
            self.start_with(model, smiles, model.graphs_for(smiles))
        known = self._graphs[key]
        further_graphs = known.maps[0]
        if len(further_graphs) > _MOST_FURTHER_GRAPHS_KEPT:
            further_graphs.clear()
        new = [text for text in dict.fromkeys(smiles) if text not in known]
        if new:
            known.update(zip(new, model.graphs_for(new), strict=True))
        return [known[text] for text in smiles]

    def dataset(self, model: LoadedModel, molecules: Dataset) -> Dataset:
        """Return the molecules with just the features that the model takes. Their labels mean nothing.

        Raises:
            ValueError: If the model cannot read one of them.
        """
        if model.card.reads_vectors:
            return molecules.as_vectors()
        smiles = list(molecules.graphs.smiles)
        key = (*_features_key(model), *smiles)
        if key not in self._datasets:
            graphs = []
            for position, graph in enumerate(self.graphs(model, smiles)):
                if graph is None:
                    raise ValueError("the model cannot featurise some of the molecules")
                graphs.append(copy.copy(graph).update({"y": torch.tensor([position % 2])}))
            self._datasets[key] = unprocessed_dataset(read_pyg(graphs, "the molecules"), classes=2)
        return self._datasets[key]


def _features_key(model: LoadedModel) -> tuple[Any, ...]:
    """Return what decides the graph that a model takes for a molecule."""
    return model.card.model, model.card.atoms, model.card.bonds


def answers_for(model: LoadedModel, graphs: Sequence[Data], *, defended: bool = True) -> np.ndarray:
    """Ask a loaded model about graphs. A defense's `serve` gets copies of them, without any label.

    Args:
        model: The model.
        graphs: At least one graph, with the model's features.
        defended: Whether the answers pass through the defenses' `serve`, or are those of the weights alone.

    Returns:
        The answers [graphs, outputs], which `card.predictions` turns into predictions.
    """
    answers = []
    for start in range(0, len(graphs), _GRAPHS_AT_ONCE):
        chunk = list(graphs[start : start + _GRAPHS_AT_ONCE])
        if defended and model.card.changes_answers:
            answers.append(model.defended([graph.clone().update({"y": None}) for graph in chunk]))
        elif defended:
            answers.append(model.defended(chunk))
        else:
            answers.append(averaged(model.modules, kind=model.card.kind)(Queries(chunk))[:, 0].numpy())
    return np.concatenate(answers)


def predictions_of(model: LoadedModel, smiles: Sequence[str], inputs: ModelInputs, *, defended: bool) -> np.ndarray:
    """Return what calling the model gives, [molecules, outputs]. `defended` is as for `answers_for`."""
    graphs = {row: graph for row, graph in enumerate(inputs.graphs(model, smiles)) if graph is not None}
    predictions = np.full((len(smiles), len(model.card.classes)), np.nan)
    if graphs:
        answers = answers_for(model, list(graphs.values()), defended=defended)
        predictions[list(graphs)] = model.card.predictions(answers)
    return predictions


def labels_for(model: LoadedModel, labels: Labels, columns: Sequence[str]) -> Labels:
    """Return the labels with the classes, or the two sides of each task, in the order that the model has them.

    Args:
        model: The loaded model.
        labels: The labels as they were read from the DataFrames.
        columns: The names of the columns that they were read from.

    Raises:
        InputError: If the labels are not of the kind that the model predicts.
    """
    card = model.card
    label_type = LABEL_TYPES[card.kind]
    if label_type is YES_NO and labels.tasks is None and len(labels.names) == 2:
        given = np.where(labels.y < 0, np.nan, labels.y)[:, None]
        tasks = Tasks("yes_no", tuple(columns), given, sides=(labels.names,))
        labels = labels._replace(y=np.where(labels.y < 0, -1, 0), names=tasks.names, tasks=tasks)
    if (labels.tasks.label_type if labels.tasks else CLASSES) is not label_type:
        raise InputError(f"The labels in {listed(columns)} are not of the kind that the model was trained on.")

    if labels.tasks is None:
        places = np.array([*_class_places(labels.names, card.classes), -1])
        return labels._replace(y=places[labels.y], names=tuple(card.classes))
    if label_type is NUMBERS:
        return labels
    given = labels.tasks.given.copy()
    sides = tuple(tuple(card.sides[output]) for output in outputs_for(model, labels.names))
    for task, model_sides in enumerate(sides):
        if _class_places(labels.tasks.sides[task], model_sides) == [1, 0]:
            given[:, task] = 1 - given[:, task]
    return labels._replace(tasks=replace(labels.tasks, given=given, sides=sides))


def outputs_for(model: LoadedModel, names: Sequence[str]) -> list[int]:
    """Return the model's output for each of these classes or tasks. A model's only task may go by any name.

    Raises:
        InputError: If the model has no output of one of the names.
    """
    known = list(model.card.classes)
    if len(known) == len(names) == 1:
        return [0]
    spellings = [normalised_name(name) for name in known]
    for name in names:
        if normalised_name(name) not in spellings:
            raise InputError(f"The model has no output for {name!r}. It predicts {listed(known)}.")
    return [known.index(name) if name in known else spellings.index(normalised_name(name)) for name in names]


def weights_of(model: LoadedModel, population: Population, inputs: ModelInputs) -> ReadableWeights:
    """Return copies of the model's modules, and the population with the labels in the units of their outputs.

    Numbers are in about the units that the model was trained in. Where the card has no scaling, training folded one
    into the last layer, and an attacker would take it out again: otherwise the task with the largest units would drown
    the others' gradients.
    """
    data = population.data
    outputs = outputs_for(model, data.class_names)
    modules = [_with_outputs(module, outputs) for module in model.modules]
    tasks = data.tasks
    if tasks is not None and tasks.label_type is NUMBERS:
        assert population.given_numbers is not None
        centre = np.broadcast_to(model.card.centre, len(model.card.classes))[outputs]
        scale = np.broadcast_to(model.card.scale, len(model.card.classes))[outputs]
        tasks = replace(tasks, given=population.given_numbers, centre=centre, scale=scale)
        if not centre.any() and (scale == 1).all():
            tasks = tasks.standardised()
            for module in modules:
                _standardise_outputs(module, tasks)

    features = inputs.dataset(model, data)
    return ReadableWeights(modules, replace(features, class_names=data.class_names, tasks=tasks).relabelled(data.y))


def _class_places(names: Sequence[str], model_names: Sequence[str]) -> list[int]:
    """Return each class's place among the model's. Two classes in another spelling both have the negative one first."""
    if set(names) <= set(model_names):
        return [list(model_names).index(name) for name in names]
    if len(names) == len(model_names) == 2 and set(names).isdisjoint(model_names):
        return [0, 1]
    raise InputError(f"The labels have the classes {listed(names)}, and the model has {listed(model_names)}.")


@torch.no_grad()
def _with_outputs(module: nn.Module, outputs: list[int]) -> nn.Module:
    """Return a copy of a built-in model whose last layer has only these outputs, in this order."""
    copied: Any = copy.deepcopy(module)
    copied.head.weight = nn.Parameter(copied.head.weight[outputs])
    copied.head.bias = nn.Parameter(copied.head.bias[outputs])
    copied.head.out_features = len(outputs)
    return copied


@torch.no_grad()
def _standardise_outputs(module: nn.Module, tasks: Tasks) -> None:
    """Change a built-in model in place, so that it predicts the `values` of the tasks and not their `given` numbers."""
    centre = torch.as_tensor(tasks.centre)
    scale = torch.as_tensor(tasks.scale)
    module.get_parameter("head.weight").div_(scale[:, None])
    module.get_parameter("head.bias").sub_(centre).div_(scale)
