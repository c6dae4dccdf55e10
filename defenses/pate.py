"""Private aggregation of teacher ensembles (PATE)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.data import Data

from bench import Defense, Predictor, Queries, Recipe, Step, Train, noise_for

VOTE_LENGTH = math.sqrt(2) / 2
"""The length of one member's contribution to the vote counts, as the accountant reckons it.

The accountant allows a replaced member to move a sum by twice this length. Here it changes one teacher, whose vote
leaves one count for another, and that moves the counts by the root of 2.
"""


@dataclass(frozen=True)
class Pate(Defense):
    """Serve a student model that learns only from the noisy votes of teachers (Papernot et al., 2018).

    Each teacher is trained on a separate part of the members. They vote on the labels of public graphs.
    """

    name = "pate"
    title = "PATE"
    summary = "Serves a student of public graphs, labelled by a noisy vote of separate teachers."
    source = "Papernot et al., 2018"
    version = 2
    needs_public = True
    ranges = "epsilon=log(4, 1e5), teachers=log(2, 40), share=linear(0.2, 1)"

    #: The privacy budget for one graph replaced by another. It sets the noise on the votes.
    epsilon: Annotated[float, Field(ge=0.05, le=1e6)] = 8.0
    #: The delta at which epsilon is stated.
    delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5
    #: The number of teachers. Each member is given to one.
    teachers: Annotated[int, Field(ge=1, le=1000)] = 10
    #: The share of the public graphs that is labelled. Each label spends some of the budget.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train the teachers on the members, and return a student that learns from their noisy votes alone."""
        teachers = [train(replace(recipe, graphs=members)) for members in self.partition(recipe.graphs)]

        question_count = max(round(self.share * len(recipe.public)), 1)
        questions = [recipe.public[position].clone() for position in range(question_count)]
        votes = count_votes(teachers, questions, recipe.classes)
        noise = noise_for(self.epsilon, self.delta, 1.0, question_count)
        noisy_votes = votes + VOTE_LENGTH * noise * torch.randn(question_count, recipe.classes)
        for graph, label in zip(questions, noisy_votes.argmax(1), strict=True):
            graph.y = label[None]

        step = partial(StudentStep, noise, self.delta)
        return train(replace(recipe, graphs=questions, teachers=teachers, step=step))

    def partition(self, members: Sequence[Data]) -> list[list[Data]]:
        """Return the members of each teacher that has any.

        Each member's teacher is drawn on its own, so that no member has a say in where another goes.
        """
        teacher_of = torch.randint(self.teachers, (len(members),))
        parts = []
        for teacher in teacher_of.unique():
            positions = torch.where(teacher_of == teacher)[0]
            parts.append([members[position] for position in positions])
        return parts


def count_votes(teachers: Sequence[Predictor], graphs: Sequence[Data], classes: int) -> Tensor:
    """Return how many teachers predict each class for each graph: [graphs, classes]."""
    votes = torch.zeros(len(graphs), classes)
    for teacher in teachers:
        predicted = teacher(Queries(graphs))[:, 0].argmax(1)
        votes += F.one_hot(predicted, classes)
    return votes


class StudentStep(Step):
    """An ordinary training step, whose accountant holds what its labels cost: one Gaussian mechanism for each.

    Args:
        noise: The noise on the votes, as a multiple of `VOTE_LENGTH`.
        delta: The delta at which epsilon is stated.
        recipe: The student's run, whose graphs are the labelled public ones.
        model: The student.
    """

    def __init__(self, noise: float, delta: float, recipe: Recipe, model: nn.Module) -> None:
        from opacus.accountants import RDPAccountant  # slow to import, and every run reads this file

        super().__init__(recipe, model)
        self.delta = delta
        self.accountant = RDPAccountant()
        self.accountant.history = [(noise, 1.0, len(recipe.graphs))]
