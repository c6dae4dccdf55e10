import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import nn

from bench import Defense, Predictor, Queries, Recipe, Step, Train
from defenses.dp_sgd import noise_for


@dataclass(frozen=True)
class Pate(Defense):
    """Serve a student of public graphs, labelled by the noisy vote of separate teachers (Papernot et al., 2018)."""

    name = "pate"
    version = 1
    needs_public = True
    ranges = "epsilon=log(4, 1e5), teachers=log(2, 40), share=linear(0.2, 1)"

    #: The privacy budget, which sets the noise on the votes.
    epsilon: Annotated[float, Field(ge=0.05, le=1e6)] = 8.0
    #: The delta at which epsilon is stated.
    delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    #: The number of teachers. Each member is given to one.
    teachers: Annotated[int, Field(ge=1, le=1000)] = 10
    #: The share of the public graphs that is labelled. Each label spends some of the budget.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        asked = [recipe.public[i].clone() for i in range(max(round(self.share * len(recipe.public)), 1))]
        # By a draw for each member and not in equal parts, so that one member more changes one teacher alone.
        owner = torch.randint(self.teachers, (len(recipe.graphs),))
        parts = ([recipe.graphs[i] for i in torch.where(owner == teacher)[0]] for teacher in owner.unique())
        teachers = [train(replace(recipe, graphs=part)) for part in parts]
        votes = sum(F.one_hot(teacher(Queries(asked))[:, 0].argmax(1), recipe.classes) for teacher in teachers)
        # That teacher's vote leaves one count for another, which moves the counts by the root of 2.
        noise = noise_for(self.epsilon, self.delta, 1.0, len(asked))
        labels = (votes + math.sqrt(2) * noise * torch.randn(len(asked), recipe.classes)).argmax(1)
        for graph, label in zip(asked, labels, strict=True):
            graph.y = label[None]
        return train(replace(recipe, graphs=asked, teachers=teachers, step=partial(StudentStep, noise, self.delta)))


class StudentStep(Step):
    """An ordinary step, whose accountant holds what its labels cost: a Gaussian mechanism for each."""

    def __init__(self, noise: float, delta: float, recipe: Recipe, model: nn.Module) -> None:
        from opacus.accountants import RDPAccountant

        super().__init__(recipe, model)
        self.delta, self.accountant = delta, RDPAccountant()
        self.accountant.history = [(noise, 1.0, len(recipe.graphs))]
