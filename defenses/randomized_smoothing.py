"""Randomized smoothing, which makes answers change little when a graph changes little."""

from dataclasses import dataclass, replace

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Kind, Predictor, Queries, Recipe, label_ops


@dataclass(frozen=True)
class RandomizedSmoothing(Defense):
    """Train under Gaussian feature noise, and serve the vote of noisy copies (Cohen, Rosenfeld and Kolter, 2019).

    The answer is each class's share of the votes, or the mean of the numbers. Unlike the paper's predictor, it never
    abstains.
    """

    name = "randomized_smoothing"
    title = "Randomized smoothing"
    summary = "Trains on noisy inputs, and answers by a vote of noisy copies of the input."
    source = "Cohen, Rosenfeld and Kolter, 2019"
    version = 2
    ranges = "sigma=log(0.02, 5)"
    dp_safe = True
    any_label = True

    #: The noise's standard deviation, in training and in answers.
    sigma: PositiveFloat = 0.5
    #: The noisy copies that vote on each answer.
    samples: PositiveInt = 8

    def configure(self, recipe: Recipe) -> Recipe:
        """Add the noise after any other augmentations."""
        return replace(recipe, augmentations=(*recipe.augmentations, self.add_noise))

    def add_noise(self, batch: Batch) -> Batch:
        """Add noise to every node feature.

        Args:
            batch: A copy of a training batch, which is changed in place.

        Returns:
            The same batch.
        """
        batch.x = batch.x + self.sigma * torch.randn_like(batch.x)
        return batch

    def serve(self, predict: Predictor, generator: torch.Generator, kind: Kind = "classes") -> Predictor:
        """Wrap the predictor so that each answer is a vote of noisy copies."""
        ops = label_ops(kind)

        def with_noise(features: Tensor) -> Tensor:
            return torch.normal(features, self.sigma, generator=generator)

        def predict_by_vote(queries: Queries) -> Tensor:
            votes = [ops.votes(predict(queries.with_features(with_noise))) for _ in range(self.samples)]
            return ops.answers_from_expected(torch.stack(votes).mean(dim=0))

        return predict_by_vote
