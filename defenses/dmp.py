"""Distillation for membership privacy (DMP): the served model learns only from public graphs."""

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
    """Serve a student model that learns only from a teacher's labels (Shejwalkar and Houmansadr, 2021).

    The teacher is trained on the members, and labels the public graphs. The student gets the `share` of those graphs on
    which the teacher has the least entropy.
    """

    name = "dmp"
    title = "DMP"
    summary = "Serves a student that learns from public graphs, labelled by a model of the members."
    source = "Shejwalkar and Houmansadr, 2021"
    version = 1
    needs_public = True
    ranges = "temperature=log(0.1, 20), share=linear(0.1, 1)"

    #: It divides the logits of the teacher, and in training those of the student.
    temperature: PositiveFloat = 1.0
    #: The share of the public graphs that the student gets.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train a teacher on the members, let it label the public graphs, and return a student trained on those."""
        public = [graph.clone() for graph in recipe.public]
        teacher = train(recipe)
        log_probs = teacher(Queries(public))[:, 0]  # [public graphs, classes]

        soft_labels = (log_probs / self.temperature).softmax(dim=1).float()
        for graph, soft_label in zip(public, soft_labels, strict=True):
            # The first dimension, of size 1, is the one along which a batch joins its graphs.
            graph.soft_label = soft_label.unsqueeze(0)
            graph.y = soft_label.argmax().unsqueeze(0)

        entropies = torch.special.entr(log_probs.exp()).sum(dim=1)
        count = max(round(self.share * len(public)), 1)
        surest_positions = entropies.argsort(stable=True)[:count].sort().values
        student_graphs = [public[position] for position in surest_positions]
        return train(replace(recipe.with_loss(self.loss), graphs=student_graphs))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Compute the student's cross-entropy against the teacher's soft labels.

        Args:
            logits: The model's outputs, [graphs, classes].
            batch: The graphs, each with its `soft_label`.

        Returns:
            A loss for each graph, [graphs].
        """
        return F.cross_entropy(logits / self.temperature, batch.soft_label, reduction="none")
