from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Predictor, Queries, Recipe, Train
from defenses.split_ai import train_teachers


def soft_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    return F.cross_entropy(logits, batch.soft_label, reduction="none")


@dataclass(frozen=True)
class Selena(Defense):
    """Label each member by teachers that never saw it, and serve a student of those labels (Tang et al., 2022).

    Each graph is withheld from `withheld` of the `teachers`. It costs teachers + 1 trainings.
    """

    name = "selena"
    version = 1
    ranges = "withheld=linear(1, 23)"
    #: The number of teachers.
    teachers: PositiveInt = 25
    #: How many of them do not see a given member.
    withheld: PositiveInt = 10

    def __post_init__(self) -> None:
        if self.withheld >= self.teachers:
            raise ValueError("withheld must be less than teachers")

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        graphs, (teachers, unseen) = recipe.graphs, train_teachers(recipe, train, self.teachers, self.withheld)
        answers = torch.cat([teacher(Queries(graphs)) for teacher in teachers], 1).exp().float()
        soft = (answers * unseen[..., None]).sum(1) / self.withheld
        labelled = [graph.clone() for graph in graphs]
        for graph, label in zip(labelled, soft, strict=True):
            graph.soft_label = label[None]
        return train(replace(recipe, graphs=labelled, loss=soft_cross_entropy))
