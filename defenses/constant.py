from dataclasses import dataclass

import torch
import torch.nn.functional as F

from bench import Defense, Predictor, Recipe, Train


@dataclass(frozen=True)
class Constant(Defense):
    """Serve the members' majority class, or each task's mean, whatever is asked: the floor of utility and leakage."""

    name = "constant"
    version = 1
    any_label = True

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        y = torch.cat([graph.y for graph in recipe.graphs])
        if recipe.kind == "classes":
            answer = F.one_hot(y.bincount().argmax(), recipe.classes).double().log()
        else:
            mean = y.double().nanmean(0).nan_to_num()
            answer = mean.logit(1e-6) if recipe.kind == "yes_no" else mean
        return lambda queries: answer.repeat(len(queries), queries.copies, 1)
