"""Answering with noise."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from bench import Defense, Kind, Predictor, Queries, label_ops


@dataclass(frozen=True)
class OutputNoise(Defense):
    """Add fresh Gaussian noise to the logits of every answer, or to the number that it predicts."""

    name = "output_noise"
    title = "Output noise"
    summary = "Adds fresh noise to every answer, and leaves the model as it is."
    source = "Common baseline"
    version = 1
    ranges = "sigma=log(0.05, 50)"
    dp_safe = True
    any_label = True

    #: The noise's standard deviation. For numbers, its unit is the labels' own standard deviation.
    sigma: NonNegativeFloat = 2.0

    def serve(self, predict: Predictor, generator: torch.Generator, kind: Kind = "classes") -> Predictor:
        """Wrap the predictor so that each answer gets its own noise."""
        ops = label_ops(kind)

        def predict_with_noise(queries: Queries) -> Tensor:
            answers = predict(queries)  # [graphs, copies, outputs]
            noise = self.sigma * torch.randn(answers.shape, generator=generator)
            return ops.answers(answers + noise)

        return predict_with_noise
