"""Answering with a class and no probabilities."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bench import Defense, Kind, Predictor, Queries, choice_ops


@dataclass(frozen=True)
class LabelOnly(Defense):
    """Give the predicted class a probability of 1. This hides confidence, but the model memorises as much as before."""

    name = "label_only"
    title = "Label only"
    summary = "Answers with the predicted class, and hides how sure the model is."
    source = "Shokri et al., 2017"
    version = 1
    dp_safe = True
    takes_yes_no = True

    def serve(self, predict: Predictor, generator: torch.Generator, kind: Kind = "classes") -> Predictor:
        """Wrap the predictor so that each answer is certain of what it predicts."""
        ops = choice_ops(kind)

        def predict_label(queries: Queries) -> Tensor:
            return ops.answers_from_expected(ops.votes(predict(queries)))

        return predict_label
