"""A student that learns hard labels from noisy copies of public graphs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch_geometric.data import Batch, Data

from bench import Defense, Predictor, Queries, Recipe, Train
from defenses.pseudo_label import public_graphs, student_recipe

NUMBER_STEP = 0.5
"""A teacher's numbers are rounded to multiples of this many standard deviations of the task's labels."""

_BALANCING_SWEEPS = 10
_LEAST_LOG_PROBABILITY = -1e4


@dataclass(frozen=True)
class NoisyStudent(Defense):
    """Serve a student model that learns a teacher's hard labels from noisy public graphs (after Xie et al., 2020).

    The labels keep the share that each class has among the members, so the student also learns a rare class. The noise
    keeps the student from copying the details of the teacher's boundary, which are what gives the members away. Unlike
    the paper, it has one generation of students, and the student never sees a member.
    """

    name = "noisy_student"
    title = "Noisy student"
    summary = "Serves a student of noisy public graphs, with hard labels that keep each class's share."
    source = "after Xie et al., 2020"
    designed_on = ("Letter-high", "ENZYMES", "BACE", "BBBP", "Lipophilicity")
    version = 1
    needs_public = True
    any_label = True
    ranges = "noise=log(0.05, 2), share=linear(0.2, 1)"

    #: The noise on the student's node features, as a multiple of a typical feature's standard deviation.
    noise: NonNegativeFloat = 0.4
    #: The share of each class's labels that the student gets: those of which the teacher is surest.
    share: Annotated[float, Field(gt=0, le=1)] = 0.8

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train a teacher on the members, and return its student."""
        return teach(recipe, train, public_graphs(recipe), self.noise, self.share)


def teach(recipe: Recipe, train: Train, graphs: Sequence[Data], noise: float, share: float) -> Predictor:
    """Train a teacher on the members, and then a student on its hard labels for some graphs.

    Args:
        recipe: The teacher's recipe.
        train: Trains one recipe.
        graphs: The graphs that the student learns from.
        noise: The size of the `input_noise` in the student's training.
        share: The share of the labels that the student gets, as for `hard_labels`.

    Returns:
        The student.
    """
    teacher = train(recipe)
    positions, labels = hard_labels(recipe, teacher(Queries(graphs))[:, 0], share)
    kept = [graphs[position] for position in positions.tolist()]
    return train(student_recipe(recipe, kept, labels, input_noise(kept, noise) if noise else None))


def hard_labels(recipe: Recipe, answers: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Turn a teacher's answers into labels that show little of how sure it is.

    Classes, and the two sides of each yes/no task, keep the shares that they have among the members. Numbers are
    rounded.

    Args:
        recipe: The teacher's recipe, whose graphs are the members.
        answers: The teacher's answers, [graphs, outputs].
        share: The share of each class's labels to keep, the surest first. A yes/no label that is not kept becomes a
            gap. No number is surer than another, so there the first graphs are kept.

    Returns:
        The positions of the graphs that have a label, [kept], and their labels in the form of a batch's `y`.
    """
    if recipe.kind == "numbers":
        positions = torch.arange(math.ceil(share * len(answers)))
        return positions, (answers[positions] / NUMBER_STEP).round().float() * NUMBER_STEP

    member_labels = torch.cat([graph.y for graph in recipe.graphs])
    if recipe.kind == "classes":
        classes, is_kept = surest_classes(answers, member_labels, share)
        return torch.where(is_kept)[0], classes[is_kept]

    labels = torch.full(answers.shape, torch.nan)
    for task, values in enumerate(member_labels.T):
        measured = values[values.isfinite()].long()
        if len(measured):
            logits = torch.stack([torch.zeros_like(answers[:, task]), answers[:, task]], dim=1)
            sides, is_kept = surest_classes(logits, measured, share)
            labels[is_kept, task] = sides[is_kept].float()
    positions = torch.where(labels.isfinite().any(dim=1))[0]
    return positions, labels[positions]


def surest_classes(logits: Tensor, member_classes: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Give each graph a class, so that the classes have about the shares that they have among the members.

    Each class's logits are moved by an offset until it wins for the right number of graphs. A teacher that never
    predicts a rare class still ranks the graphs by it, and the first in that ranking then get the class.

    Args:
        logits: The teacher's logits or log-probabilities, [graphs, classes].
        member_classes: The members' classes, [members].
        share: The share of each class's graphs to keep.

    Returns:
        Each graph's class, [graphs], and whether it is among the surest `share` of its class, bool [graphs].
    """
    present, counts = member_classes.unique(return_counts=True)
    graphs = len(logits)
    if len(present) == 1 or graphs == 1:
        return present[counts.argmax()].repeat(graphs), torch.ones(graphs, dtype=torch.bool)
    wanted = (counts / counts.sum() * graphs).round().long().clamp(1, graphs - 1)

    logits = logits[:, present].clamp(min=_LEAST_LOG_PROBABILITY)
    for _ in range(_BALANCING_SWEEPS):
        for column, count in enumerate(wanted.tolist()):
            leads = _leads(logits, column).sort(descending=True).values
            logits[:, column] -= (leads[count - 1] + leads[count]) / 2

    winners = logits.argmax(dim=1)
    is_kept = torch.zeros(graphs, dtype=torch.bool)
    for column in winners.unique().tolist():
        positions = torch.where(winners == column)[0]
        surest_first = _leads(logits[positions], column).argsort(descending=True, stable=True)
        is_kept[positions[surest_first[: math.ceil(share * len(positions))]]] = True
    return present[winners], is_kept


def _leads(logits: Tensor, column: int) -> Tensor:
    """Return how far one column of [graphs, classes] lies above the highest of the others, [graphs]."""
    others = logits.index_fill(1, torch.tensor(column), -torch.inf)
    return logits[:, column] - others.amax(dim=1)


def input_noise(graphs: Sequence[Data], size: float) -> Callable[[Batch], Batch]:
    """Return an augmentation that adds fresh noise to the node features of each batch.

    The noise is Gaussian, unless all features of the graphs are whole numbers. Those may be codes, such as that of an
    atom's element, for which a fraction has no meaning. So each number is instead taken from another node of the batch,
    with the chance that adds as much variance as the Gaussian noise would. At a size of 1.42, the chance reaches 1.

    Args:
        graphs: The training graphs.
        size: The standard deviation of the noise, as a multiple of the root of the features' mean variance.
    """
    features = torch.cat([graph.x for graph in graphs])
    if torch.equal(features, features.round()):
        # The difference between two nodes' values has twice the variance of one.
        return partial(_swap_features, size**2 / 2)
    # All features get the same noise, so that it drowns the rare and faint ones, which are the easiest to memorise.
    typical_spread = features.var(dim=0, correction=0).mean().sqrt().item()
    return partial(_add_gaussian_noise, size * typical_spread)


def _add_gaussian_noise(size: float, batch: Batch) -> Batch:
    batch.x = batch.x.add(torch.randn_like(batch.x), alpha=size)
    return batch


def _swap_features(chance: float, batch: Batch) -> Batch:
    other_nodes = batch.x[torch.randperm(len(batch.x))]
    batch.x = torch.where(torch.rand_like(batch.x) < chance, other_nodes, batch.x)
    return batch
