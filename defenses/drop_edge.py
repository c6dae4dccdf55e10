"""DropEdge, which shows the model a different part of each graph at every step."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class DropEdge(Defense):
    """Drop each edge with probability p at every step (Rong et al., 2020). Its two directions go together."""

    name = "drop_edge"
    title = "DropEdge"
    summary = "Removes random edges from the graphs at every training step."
    source = "Rong et al., 2020"
    version = 1
    needs_edges = True
    ranges = "p=linear(0.05, 1)"
    dp_safe = True
    any_label = True

    #: The chance that an edge is dropped.
    p: Annotated[float, Field(ge=0, le=1)] = 0.2

    def configure(self, recipe: Recipe) -> Recipe:
        """Drop edges after any other augmentations."""
        return replace(recipe, augmentations=(*recipe.augmentations, self.drop))

    def drop(self, batch: Batch) -> Batch:
        """Remove random edges, along with their features.

        Args:
            batch: A copy of a training batch, which is changed in place.

        Returns:
            The same batch.
        """
        sources, targets = batch.edge_index
        # An edge and its reverse get the same key, so that one draw decides on both.
        pair_keys = sources.minimum(targets) * len(batch.x) + sources.maximum(targets)
        pairs, pair_of_edge = pair_keys.unique(return_inverse=True)
        keep_pair = torch.rand(len(pairs), device=pairs.device) >= self.p
        keep_edge = keep_pair[pair_of_edge]

        batch.edge_index = batch.edge_index[:, keep_edge]
        if batch.edge_attr is not None:
            batch.edge_attr = batch.edge_attr[keep_edge]
        return batch
