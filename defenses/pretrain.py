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


@dataclass(frozen=True)
class Pretrain(Defense):
    """Start from layers that learnt to match each public graph with a damaged copy of it (You et al., 2020).

    It sees no member, so it costs no epsilon. It is meant for a stack, as in `pretrain + dp_sgd`.
    """

    name = "pretrain"
    version = 1
    needs_public = True
    ranges = "damage=linear(0.02, 0.7), epochs=log(3, 300)"
    dp_safe = True

    #: The chance that an edge is dropped from the copy, and that a node's features are zeroed.
    damage: Annotated[float, Field(ge=0, lt=1)] = 0.2
    #: The passes over the public graphs.
    epochs: PositiveInt = 20
    #: The learning rate on them.
    lr: PositiveFloat = 0.01

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        public = Recipe(graphs=list(recipe.public), classes=recipe.classes, model=recipe.model, start=recipe.start)
        public = replace(public, dropout=recipe.dropout, seed=recipe.seed, epochs=self.epochs, lr=self.lr)
        return train(replace(recipe, start=train(replace(public, step=partial(ContrastStep, self.damage))).model))


def contrast(whole: Tensor, damaged: Tensor) -> Tensor:
    """Low where each graph is more like its own copy than like the others' copies."""
    likeness = F.normalize(whole) @ F.normalize(damaged).T / TEMPERATURE
    return (likeness.clone().fill_diagonal_(-torch.inf).logsumexp(1) - likeness.diagonal()).mean()


class ContrastStep(Step):
    def __init__(self, damage: float, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        [first] = self.in_batches(recipe.graphs[:2])
        self.damage, width = damage, embed(model, first)[0].shape[1]
        self.project = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)).to(first.x.device)
        self.optimizer.add_param_group({"params": self.project.parameters()})

    def backward(self, batch: Batch | None, epoch: int) -> None:
        if batch is not None and len(batch) > 1:
            damaged = DropEdge(self.damage).drop(copy.copy(batch))
            damaged.x = batch.x * (torch.rand(len(batch.x), 1, device=batch.x.device) >= self.damage)
            contrast(*(self.project(embed(self.model, view)[0]) for view in (batch, damaged))).backward()
