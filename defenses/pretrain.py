"""Contrastive pretraining on public graphs, which need no labels."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Predictor, Recipe, Step, Train, embed
from defenses.drop_edge import DropEdge

TEMPERATURE = 0.2
"""It divides the similarities in `contrast`. The lower it is, the more the loss dwells on the nearest wrong copy."""


@dataclass(frozen=True)
class Pretrain(Defense):
    """Start from layers that learnt to match each public graph with a damaged copy of it (You et al., 2020).

    It sees no member, so it costs no epsilon. It is meant for a stack, as in `pretrain + dp_sgd`.
    """

    name = "pretrain"
    title = "Contrastive pretraining"
    summary = "First learns from unlabelled public data, so that less has to be learnt from the secret data."
    source = "You et al., 2020"
    version = 1
    needs_public = True
    ranges = "damage=linear(0.02, 0.7), epochs=log(3, 300)"
    dp_safe = True
    any_label = True

    #: The chance that the copy loses an edge, and a node's features. With `mlp`, that it loses any one feature.
    damage: Annotated[float, Field(ge=0, lt=1)] = 0.2
    #: The passes over the public graphs.
    epochs: PositiveInt = 20
    #: The learning rate on them.
    lr: PositiveFloat = 0.01

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train on the public graphs, and then on the members from those weights."""
        # A new recipe, so that no loss, step or callback of another defense reaches the pretraining.
        pretraining = Recipe(
            graphs=list(recipe.public),
            classes=recipe.classes,
            kind=recipe.kind,
            model=recipe.model,
            start=recipe.start,
            dropout=recipe.dropout,
            seed=recipe.seed,
            epochs=self.epochs,
            lr=self.lr,
            step=partial(ContrastStep, self.damage),
        )
        pretrained = train(pretraining).model
        return train(replace(recipe, start=pretrained))


def contrast(whole: Tensor, damaged: Tensor) -> Tensor:
    """Return a loss that is low where each graph is more like its own damaged copy than like the others' copies.

    Args:
        whole: The embeddings of the graphs, [graphs, width].
        damaged: The embeddings of their damaged copies, in the same order.
    """
    likeness = F.normalize(whole) @ F.normalize(damaged).T / TEMPERATURE
    to_other_copies = likeness.clone().fill_diagonal_(-torch.inf).logsumexp(1)
    return (to_other_copies - likeness.diagonal()).mean()


class ContrastStep(Step):
    """A step that minimises `contrast`, through a small projection network that is dropped afterwards."""

    def __init__(self, damage: float, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.damage = damage
        [example] = self.in_batches(recipe.graphs[:2])
        embeddings, _ = embed(model, example)
        width = embeddings.shape[1]
        self.project = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)).to(example.x.device)
        self.optimizer.add_param_group({"params": self.project.parameters()})

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave the gradient of the contrast between a batch and its damaged copy. That needs at least two graphs."""
        if batch is None or len(batch) < 2:
            return
        damaged = DropEdge(self.damage).drop(copy.copy(batch))
        # A graph of one node would be lost whole with that node, so it loses single features.
        has_single_nodes = len(batch.x) == len(batch)
        draws_for_node = batch.x.shape[1] if has_single_nodes else 1
        is_kept = torch.rand(len(batch.x), draws_for_node, device=batch.x.device) >= self.damage
        damaged.x = batch.x * is_kept
        contrast(self._projected(batch), self._projected(damaged)).backward()

    def _projected(self, batch: Batch) -> Tensor:
        embeddings, _ = embed(self.model, batch)
        return self.project(embeddings)
