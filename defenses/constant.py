"""The model that learns nothing about any one graph, and so marks the lowest utility and leakage."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bench import Defense, Predictor, Queries, Recipe, Train, label_ops


@dataclass(frozen=True)
class Constant(Defense):
    """Whatever is asked, answer with the members' most common class, or with each task's mean."""

    name = "constant"
    title = "Constant answer"
    summary = "Gives the same answer whatever is asked, which marks the lowest utility and leakage."
    source = "Common baseline"
    version = 1
    any_label = True

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Work out the one answer from the members' labels, without training a model."""
        ops = label_ops(recipe.kind)
        labels = torch.cat([graph.y for graph in recipe.graphs])
        totals = ops.targets(labels, recipe.classes).double().sum(dim=0)
        means = totals / ops.has_value(labels).sum(dim=0).clamp(min=1)
        answer = ops.answers_from_expected(ops.votes(means) if recipe.kind == "classes" else means)

        def predict(queries: Queries) -> Tensor:
            return answer.repeat(len(queries), queries.copies, 1)

        return predict
