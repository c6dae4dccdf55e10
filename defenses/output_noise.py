"""Answering with noise."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from bench import Defense, Predictor, Queries


@dataclass(frozen=True)
class OutputNoise(Defense):
    """Add fresh Gaussian noise to the logits of every answer."""

    name = "output_noise"
    title = "Output noise"
    summary = "Adds fresh noise to every answer."
    version = 1
    ranges = "sigma=log(0.05, 50)"
    dp_safe = True

    #: The noise's standard deviation.
    sigma: NonNegativeFloat = 2.0

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        """Wrap the predictor so that each answer gets its own noise."""

        def predict_with_noise(queries: Queries) -> Tensor:
            log_probs = predict(queries)  # [graphs, copies, classes]
            noise = self.sigma * torch.randn(log_probs.shape, generator=generator)
            return (log_probs + noise).log_softmax(dim=-1)

        return predict_with_noise
