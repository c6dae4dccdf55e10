"""SELENA, which distils the teachers of `split_ai` into one model."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Predictor, Queries, Recipe, Train
from defenses.split_ai import train_teachers


@dataclass(frozen=True)
class Selena(Defense):
    """Serve a student model, trained on labels from teachers that never saw the member (Tang et al., 2022).

    Each graph is withheld from `withheld` of the `teachers`. It costs teachers + 1 trainings.
    """

    name = "selena"
    title = "SELENA"
    summary = "Serves a student whose label for each member comes from teachers that never saw it."
    source = "Tang et al., 2022"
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
        """Train the teachers, label each member by those that did not see it, and return a student of the labels."""
        teachers, is_withheld = train_teachers(recipe, train, self.teachers, self.withheld)
        answers = [teacher(Queries(recipe.graphs)) for teacher in teachers]
        probs = torch.cat(answers, dim=1).exp().float()  # [members, teachers, classes]
        soft_labels = (probs * is_withheld.unsqueeze(-1)).sum(dim=1) / self.withheld

        student_graphs = [graph.clone() for graph in recipe.graphs]
        for graph, soft_label in zip(student_graphs, soft_labels, strict=True):
            # The first dimension, of size 1, is the one along which a batch joins its graphs.
            graph.soft_label = soft_label.unsqueeze(0)
        return train(replace(recipe.with_loss(soft_cross_entropy), graphs=student_graphs))


def soft_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    """Compute the student's cross-entropy against the teachers' soft labels.

    Args:
        logits: The student's outputs, [graphs, classes].
        batch: The graphs, each with its `soft_label`.

    Returns:
        A loss for each graph, [graphs].
    """
    return F.cross_entropy(logits, batch.soft_label, reduction="none")
