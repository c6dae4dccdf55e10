from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bench import Defense, Predictor, Queries, Recipe, Train

WIDEST = 12.0
"""The logits are scaled by at most e to this power, up or down."""
HALVINGS = 14


def fit_judge(members: Tensor, others: Tensor) -> nn.Module:
    """The defender's own attack: from sorted probabilities to the log-odds of a member."""
    judge = nn.Sequential(nn.Linear(members.shape[1], 32), nn.ReLU(), nn.Linear(32, 1), nn.Flatten(-2))
    optimizer = torch.optim.Adam(judge.parameters(), lr=0.03)
    with torch.enable_grad():
        for _ in range(200):
            optimizer.zero_grad()
            (F.softplus(-judge(members)).mean() + F.softplus(judge(others)).mean()).backward()
            optimizer.step()
    return judge.requires_grad_(False)


def to_the_boundary(judge: nn.Module, log_probs: Tensor) -> Tensor:
    """Flattened or sharpened until the judge is undecided, which keeps the label. Unchanged where it never is."""
    log_probs = log_probs.clamp(min=-1e4)
    ordered = log_probs.sort().values.float()

    def is_member(power: Tensor) -> Tensor:
        return judge((ordered * power.exp()[..., None]).softmax(-1)) > 0

    near = torch.zeros(ordered.shape[:-1])
    side = is_member(near)
    far = torch.where(side, -WIDEST, WIDEST)
    crosses = is_member(far) != side
    for _ in range(HALVINGS):
        middle = (near + far) / 2
        same = is_member(middle) == side
        near, far = middle.where(same, near), far.where(same, middle)
    return (log_probs * (far * crosses).exp()[..., None]).log_softmax(-1)


@dataclass(frozen=True)
class MemGuard(Defense):
    """Move each answer to where the defender's own attack cannot decide, and keep its label (Jia et al., 2019).

    That attack learns from the members and the public graphs. An answer is moved with the highest chance at which the
    expected L1 change of its probabilities is within `budget`.
    """

    name = "memguard"
    version = 1
    needs_public = True
    ranges = "budget=linear(0.05, 1)"

    #: The greatest expected L1 change of an answer's probabilities.
    budget: Annotated[float, Field(ge=0, le=2)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        sides, predict = (recipe.graphs, list(recipe.public)), train(recipe)
        judge = fit_judge(*(predict(Queries(graphs))[:, 0].exp().sort().values.float() for graphs in sides))
        secret = 1 + torch.rand(recipe.classes, dtype=torch.float64)

        def served(queries: Queries) -> Tensor:
            true = predict(queries)
            moved = to_the_boundary(judge, true)
            # The coin follows from the answer, so that asking again tells nothing.
            coin = (true.clamp(min=-1e4).round(decimals=2) @ secret * 1e4) % 1
            noisy = coin * (moved.exp() - true.exp()).abs().sum(-1) < self.budget
            return torch.where(noisy[..., None], moved, true)

        return served
