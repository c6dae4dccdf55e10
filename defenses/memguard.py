"""MemGuard, which changes answers just enough to confuse an attack."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bench import Defense, Predictor, Queries, Recipe, Train, choice_ops

MAX_LOG_SCALE = 12.0
"""An answer's logits are multiplied or divided by at most e to this power."""
BISECTION_STEPS = 14
LOWEST_LOG_PROB = -1e4
"""It stands in for the logarithm of a probability of 0, so that the arithmetic stays finite."""


@dataclass(frozen=True)
class MemGuard(Defense):
    """Move each answer to where the defender's own attack cannot decide, and keep its label (Jia et al., 2019).

    That attack learns from the members and the public graphs. An answer is moved with the highest chance at which the
    expected L1 change of its probabilities is within `budget`. Each yes/no task has an attack and a budget of its own.
    """

    name = "memguard"
    title = "MemGuard"
    summary = "Changes how sure each answer looks until a built-in attacker is confused, and keeps its class."
    source = "Jia et al., 2019"
    version = 1
    needs_public = True
    ranges = "budget=linear(0.05, 1)"
    takes_yes_no = True

    #: The greatest expected L1 change of an answer's probabilities.
    budget: Annotated[float, Field(ge=0, le=2)] = 1.0

    def fit(self, recipe: Recipe, train: Train) -> Predictor:
        """Train the model and an attack on it, and return a predictor whose answers mislead that attack."""
        ops = choice_ops(recipe.kind)
        public = list(recipe.public)
        predict = train(recipe)
        on_members = ops.class_logits(predict(Queries(recipe.graphs))[:, 0])  # [members, tasks, classes]
        on_public = ops.class_logits(predict(Queries(public))[:, 0])
        has_value = ops.has_value(torch.cat([graph.y for graph in recipe.graphs]))

        guards = []
        for task in range(has_value.shape[1]):
            guards.append(self._guard(on_members[has_value[:, task], task], on_public[:, task]))

        def predict_guarded(queries: Queries) -> Tensor:
            by_task = ops.class_logits(predict(queries)).unbind(dim=2)
            guarded = [guard(log_probs) for guard, log_probs in zip(guards, by_task, strict=True)]
            return ops.from_class_logits(torch.stack(guarded, dim=2))

        return predict_guarded

    def _guard(self, on_members: Tensor, on_public: Tensor) -> Callable[[Tensor], Tensor]:
        """Learn an attack from one task's log-probabilities, [graphs, classes], and return what changes its answers."""
        if len(on_members) == 0:  # No member has a value for this task, so there is nothing to hide.
            return lambda log_probs: log_probs
        attack = train_attack(on_members.exp().sort().values.float(), on_public.exp().sort().values.float())
        secret_weights = 1 + torch.rand(on_members.shape[1], dtype=torch.float64)

        def guarded(log_probs: Tensor) -> Tensor:
            moved = move_to_boundary(attack, log_probs)  # [graphs, copies, classes]
            change = (moved.exp() - log_probs.exp()).abs().sum(dim=-1)

            # The draw, from 0 to 1, is a secret function of the answer, so that asking again reveals nothing new.
            rounded = log_probs.clamp(min=LOWEST_LOG_PROB).round(decimals=2)
            draw = (rounded @ secret_weights * 1e4) % 1
            is_moved = draw * change < self.budget
            return torch.where(is_moved.unsqueeze(-1), moved, log_probs)

        return guarded


def train_attack(member_probs: Tensor, non_member_probs: Tensor) -> nn.Module:
    """Train the defender's own attack, a small network that tells members from other graphs by the model's answers.

    Args:
        member_probs: The answers for the members, each sorted, [members, classes].
        non_member_probs: The same for graphs that are not members, [graphs, classes].

    Returns:
        A module from sorted probabilities [..., classes] to the log-odds of being a member, [...].
    """
    classes = member_probs.shape[1]
    attack = nn.Sequential(nn.Linear(classes, 32), nn.ReLU(), nn.Linear(32, 1), nn.Flatten(start_dim=-2))
    optimizer = torch.optim.Adam(attack.parameters(), lr=0.03)
    with torch.enable_grad():
        for _ in range(200):
            optimizer.zero_grad()
            # This is the logistic loss, with equal weight on the two sides however many graphs each has.
            member_loss = F.softplus(-attack(member_probs)).mean()
            non_member_loss = F.softplus(attack(non_member_probs)).mean()
            (member_loss + non_member_loss).backward()
            optimizer.step()
    return attack.requires_grad_(False)


def move_to_boundary(attack: nn.Module, log_probs: Tensor) -> Tensor:
    """Flatten or sharpen each answer until the attack is undecided about it.

    The logits are multiplied by a positive scale, which keeps the predicted class. The scale is found by bisection.

    Args:
        attack: What `train_attack` returned.
        log_probs: The model's answers, [graphs, copies, classes].

    Returns:
        Log-probabilities of the same shape. An answer is unchanged if no scale changes the attack's decision.
    """
    log_probs = log_probs.clamp(min=LOWEST_LOG_PROB)
    sorted_log_probs = log_probs.sort().values.float()

    def looks_like_member(log_scale: Tensor) -> Tensor:
        scaled = sorted_log_probs * log_scale.exp().unsqueeze(-1)
        return attack(scaled.softmax(dim=-1)) > 0

    # At the log-scale `near` the attack decides as it did at first, and at `far` it should decide the other way.
    near = torch.zeros(sorted_log_probs.shape[:-1])
    first_decision = looks_like_member(near)
    far = torch.where(first_decision, -MAX_LOG_SCALE, MAX_LOG_SCALE)
    can_cross = looks_like_member(far) != first_decision
    for _ in range(BISECTION_STEPS):
        middle = (near + far) / 2
        is_unchanged = looks_like_member(middle) == first_decision
        near = torch.where(is_unchanged, middle, near)
        far = torch.where(is_unchanged, far, middle)

    scale = torch.where(can_cross, far, 0.0).exp()
    return (log_probs * scale.unsqueeze(-1)).log_softmax(dim=-1)
