from dataclasses import dataclass

import torch
import torch.nn.functional as F

from bench import Defense, Predictor, Recipe, Train


@dataclass(frozen=True)
class Constant(Defense):
    """Serve the members' majority class whatever is asked: the floor of both accuracy and leakage."""

    name = "constant"

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        majority = torch.cat([graph.y for graph in recipe.graphs]).bincount().argmax()
        answer = F.one_hot(majority, recipe.classes).double().log()
        return lambda queries: answer.repeat(len(queries), queries.copies, 1)
