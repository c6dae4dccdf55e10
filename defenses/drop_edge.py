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
    version = 1
    ranges = "p=linear(0.05, 1)"
    dp_safe = True
    any_label = True
    #: The chance that an edge is dropped.
    p: Annotated[float, Field(ge=0, le=1)] = 0.2

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, augmentations=(*recipe.augmentations, self.drop))

    def drop(self, batch: Batch) -> Batch:
        source, target = batch.edge_index
        pairs, pair_of = (source.minimum(target) * len(batch.x) + source.maximum(target)).unique(return_inverse=True)
        keep = torch.rand(len(pairs), device=pairs.device) >= self.p
        batch.edge_index = batch.edge_index[:, keep[pair_of]]
        batch.edge_attr = None if batch.edge_attr is None else batch.edge_attr[keep[pair_of]]
        return batch
