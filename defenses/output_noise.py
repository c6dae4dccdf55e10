from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from bench import Defense, Predictor, Queries


@dataclass(frozen=True)
class OutputNoise(Defense):
    """Add fresh Gaussian noise to the logits of every answer."""

    name = "output_noise"
    version = 1
    ranges = "sigma=log(0.05, 50)"
    dp_safe = True
    #: The noise's standard deviation.
    sigma: NonNegativeFloat = 2.0

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        def served(queries: Queries) -> Tensor:
            clean = predict(queries)
            return (clean + self.sigma * torch.randn(clean.shape, generator=generator)).log_softmax(-1)

        return served
