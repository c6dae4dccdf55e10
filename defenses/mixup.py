"""Mixup, under which the model never sees one member alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from bench import Defense, Recipe

LABEL_ATTRIBUTES = ("y", "soft_label")
"""The attributes of a batch that hold labels. A student has the second one from its teachers."""


@dataclass(frozen=True)
class Mixup(Defense):
    """Train on blends of two graphs' embeddings and of their labels (Zhang et al., 2018).

    For numbers it blends features instead. The squared error of blended embeddings is least just where that of the
    graphs themselves is, so it would hide nothing.
    """

    name = "mixup"
    title = "Mixup"
    summary = "Trains on blends of two examples and of their labels, and never on one alone."
    source = "Zhang et al., 2018"
    version = 1
    ranges = "alpha=log(0.03, 100)"
    any_label = True

    #: Each batch's blend is drawn from Beta(alpha, alpha). More of it blends more evenly.
    alpha: PositiveFloat = 1.0

    def configure(self, recipe: Recipe) -> Recipe:
        """Apply the recipe's loss to blends of graphs."""
        if recipe.kind == "numbers":
            return replace(recipe, augmentations=(*recipe.augmentations, partial(blend_features, self.alpha)))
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
    partners = draw_partners(batch.y)
    blends = torch.lerp(logits[partners], logits, own_share)

    loss_as_partner = loss(blends[partners.argsort()], batch)
    loss_in_own_blend = loss(blends, batch)
    return torch.lerp(loss_as_partner, loss_in_own_blend, own_share)


def blend_features(alpha: float, batch: Batch) -> Batch:
    """Blend each graph's node features with the mean features of a random partner, and its numbers with the partner's.

    A graph keeps its own edges, so it gets the larger share of its blend.

    Args:
        alpha: The share is drawn from Beta(alpha, alpha), once for the batch.
        batch: A copy of a training batch, which is changed in place.

    Returns:
        The same batch.
    """
    share = np.random.beta(alpha, alpha)
    own_share = max(share, 1 - share)
    partners = draw_partners(batch.y)
    has_partner = partners != torch.arange(len(partners), device=partners.device)

    partner_features = scatter(batch.x, batch.batch, reduce="mean")[partners]  # [graphs, features]
    blends = torch.lerp(partner_features[batch.batch], batch.x, own_share)
    batch.x = torch.where(has_partner[batch.batch, None], blends, batch.x)
    for name in LABEL_ATTRIBUTES:
        if name in batch:
            batch[name] = torch.lerp(batch[name][partners], batch[name], own_share)
    return batch


def draw_partners(y: Tensor) -> Tensor:
    """Give each graph a random partner that has values for the same tasks, so that every value has one to blend with.

    Args:
        y: The graphs' labels, [graphs] or [graphs, tasks], with NaN where a value is missing.

    Returns:
        The position of each graph's partner, [graphs]. It is a permutation, and a graph may be its own partner.
    """
    shuffled = torch.randperm(len(y), device=y.device)
    gaps = y.isnan()
    if not gaps.any():
        return shuffled
    _, pattern = gaps.unique(dim=0, return_inverse=True)
    # Both sides list the graphs pattern by pattern: one in their own order, and the other shuffled.
    partners = torch.empty_like(shuffled)
    partners[pattern.argsort(stable=True)] = shuffled[pattern[shuffled].argsort(stable=True)]
    return partners
