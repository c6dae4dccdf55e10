from dataclasses import dataclass, replace

import torch
from pydantic import NonNegativeFloat
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class FeatureNoise(Defense):
    """At every step, add Gaussian noise to the non-zero features: the ones that GLO-MIA perturbs."""

    name = "feature_noise"
    version = 1
    ranges = "sigma=log(0.05, 30)"
    dp_safe = True
    any_label = True
    #: The noise's standard deviation.
    sigma: NonNegativeFloat = 0.5

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, augmentations=(*recipe.augmentations, self.add_noise))

    def add_noise(self, batch: Batch) -> Batch:
        batch.x = batch.x + self.sigma * torch.randn_like(batch.x) * (batch.x != 0)
        return batch
