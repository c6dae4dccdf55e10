"""Training on noisy node features."""

from dataclasses import dataclass, replace

import torch
from pydantic import NonNegativeFloat
from torch_geometric.data import Batch

from bench import Defense, Recipe


@dataclass(frozen=True)
class FeatureNoise(Defense):
    """At every step, add Gaussian noise to the non-zero features, which are those that the attack GLO-MIA perturbs."""

    name = "feature_noise"
    title = "Feature noise"
    summary = "Adds fresh noise to the input features at every training step."
    source = "Bishop, 1995"
    version = 1
    ranges = "sigma=log(0.05, 30)"
    dp_safe = True
    any_label = True

    #: The noise's standard deviation.
    sigma: NonNegativeFloat = 0.5

    def configure(self, recipe: Recipe) -> Recipe:
        """Add the noise after any other augmentations."""
        return replace(recipe, augmentations=(*recipe.augmentations, self.add_noise))

    def add_noise(self, batch: Batch) -> Batch:
        """Add noise to the node features that are not zero.

        Args:
            batch: A copy of a training batch, which is changed in place.

        Returns:
            The same batch.
        """
        noise = self.sigma * torch.randn_like(batch.x)
        is_nonzero = batch.x != 0
        batch.x = batch.x + noise * is_nonzero
        return batch
