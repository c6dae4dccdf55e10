"""What `assess` needs to know of a model from `bench.load`: which output is which label, and its weights."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, Data

from bench.assessing.modules import GraphBatches, OpenedModule
from bench.assessing.observers import ReadableWeights
from bench.assessing.population import Population, dots
from bench.data.label_types import CLASSES, LABEL_TYPES, NUMBERS, YES_NO
from bench.data.labels import Labels
from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.models.calling import call_model
from bench.models.embedding import embed
from bench.sheets import listed, normalised_name


@runtime_checkable
class LoadedModel(Protocol):
    """The part of `bench.deploying.model.Model` that is used here. That package imports this one."""

    card: Any
    modules: list[nn.Module]

    def graphs_for(self, smiles: Iterable[object]) -> list[Data | None]:
        """Return each SMILES as the graph that `modules` take."""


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


def weights_of(model: LoadedModel, population: Population) -> ReadableWeights:
    """Return the model's modules with the population's labels, in the units that the modules were trained in."""
    data = population.data
    graphs = [graph for graph in model.graphs_for(data.graphs.smiles) if graph is not None]
    if len(graphs) < len(data):
        raise ValueError("the model cannot featurise some of the molecules")
    outputs = outputs_for(model, data.class_names)
    tasks = data.tasks
    if tasks is not None and tasks.label_type is NUMBERS:
        centre = np.broadcast_to(model.card.centre, len(model.card.classes))[outputs]
        scale = np.broadcast_to(model.card.scale, len(model.card.classes))[outputs]
        assert population.given_numbers is not None
        tasks = replace(tasks, given=population.given_numbers, centre=centre, scale=scale)

    modules = [_with_outputs(module, outputs, graphs[0]) for module in model.modules]
    batches = GraphBatches(graphs)
    opened = [OpenedModule(module, partial(call_model, module), batches) for module in modules]
    return ReadableWeights(opened, replace(dots(data.y, data.classes), tasks=tasks))


def _class_places(names: Sequence[str], model_names: Sequence[str]) -> list[int]:
    """Return each class's place among the model's. Two classes in another spelling both have the negative one first."""
    if set(names) <= set(model_names):
        return [list(model_names).index(name) for name in names]
    if len(names) == len(model_names) == 2 and set(names).isdisjoint(model_names):
        return [0, 1]
    raise InputError(f"The labels have the classes {listed(names)}, and the model has {listed(model_names)}.")


@torch.no_grad()
def _with_outputs(module: nn.Module, outputs: list[int], graph: Data) -> nn.Module:
    """Return a copy of the module whose last layer has only these outputs, in this order."""
    module = copy.deepcopy(module)
    _, head = embed(module, Batch.from_data_list([graph]))
    head.weight = nn.Parameter(head.weight[outputs])
    if head.bias is not None:
        head.bias = nn.Parameter(head.bias[outputs])
    return module
