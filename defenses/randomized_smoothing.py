from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch_geometric.data import Batch

from bench import Defense, Predictor, Queries, Recipe


@dataclass(frozen=True)
class RandomizedSmoothing(Defense):
    """Train under Gaussian feature noise, and serve the vote of noisy copies (Cohen, Rosenfeld and Kolter, 2019).

    The answer is each class's share of the votes. Unlike the source's predictor, it never abstains.
    """

    name = "randomized_smoothing"
    version = 1
    ranges = "sigma=log(0.02, 5)"
    dp_safe = True
    #: The noise's standard deviation, in training and in answers.
    sigma: PositiveFloat = 0.5
    #: The noisy copies that vote on each answer.
    samples: PositiveInt = 8

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, augmentations=(*recipe.augmentations, self.add_noise))

    def add_noise(self, batch: Batch) -> Batch:
        batch.x = batch.x + self.sigma * torch.randn_like(batch.x)
        return batch

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        def vote(queries: Queries) -> Tensor:
            log_probs = predict(queries.with_features(lambda x: torch.normal(x, self.sigma, generator=generator)))
            return F.one_hot(log_probs.argmax(-1), log_probs.shape[-1])

        return lambda queries: torch.stack([vote(queries) for _ in range(self.samples)]).double().mean(0).log()
