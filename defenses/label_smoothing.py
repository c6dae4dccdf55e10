"""Label smoothing, which keeps a model from becoming sure of its members."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe, choice_ops


@dataclass(frozen=True)
class LabelSmoothing(Defense):
    """Spread a share alpha of each label evenly over all classes (Szegedy et al., 2016)."""

    name = "label_smoothing"
    title = "Label smoothing"
    summary = "Softens each training label, so that the model never becomes fully sure."
    source = "Szegedy et al., 2016"
    version = 1
    ranges = "alpha=linear(0.02, 0.99)"
    dp_safe = True
    takes_yes_no = True

    #: The share of a label that is spread.
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.1

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace the loss."""
        return replace(recipe, loss=choice_ops(recipe.kind).on_each_task(self.loss))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Compute the cross-entropy against the smoothed labels.

        Args:
            logits: The model's outputs, [graphs, classes].
            batch: The graphs, with their labels.

        Returns:
            A loss for each graph, [graphs].
        """
        return F.cross_entropy(logits, batch.y, reduction="none", label_smoothing=self.alpha)
