"""Distillation for membership privacy (DMP): the served model learns only from public graphs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Predictor, Queries, Recipe, Train, choice_ops, label_ops

_CLASS_LOSS = label_ops("classes").soft_loss


@dataclass(frozen=True)
class Dmp(Defense):
    """Serve a student model that learns only from a teacher's labels (Shejwalkar and Houmansadr, 2021).

    The teacher is trained on the members, and labels the public graphs. The student gets the `share` of those graphs on
    which the teacher has the least entropy. Numbers have no entropy and no temperature, so it is not for them.
    """

    name = "dmp"
    title = "DMP"
    summary = "Serves a student that learns from public graphs, labelled by a model of the members."
    source = "Shejwalkar and Houmansadr, 2021"
    version = 1
    needs_public = True
    takes_yes_no = True
    ranges = "temperature=log(0.1, 20), share=linear(0.1, 1)"

    #: It divides the logits of the teacher, and in training those of the student.
    temperature: PositiveFloat = 1.0
    #: The share of the public graphs that the student gets.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train a teacher on the members, let it label the public graphs, and return a student trained on those."""
        ops = choice_ops(recipe.kind)
        public = [graph.clone() for graph in recipe.public]
        teacher = train(recipe)
        answers = teacher(Queries(public))[:, 0]  # [public graphs, outputs]

        soft_labels = ops.expected(ops.answers(answers / self.temperature)).float()
        for graph, soft_label in zip(public, soft_labels.split(1), strict=True):
            graph.soft_label = soft_label
            graph.y = ops.likeliest(soft_label)

        entropies = torch.special.entr(ops.class_logits(answers).exp()).sum(dim=(1, 2))
        count = max(round(self.share * len(public)), 1)
        surest_positions = entropies.argsort(stable=True)[:count].sort().values
        student_graphs = [public[position] for position in surest_positions]
        loss = partial(self.loss, soft_loss=ops.soft_loss)
        return train(replace(recipe.with_loss(loss), graphs=student_graphs))

    def loss(self, logits: Tensor, batch: Batch, soft_loss: Callable[[Tensor, Tensor], Tensor] = _CLASS_LOSS) -> Tensor:
        """Compute the student's cross-entropy against the teacher's soft labels.

        Args:
            logits: The model's outputs, [graphs, outputs].
            batch: The graphs, each with its `soft_label`.
            soft_loss: The cross-entropy for the kind of label.

        Returns:
            A loss for each graph, [graphs].
        """
        return soft_loss(logits / self.temperature, batch.soft_label)
