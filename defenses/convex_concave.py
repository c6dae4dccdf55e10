from dataclasses import dataclass, replace
from typing import Annotated, Literal

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class ConvexConcave(Defense):
    """Add a concave term to the cross-entropy, which spreads the members' losses out (Liu et al., 2024)."""

    name = "convex_concave"
    version = 1
    ranges = "alpha=log(1e-5, 0.8), concave=['exponential', 'quadratic']"
    dp_safe = True

    #: The weight of the cross-entropy. The concave term has the rest.
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.1
    #: The function of the true class's probability.
    concave: Literal["exponential", "quadratic"] = "exponential"

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, loss=self.loss)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        convex = F.cross_entropy(logits, batch.y, reduction="none")
        p = (-convex).exp()
        return self.alpha * convex - (1 - self.alpha) * (p.exp() if self.concave == "exponential" else p + p**2 / 2)
