from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe


def mixed(loss: Callable[[Tensor, Batch], Tensor], alpha: float, logits: Tensor, batch: Batch) -> Tensor:
    """Each graph's loss in the two blends that it is part of, by its share of each.

    The last layer is linear, so to blend the logits is to blend the embeddings.
    """
    share, partner = np.random.beta(alpha, alpha), torch.randperm(len(logits), device=logits.device)
    blends = torch.lerp(logits[partner], logits, share)
    return torch.lerp(loss(blends[partner.argsort()], batch), loss(blends, batch), share)


@dataclass(frozen=True)
class Mixup(Defense):
    """Train on blends of two graphs' embeddings and of their labels (Zhang et al., 2018)."""

    name = "mixup"
    version = 1
    ranges = "alpha=log(0.03, 100)"

    #: Each batch's blend is drawn from Beta(alpha, alpha). More of it blends more evenly.
    alpha: PositiveFloat = 1.0

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, loss=partial(mixed, recipe.loss, self.alpha))
