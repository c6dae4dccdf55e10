import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from scipy.optimize import brentq
from scipy.stats import entropy
from torch import Tensor
from torch_geometric.data import Batch, Data

from bench import Defense, Predictor, Queries, Recipe

PATH = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])


@cache
def true_class_probability(gamma: float, classes: int) -> float:
    """The highest at which a soft label still has gamma times the largest possible entropy."""

    def excess(p: float) -> float:
        return entropy([p] + [(1 - p) / (classes - 1)] * (classes - 1)) - gamma * math.log(classes)

    return brentq(excess, 1 / classes, 1)


@dataclass(frozen=True)
class Hamp(Defense):
    """Train for high entropy, and serve a random input's scores in the true order (Chen and Pattabiraman, 2024).

    The random input is a four-node path whose node features are random bits, as the authors' are for tables, and so are
    valid as category codes too.
    """

    name = "hamp"
    version = 1
    ranges = "gamma=linear(0.2, 0.999), alpha=log(1e-5, 0.3)"
    dp_safe = True
    #: The entropy of the soft labels, as a share of the greatest possible.
    gamma: Annotated[float, Field(gt=0, lt=1)] = 0.95
    #: The weight of the bonus for entropy.
    alpha: NonNegativeFloat = 0.001

    def configure(self, recipe: Recipe) -> Recipe:
        return replace(recipe, loss=self.loss)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        classes, log_probs = logits.shape[1], logits.log_softmax(1)
        p = true_class_probability(self.gamma, classes)
        soft = torch.where(F.one_hot(batch.y, classes).bool(), p, (1 - p) / (classes - 1))
        # The authors' code averages the divergence over the classes, but sums the entropy.
        return (soft * (soft.log() - log_probs)).mean(1) + self.alpha * (log_probs.exp() * log_probs).sum(1)

    def serve(self, predict: Predictor, generator: torch.Generator) -> Predictor:
        def served(queries: Queries) -> Tensor:
            real, like = predict(queries), queries.graphs[0]
            x = torch.randint(2, (len(queries) * queries.copies, 4, like.num_features), generator=generator).float()
            edge_attr = None if like.edge_attr is None else torch.zeros(PATH.shape[1], like.num_edge_features)
            decoy = predict(Queries([Data(x=x[0], edge_index=PATH, edge_attr=edge_attr)], [x])).view_as(real)
            order = real.argsort(dim=-1, descending=True, stable=True)
            # A dead network ties the decoy's scores, and a tie would lose the order.
            scores = decoy.sort(descending=True).values - 1e-9 * torch.arange(real.shape[-1], dtype=real.dtype)
            return real.scatter(-1, order, scores).log_softmax(-1)

        return served
