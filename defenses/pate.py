"""Private aggregation of teacher ensembles (PATE)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.data import Data

from bench import Defense, LabelOps, Predictor, Queries, Recipe, Step, Train, label_ops, noise_for

LARGEST_NUMBER = 2.0
"""A teacher's vote on a number is clipped to so many standard deviations, which bounds what one member can change."""


@dataclass(frozen=True)
class Pate(Defense):
    """Serve a student model that learns only from the noisy votes of teachers (Papernot et al., 2018).

    Each teacher is trained on a separate part of the members. They vote on the labels of public graphs. For numbers,
    the label is the noisy mean of their predictions.
    """

    name = "pate"
    title = "PATE"
    summary = "Labels public data by a noisy vote of models of the secret data, and trains only on those labels."
    source = "Papernot et al., 2018"
    version = 2
    needs_public = True
    ranges = "epsilon=log(4, 1e5), teachers=log(2, 40), share=log(0.05, 1)"
    any_label = True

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
        noise = noise_for(self.epsilon, self.delta, 1.0, question_count)
        labels = noisy_labels(teachers, questions, noise, label_ops(recipe.kind))
        for graph, label in zip(questions, labels, strict=True):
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


def noisy_labels(teachers: Sequence[Predictor], graphs: Sequence[Data], noise: float, ops: LabelOps) -> Tensor:
    """Label graphs by the teachers' votes, with Gaussian noise on their sum.

    Args:
        teachers: The models that vote. Each member has trained only one of them.
        graphs: The graphs to label.
        noise: The noise multiplier that the accountant is given.
        ops: The operations for the kind of label.

    Returns:
        The labels, [graphs] for classes and otherwise [graphs, tasks].
    """
    queries = Queries(graphs)
    votes = [ops.votes(teacher(queries)[:, 0]).clamp(-LARGEST_NUMBER, LARGEST_NUMBER) for teacher in teachers]
    totals = torch.stack(votes).sum(dim=0).float()  # [graphs, outputs]

    # A replaced member changes one teacher's vote, on all tasks at once. The accountant allows it to move a sum by
    # twice the length by which the noise is multiplied.
    length = ops.vote_distance(totals.shape[1], LARGEST_NUMBER) / 2
    noisy_totals = totals + length * noise * torch.randn(totals.shape)
    labels = ops.likeliest(noisy_totals / len(teachers))
    return labels.clamp(-LARGEST_NUMBER, LARGEST_NUMBER) if labels.is_floating_point() else labels


class StudentStep(Step):
    """An ordinary training step, whose accountant holds what its labels cost: one Gaussian mechanism for each.

    Args:
        noise: The noise multiplier of the votes.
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
