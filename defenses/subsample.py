from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field

from bench import Defense, Recipe


@dataclass(frozen=True)
class Subsample(Defense):
    """A baseline: train on a random share of the members. Those that it discards still count as members."""

    name = "subsample"
    version = 1
    ranges = "share=log(0.04, 0.95)"
    any_label = True
    #: The share of the members that is trained on.
    share: Annotated[float, Field(gt=0, le=1)] = 0.5

    def configure(self, recipe: Recipe) -> Recipe:
        kept = torch.randperm(len(recipe.graphs))[: max(round(self.share * len(recipe.graphs)), 1)]
        return replace(recipe, graphs=[recipe.graphs[i] for i in kept.sort().values])
