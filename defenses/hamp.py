"""HAMP: training for high entropy, and serving scores that keep only their order."""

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

from bench import Defense, Kind, Predictor, Queries, Recipe, choice_ops

PATH = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
"""The edges of the random input: a path of four nodes, in both directions."""
PATH_NODES = 4


@cache
def true_class_probability(gamma: float, classes: int) -> float:
    """Return the true class's share of a soft label whose entropy is `gamma` times the largest possible."""

    def excess_entropy(probability: float) -> float:
        soft_label = [probability] + [(1 - probability) / (classes - 1)] * (classes - 1)
        return entropy(soft_label) - gamma * math.log(classes)

    return brentq(excess_entropy, 1 / classes, 1)


@dataclass(frozen=True)
class Hamp(Defense):
    """Train for high entropy, and answer with a random graph's probabilities (Chen and Pattabiraman, 2024).

    Those probabilities are rearranged so that the classes rank as they do for the real graph. The random graph is a
    path of four nodes, or one node for `mlp`. Its features are random bits, which the authors use for tabular data,
    and which are also valid as category codes.
    """

    name = "hamp"
    title = "HAMP"
    summary = "Trains the model to be unsure, and answers with random scores that keep only the classes' order."
    source = "Chen and Pattabiraman, 2024"
    version = 1
    ranges = "gamma=linear(0.2, 0.999), alpha=log(1e-5, 0.3)"
    dp_safe = True
    takes_yes_no = True

    #: The entropy of the soft labels, as a share of the greatest possible.
    gamma: Annotated[float, Field(gt=0, lt=1)] = 0.95
    #: The weight of the bonus for entropy.
    alpha: NonNegativeFloat = 0.001

    def configure(self, recipe: Recipe) -> Recipe:
        """Train with this defense's loss."""
        return replace(recipe, loss=choice_ops(recipe.kind).on_each_task(self.loss))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return each graph's divergence from its soft label, less a bonus for its answer's entropy: [graphs]."""
        classes = logits.shape[1]
        log_probs = logits.log_softmax(1)
        true_share = true_class_probability(self.gamma, classes)
        soft_labels = torch.where(F.one_hot(batch.y, classes).bool(), true_share, (1 - true_share) / (classes - 1))
        # The authors' code averages the divergence over the classes, but sums the entropy.
        divergence = (soft_labels * (soft_labels.log() - log_probs)).mean(1)
        negative_entropy = (log_probs.exp() * log_probs).sum(1)
        return divergence + self.alpha * negative_entropy

    def serve(self, predict: Predictor, generator: torch.Generator, kind: Kind = "classes") -> Predictor:
        """Answer each query with the scores of a random input, ranked as the query's own are."""
        ops = choice_ops(kind)

        def served(queries: Queries) -> Tensor:
            real = ops.class_logits(predict(queries))  # [graphs, copies, tasks, classes]
            decoy = ops.class_logits(predict(_random_inputs(queries, generator))).view_as(real)
            ranking = real.argsort(dim=-1, descending=True, stable=True)
            # A dead network ties the decoy's scores, and a tie would lose the order.
            tie_breaker = 1e-9 * torch.arange(real.shape[-1], dtype=real.dtype)
            scores = decoy.sort(descending=True).values - tie_breaker
            return ops.from_class_logits(real.scatter(-1, ranking, scores).log_softmax(-1))

        return served


def _random_inputs(queries: Queries, generator: torch.Generator) -> Queries:
    """Return one graph with a copy for every copy in the queries. Each has random bits as its node features."""
    nodes = 1 if queries.has_single_nodes else PATH_NODES
    edges = PATH[:, :0] if queries.has_single_nodes else PATH
    x = torch.randint(2, (len(queries) * queries.copies, nodes, queries.features), generator=generator).float()
    edge_attr = torch.zeros(edges.shape[1], queries.edge_features) if queries.edge_features else None
    return Queries([Data(x=x[0], edge_index=edges, edge_attr=edge_attr)], [x])
