"""Mixup, under which the model never sees one member alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class Mixup(Defense):
    """Train on blends of two graphs' embeddings and of their labels (Zhang et al., 2018)."""

    name = "mixup"
    title = "Mixup"
    summary = "Trains on blends of two graphs and of their labels."
    source = "Zhang et al., 2018"
    version = 1
    ranges = "alpha=log(0.03, 100)"

    #: Each batch's blend is drawn from Beta(alpha, alpha). More of it blends more evenly.
    alpha: PositiveFloat = 1.0

    def configure(self, recipe: Recipe) -> Recipe:
        """Apply the recipe's loss to blends of graphs."""
        return replace(recipe, loss=partial(mixed, recipe.loss, self.alpha))


def mixed(loss: Callable[[Tensor, Batch], Tensor], alpha: float, logits: Tensor, batch: Batch) -> Tensor:
    """Blend each graph of a batch with a random partner, and compute the loss of the blends.

    The model's last layer is linear, so blending the logits is the same as blending the embeddings.

    Args:
        loss: The loss without mixup, which gives one value for each graph.
        alpha: A graph's share of its own blend is drawn from Beta(alpha, alpha), once for the batch.
        logits: The model's outputs, [graphs, classes].
        batch: The graphs, with their labels.

    Returns:
        A loss for each graph, [graphs]. Each graph is part of two blends, its own and the one in which it is the
        partner. Both are scored against its label, and weighted by its share of them.
    """
    own_share = np.random.beta(alpha, alpha)
    partners = torch.randperm(len(logits), device=logits.device)
    blends = torch.lerp(logits[partners], logits, own_share)

    loss_as_partner = loss(blends[partners.argsort()], batch)
    loss_in_own_blend = loss(blends, batch)
    return torch.lerp(loss_as_partner, loss_in_own_blend, own_share)
