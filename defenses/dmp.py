from dataclasses import dataclass, replace
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Predictor, Queries, Recipe, Train


@dataclass(frozen=True)
class Dmp(Defense):
    """Label public graphs by a model of the members, and serve a student of those (Shejwalkar and Houmansadr, 2021).

    The student gets the `share` of the public graphs on which the teacher has the least entropy.
    """

    name = "dmp"
    version = 1
    needs_public = True
    ranges = "temperature=log(0.1, 20), share=linear(0.1, 1)"

    #: It divides the logits of the teacher, and in training those of the student.
    temperature: PositiveFloat = 1.0
    #: The share of the public graphs that the student gets.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        public = [graph.clone() for graph in recipe.public]
        answers = train(recipe)(Queries(public))[:, 0]
        for graph, soft in zip(public, (answers / self.temperature).softmax(1).float(), strict=True):
            graph.soft_label, graph.y = soft[None], soft.argmax()[None]
        surest = (
            torch.special.entr(answers.exp()).sum(1).argsort(stable=True)[: max(round(self.share * len(public)), 1)]
        )
        return train(replace(recipe, graphs=[public[i] for i in surest.sort().values], loss=self.loss))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits / self.temperature, batch.soft_label, reduction="none")
