"""The model that learns nothing about any one graph, and so marks the lowest utility and leakage."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bench import Defense, Predictor, Queries, Recipe, Train


@dataclass(frozen=True)
class Constant(Defense):
    """Whatever is asked, answer with the members' most common class, or with each task's mean."""

    name = "constant"
    title = "Constant answer"
    summary = "Gives the same answer for every graph."
    version = 1
    any_label = True

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Work out the one answer from the members' labels, without training a model."""
        labels = torch.cat([graph.y for graph in recipe.graphs])
        if recipe.kind == "classes":
            most_common = labels.bincount().argmax()
            answer = F.one_hot(most_common, recipe.classes).double().log()
        else:
            # The labels are [members, tasks], with NaN where a member has no value for a task.
            means = labels.double().nanmean(dim=0).nan_to_num()
            answer = means.logit(eps=1e-6) if recipe.kind == "yes_no" else means

        def predict(queries: Queries) -> Tensor:
            return answer.repeat(len(queries), queries.copies, 1)

        return predict
