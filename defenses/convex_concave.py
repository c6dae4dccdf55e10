"""The convex-concave loss, which makes the members' losses less alike and so harder to recognise."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe, choice_ops


@dataclass(frozen=True)
class ConvexConcave(Defense):
    """Add a concave term to the cross-entropy, which spreads the members' losses out (Liu et al., 2024)."""

    name = "convex_concave"
    title = "Convex-concave loss"
    summary = "Changes the loss so that training examples are fitted less evenly, and are harder to spot."
    source = "Liu et al., 2024"
    version = 1
    ranges = "alpha=log(1e-5, 0.8), concave=['exponential', 'quadratic']"
    dp_safe = True
    takes_yes_no = True

    #: The weight of the cross-entropy. The concave term has the rest.
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.1
    #: The function of the true class's probability.
    concave: Literal["exponential", "quadratic"] = "exponential"

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace the loss."""
        return replace(recipe, loss=choice_ops(recipe.kind).on_each_task(self.loss))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Blend the cross-entropy with a concave function of the true class's probability.

        Args:
            logits: The model's outputs, [graphs, classes].
            batch: The graphs, with their labels.

        Returns:
            A loss for each graph, [graphs].
        """
        cross_entropy = F.cross_entropy(logits, batch.y, reduction="none")
        true_prob = (-cross_entropy).exp()
        reward = true_prob.exp() if self.concave == "exponential" else true_prob + true_prob**2 / 2
        return self.alpha * cross_entropy - (1 - self.alpha) * reward
