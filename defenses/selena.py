"""SELENA, which distils the teachers of `split_ai` into one model."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, LabelOps, Predictor, Queries, Recipe, Train, label_ops
from defenses.split_ai import train_teachers


@dataclass(frozen=True)
class Selena(Defense):
    """Serve a student model, trained on labels from teachers that never saw the member (Tang et al., 2022).

    Each graph is withheld from `withheld` of the `teachers`. It costs teachers + 1 trainings. The teachers label every
    task of a member, also one for which it has no value.
    """

    name = "selena"
    title = "SELENA"
    summary = "Relabels each training example by models that never saw it, and trains on those labels."
    source = "Tang et al., 2022"
    version = 1
    ranges = "withheld=linear(1, 23)"
    any_label = True

    #: The number of teachers.
    teachers: PositiveInt = 25
    #: How many of them do not see a given member.
    withheld: PositiveInt = 10

    def __post_init__(self) -> None:
        if self.withheld >= self.teachers:
            raise ValueError("withheld must be less than teachers")

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train the teachers, label each member by those that did not see it, and return a student of the labels."""
        ops = label_ops(recipe.kind)
        teachers, is_withheld = train_teachers(recipe, train, self.teachers, self.withheld)
        answers = [teacher(Queries(recipe.graphs)) for teacher in teachers]
        expected = ops.expected(torch.cat(answers, dim=1)).float()  # [members, teachers, outputs]
        soft_labels = (expected * is_withheld.unsqueeze(-1)).sum(dim=1) / self.withheld

        student_graphs = [graph.clone() for graph in recipe.graphs]
        for graph, soft_label in zip(student_graphs, soft_labels, strict=True):
            # The first dimension, of size 1, is the one along which a batch joins its graphs.
            graph.soft_label = soft_label.unsqueeze(0)
        return train(replace(recipe.with_loss(partial(soft_label_loss, ops)), graphs=student_graphs))


def soft_label_loss(ops: LabelOps, outputs: Tensor, batch: Batch) -> Tensor:
    """Compute the student's loss against the teachers' soft labels.

    Args:
        ops: The operations for the kind of label.
        outputs: The student's outputs, [graphs, outputs].
        batch: The graphs, each with its `soft_label`.

    Returns:
        A loss for each graph, [graphs].
    """
    return ops.soft_loss(outputs, batch.soft_label)
