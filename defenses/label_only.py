"""Answering with a class and no probabilities."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bench import Defense, Predictor, Queries


@dataclass(frozen=True)
class LabelOnly(Defense):
    """Give the predicted class a probability of 1. This hides confidence, but the model memorises as much as before."""

    name = "label_only"
    title = "Label only"
    summary = "Answers with the predicted class, and hides how sure the model is."
    version = 1
    dp_safe = True

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        """Wrap the predictor so that each answer is one-hot."""

        def predict_label(queries: Queries) -> Tensor:
            log_probs = predict(queries)  # [graphs, copies, classes]
            one_hot = F.one_hot(log_probs.argmax(dim=-1), num_classes=log_probs.shape[-1])
            return one_hot.double().log()

        return predict_label
