"""The description of one training run: its graphs, its model, its loss and its settings."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from bench.data.label_types import CLASSES, LABEL_TYPES, Kind
from bench.errors import InputError
from bench.models.calling import call_model
from bench.models.gnn import GNN, MODELS
from bench.models.mlp import MLP, MLP_NAME
from bench.models.queries import Predictor
from bench.training.public import PublicGraphs
from bench.training.step import Step

if TYPE_CHECKING:
    from pytorch_lightning import Callback

BUILT_IN_MODELS = (*MODELS, MLP_NAME)
MOST_WIDTH = 1024
MOST_LAYERS = 16

cross_entropy = CLASSES.loss
"""The default `Recipe.loss`. It returns the cross-entropy of each graph, [graphs]."""


def mean_loss(losses: Tensor, epoch: int) -> Tensor:
    """Return the mean of a batch's losses, whatever the epoch. This is the default `Recipe.reduce`."""
    return losses.mean()


@dataclass(frozen=True)
class Architecture:
    """The name and the size of a built-in model. Calling it with a recipe builds the model.

    Raises:
        InputError: If the width or the number of layers is out of range, or `mlp` is given a readout.
    """

    name: str
    #: The numbers that a node has in each layer, up to 1024. For `mlp`, the units of each hidden layer.
    width: int = 64
    #: The rounds of message passing, up to 16. For `mlp`, the linear layers, so that 2 means one hidden layer.
    layers: int = 2
    #: How the nodes become one vector: 'mean', 'sum' or 'max'. `mlp` has no readout.
    readout: str = "mean"

    def __post_init__(self) -> None:
        for size, most in (("width", MOST_WIDTH), ("layers", MOST_LAYERS)):
            value = getattr(self, size)
            if type(value) is not int or not 1 <= value <= most:
                raise InputError(f"The {size} of {self.name} must be a whole number from 1 to {most}, not {value!r}.")
        if self.reads_vectors and self.readout != Architecture.readout:
            raise InputError(f"{self.name} reads one vector for each molecule, so it has no readout.")

    @property
    def label(self) -> str:
        """The model as a user would write it, such as `gcn(width=32)`. Parameters at their default are left out."""
        arguments = []
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            if parameter.name != "name" and value != parameter.default:
                arguments.append(f"{parameter.name}={value!r}")
        return f"{self.name}({', '.join(arguments)})" if arguments else self.name

    @property
    def reads_edges(self) -> bool:
        """Whether the model uses the features of edges."""
        return self.name == "gine"

    @property
    def reads_vectors(self) -> bool:
        """Whether the model takes each molecule as one node, whose features are its fingerprint and descriptors."""
        return self.name == MLP_NAME

    def __call__(self, recipe: Recipe) -> nn.Module:
        """Return a new model with random weights, sized for the recipe's graphs and labels."""
        if self.reads_vectors:
            return MLP(recipe.features, recipe.classes, recipe.dropout, width=self.width, layers=self.layers)
        return GNN(
            self.name,
            recipe.features,
            recipe.classes,
            recipe.dropout,
            width=self.width,
            layers=self.layers,
            readout=self.readout,
            edge_features=recipe.edge_features if self.reads_edges else 0,
        )


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides one training run. A defense makes a changed copy with `dataclasses.replace`."""

    graphs: Sequence[Data]
    """The training graphs, each with x, edge_index and y. Any attribute that is added to them reaches the batch."""
    classes: int
    """The number of the model's outputs: one for each class, or one for each task."""
    kind: Kind = "classes"
    """The kind of the labels. Unless they are classes, a graph's y is [1, tasks], with NaN where a value is missing."""
    validation: Sequence[Data] = ()
    """Graphs whose mean `plain_loss` is logged for the callbacks as `val_loss`, after each epoch."""
    public: Sequence[Data] = field(default_factory=PublicGraphs)
    """Unlabelled graphs from outside the population. Reading them flags the entry, and fails if the run has none."""
    model: Callable[[Recipe], nn.Module] = Architecture("gcn")
    """A function that builds a module whose `forward(x, edge_index, batch)` returns logits, [graphs, classes]."""
    start: Mapping[str, Tensor] | nn.Module | None = None
    """The weights to begin from: a module, whose weights are copied at once, or some or all of its `state_dict`."""
    dropout: float = 0.0
    loss: Callable[[Tensor, Batch], Tensor] = cross_entropy
    """A function from the logits and their batch to a loss for each graph. By default it is `plain_loss`."""
    reduce: Callable[[Tensor, int], Tensor] = mean_loss
    """A function from a batch's losses and the number of the epoch to the scalar that is minimised."""
    lr: float = 0.01
    weight_decay: float = 0.0
    epochs: int = 1000
    batch_size: int = 64
    augmentations: tuple[Callable[[Batch], Batch], ...] = ()
    """Functions that are applied in order to each training batch. The batch is a copy, so they may change it."""
    callbacks: tuple[Callable[[], Callback], ...] = ()
    """Functions that each build a Lightning callback. They are called anew for each run."""
    step: Callable[[Recipe, nn.Module], Step] = Step
    """A function, usually a subclass of `Step`, that builds the run's step from the recipe and the model."""
    teachers: Sequence[Predictor] = ()
    """The models whose answers, with noise, became this run's labels, as in PATE. This run's step must account for that
    noise. Afterwards they refuse all queries, because the epsilon would not cover those."""
    seed: int = 0
    undefended: Recipe | None = field(default=None, repr=False, compare=False)
    """The recipe as it was before any defense's `configure`. Every recipe that a defense is given has it."""

    def __post_init__(self) -> None:
        if self.loss is cross_entropy:
            object.__setattr__(self, "loss", self.plain_loss)
        if not isinstance(self.public, PublicGraphs):
            object.__setattr__(self, "public", PublicGraphs(self.public))
        if isinstance(self.start, nn.Module):
            object.__setattr__(self, "start", copy.deepcopy(self.start.state_dict()))

    @property
    def plain_loss(self) -> Callable[[Tensor, Batch], Tensor]:
        """The usual loss for the kind of label, such as the cross-entropy for classes."""
        return LABEL_TYPES[self.kind].loss

    @property
    def features(self) -> int:
        """The number of features of a node."""
        return self.graphs[0].num_node_features

    @property
    def edge_features(self) -> int:
        """The number of features of an edge. It is 0 if the data has none, or if the model does not read them."""
        return self.graphs[0].num_edge_features

    def with_loss(self, loss: Callable[[Tensor, Batch], Tensor]) -> Recipe:
        """Return a copy that trains by another loss, as a student of soft labels does.

        Args:
            loss: The new `loss`. If a defense had replaced the old one, `reduce` goes back to the mean, because it
                may have been written for that loss alone.
        """
        has_plain_loss = self.loss == self.plain_loss
        return replace(self, loss=loss, reduce=self.reduce if has_plain_loss else mean_loss)

    def batch_loss(self, model: nn.Module, batch: Batch, epoch: int) -> Tensor:
        """Return the scalar that training minimises: `reduce` of the `loss` of the model's logits.

        Args:
            model: The module that is trained.
            batch: The graphs, with their labels.
            epoch: The number of the epoch, from 0.
        """
        return self.reduce(self.loss(call_model(model, batch), batch), epoch)
