from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bench import Defense, Predictor, Queries


@dataclass(frozen=True)
class LabelOnly(Defense):
    """Serve one-hot outputs. It hides confidence and memorises as much as before."""

    name = "label_only"
    version = 1
    dp_safe = True

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        def served(queries: Queries) -> Tensor:
            log_probs = predict(queries)
            return F.one_hot(log_probs.argmax(-1), log_probs.shape[-1]).double().log()

        return served
