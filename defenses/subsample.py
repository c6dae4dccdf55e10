"""The baseline that protects members by not training on them."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field

from bench import Defense, Recipe


@dataclass(frozen=True)
class Subsample(Defense):
    """A baseline: train on a random share of the members. Those that it discards still count as members."""

    name = "subsample"
    title = "Subsampling"
    summary = "Trains on only a random share of the data."
    source = "Common baseline"
    version = 1
    ranges = "share=log(0.04, 0.95)"
    any_label = True

    #: The share of the members that is trained on.
    share: Annotated[float, Field(gt=0, le=1)] = 0.5

    def configure(self, recipe: Recipe) -> Recipe:
        """Keep a random share of the graphs, and at least one, in their original order."""
        count = max(round(self.share * len(recipe.graphs)), 1)
        kept_positions = torch.randperm(len(recipe.graphs))[:count].sort().values
        return replace(recipe, graphs=[recipe.graphs[position] for position in kept_positions])
