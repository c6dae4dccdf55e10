"""RelaxLoss, which keeps the members' loss about as high as that of unseen graphs."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import ChoiceOps, Defense, LabelOps, Recipe, label_ops


@dataclass(frozen=True)
class RelaxLoss(Defense):
    """Hold the training loss near alpha, so that members are fitted no better than that (Chen, Yu and Fritz, 2022).

    Above alpha a batch takes a normal step. Below it, even epochs ascend the loss, and odd epochs flatten: they fit
    soft labels that keep the true class's probability, up to `upper`, and spread the rest evenly. The authors' code
    for tables flattens every graph. Their code for images flattens only the misclassified, and ascends as well.

    Each of several tasks is held near alpha on its own. Numbers have nothing to flatten, so they only ascend.
    """

    name = "relax_loss"
    title = "RelaxLoss"
    summary = "Stops the model from fitting its training data more closely than a set level."
    source = "Chen, Yu and Fritz, 2022"
    version = 1
    # These are for two classes, and `ranges_for` gives them for any number.
    ranges = "alpha=linear(0.0347, 0.693), upper=linear(0.5, 1), variant=['images', 'tables']"
    any_label = True

    #: The training loss to hold. For numbers it is the mean squared error, as a share of the labels' variance.
    alpha: PositiveFloat = 0.5
    #: The greatest probability of the true class in a flattened label.
    upper: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: Which of the authors' two flattening steps to take.
    variant: Literal["images", "tables"] = "images"

    @classmethod
    def ranges_for(cls, classes: int) -> str:
        """Search between a close fit and a model that knows nothing, whose loss is the logarithm of the classes."""
        loss_of_guessing = math.log(classes)
        alpha = f"linear({0.05 * loss_of_guessing:.3g}, {loss_of_guessing:.3g})"
        return f"alpha={alpha}, upper=linear({1 / classes:.3g}, 1)"

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace the loss, and the way in which a batch's losses become one number."""
        if recipe.kind == "classes":
            return replace(recipe, loss=self.loss, reduce=self.reduce)
        return replace(recipe, loss=partial(self.task_losses, label_ops(recipe.kind)), reduce=self.reduce_tasks)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Compute both losses between which `reduce` chooses.

        Args:
            logits: The model's outputs, [graphs, classes].
            batch: The graphs, with their labels.

        Returns:
            For each graph, its cross-entropy and its loss in a flattening step, [graphs, 2].
        """
        classes = logits.shape[1]
        log_probs = logits.log_softmax(dim=1)
        is_true_class = F.one_hot(batch.y, classes).bool()
        cross_entropy = -log_probs[is_true_class]

        # As in the authors' code, the soft labels are not detached. With two classes they are the model's own answer.
        true_prob = log_probs[is_true_class].exp().clamp(max=self.upper).unsqueeze(1)
        soft_labels = torch.where(is_true_class, true_prob, (1 - true_prob) / (classes - 1))
        flattening = -(soft_labels * log_probs).sum(dim=1)
        if self.variant == "images":
            is_misclassified = logits.argmax(dim=1) != batch.y
            flattening = flattening * is_misclassified - cross_entropy
        return torch.stack([cross_entropy, flattening], dim=1)

    def reduce(self, losses: Tensor, epoch: int) -> Tensor:
        """Choose a batch's step: descent, ascent or flattening.

        Args:
            losses: What `loss` returned, [graphs, 2]. If another defense has put its own loss in that one's place,
                they are [graphs], and their mean is taken.
            epoch: The number of the epoch, from 0.

        Returns:
            The scalar to minimise.
        """
        if losses.dim() == 1:
            return losses.mean()
        cross_entropy, flattening = losses.mean(dim=0)
        if cross_entropy > self.alpha:
            return cross_entropy
        if epoch % 2 == 0:
            return -cross_entropy
        return flattening

    def task_losses(self, ops: LabelOps, outputs: Tensor, batch: Batch) -> Tensor:
        """Compute both losses for each yes/no task or number.

        Args:
            ops: The operations for the kind of label.
            outputs: The model's outputs, [graphs, tasks].
            batch: The graphs, with their labels.

        Returns:
            For each graph and task, the two values of `loss` and then 1 if it has a value, [graphs, tasks, 3].
        """
        if isinstance(ops, ChoiceOps):
            losses = ops.task_losses(self.loss, outputs, batch)
        else:
            squared_errors = (outputs - batch.y.nan_to_num()).square()
            losses = torch.stack([squared_errors, -squared_errors], dim=-1)
        return torch.cat([losses, ops.has_value(batch.y).unsqueeze(-1)], dim=-1)

    def reduce_tasks(self, losses: Tensor, epoch: int) -> Tensor:
        """Choose each task's step by `reduce`, among the graphs that have a value for it.

        Args:
            losses: What `task_losses` returned, or another defense's loss for each graph, [graphs].
            epoch: The number of the epoch, from 0.

        Returns:
            The scalar to minimise. As in the usual loss, a task counts by the share of the graphs that have a value.
        """
        if losses.dim() == 1:
            return losses.mean()
        total = losses.new_zeros(())
        for task_losses in losses.unbind(dim=1):
            measured = task_losses[task_losses[:, 2] > 0, :2]
            if len(measured):
                total = total + self.reduce(measured, epoch) * len(measured) / len(losses)
        return total
