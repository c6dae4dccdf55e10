"""What one training run does, and how it takes a step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from bench.hashing import derive_seed
from bench.models.gnn import GNN

if TYPE_CHECKING:
    from opacus.accountants import IAccountant
    from pytorch_lightning import Callback


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    """The default `Recipe.loss`: [graphs]."""
    return F.cross_entropy(logits, batch.y, reduction="none")


def mean_loss(losses: Tensor, epoch: int) -> Tensor:
    """The default `Recipe.reduce`."""
    return losses.mean()


@dataclass(frozen=True)
class Architecture:
    """The `Recipe.model` of a built-in model."""

    name: str

    def __call__(self, recipe: Recipe) -> nn.Module:
        return GNN(self.name, recipe.features, recipe.classes, recipe.dropout)


class Step:
    """Sampling, the gradient and accounting for one run: by default shuffled batches and Adam.

    For each batch the harness calls `optimizer.zero_grad()`, `backward` and `optimizer.step()`. A private step sets
    `accountant` and steps it.
    """

    accountant: IAccountant | None = None
    delta: float = 1e-5

    def __init__(self, recipe: Recipe, model: nn.Module) -> None:
        self.recipe, self.model = recipe, model
        # Apart from the global generator, so that a defense which draws from that one keeps the batch order of `none`.
        self.generator = torch.Generator().manual_seed(derive_seed(recipe.seed, "batches"))
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            model.parameters(), lr=recipe.lr, weight_decay=recipe.weight_decay, fused=True
        )

    def batches(self) -> Sequence[Sequence[int]]:
        """The next epoch's batches, as positions in `recipe.graphs`. Every epoch has the same number."""
        order = torch.randperm(len(self.recipe.graphs), generator=self.generator)
        return [batch.tolist() for batch in order.split(self.recipe.batch_size)]

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave the gradient on the parameters. `batch` is None when it is empty."""
        if batch is not None:
            logits = self.model(batch.x, batch.edge_index, batch.batch)
            self.recipe.reduce(self.recipe.loss(logits, batch), epoch).backward()


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One Lightning run. A defense changes it with `dataclasses.replace`."""

    graphs: Sequence[Data]
    """The training graphs, each with x, edge_index and y. Any attribute added to them reaches the batch."""
    classes: int
    validation: Sequence[Data] = ()
    """Their mean cross-entropy is logged as `val_loss` after each epoch."""
    model: Callable[[Recipe], nn.Module] = Architecture("gcn")
    """Builds a module whose `forward(x, edge_index, batch)` returns logits: [graphs, classes]."""
    dropout: float = 0.0
    loss: Callable[[Tensor, Batch], Tensor] = cross_entropy
    """From logits and their batch to a loss for each graph."""
    reduce: Callable[[Tensor, int], Tensor] = mean_loss
    """From a batch's losses and the epoch to the scalar that is minimised."""
    lr: float = 0.01
    weight_decay: float = 0.0
    epochs: int = 1000
    batch_size: int = 64
    augmentations: tuple[Callable[[Batch], Batch], ...] = ()
    """Applied in order to each training batch, which is a copy that they may change."""
    callbacks: tuple[Callable[[], Callback], ...] = ()
    step: Callable[[Recipe, nn.Module], Step] = Step
    seed: int = 0

    @property
    def features(self) -> int:
        """The number of features of a node."""
        return self.graphs[0].num_node_features
