from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.special import expit
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, call_model

WARM_UP_PASSES = 5
FRESH_BATCHES = 4
"""Before each step of the model, its attacker is shown the logits of so many batches of each side, the next in turn."""


@dataclass(frozen=True)
class AdvReg(Defense):
    """Train against an attacker that learns alongside the model (Nasr, Shokri and Houmansadr, 2018).

    The attacker's non-members are a share of the members, held out. It joins after a first epoch without it.
    """

    name = "adv_reg"
    version = 1
    ranges = "strength=log(0.1, 100), holdout=linear(0.05, 0.6)"

    #: The weight of the attacker's belief in the loss.
    strength: NonNegativeFloat = 3.0
    #: The share of the members that serve as the attacker's non-members.
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    #: The attacker's steps for each of the model's.
    steps: PositiveInt = 25

    def configure(self, recipe: Recipe) -> Recipe:
        graphs = [recipe.graphs[i] for i in torch.randperm(len(recipe.graphs))]
        held = min(max(round(self.holdout * len(graphs)), 1), len(graphs) - 1)
        return replace(recipe, graphs=graphs[held:], validation=graphs[:held], step=partial(AdversarialStep, self))


class Attacker:
    """A network from logits and a label to the belief in a member. It learns in NumPy, as torch's steps cost more."""

    def __init__(self, classes: int, width: int = 32, lr: float = 1e-4) -> None:
        shapes = [shape for a, b in pairwise((2 * classes, width, width, 1)) for shape in ((a, b), (1, b))]
        ends = np.cumsum([a * b for a, b in shapes])
        self.flat, self.gradient, self.mean, self.square = np.zeros((4, ends[-1]), np.float32)
        self.weights, self.slopes = (
            [part.reshape(shape) for part, shape in zip(np.split(whole, ends[:-1]), shapes, strict=True)]
            for whole in (self.flat, self.gradient)
        )
        for matrix in self.weights[::2]:
            matrix[:] = np.random.normal(0, len(matrix) ** -0.5, matrix.shape)
        self.lr, self.steps = lr, 0

    def belief(self, rows: Tensor) -> Tensor:
        w = [torch.tensor(part, device=rows.device) for part in self.weights]
        return (((rows @ w[0] + w[1]).relu() @ w[2] + w[3]).relu() @ w[4] + w[5]).sigmoid()

    def learn(self, rows: np.ndarray, member: np.ndarray) -> None:
        """One step of Adam on the mean squared error of the belief. `member` is [rows, 1]."""
        w, inputs = self.weights, [rows]
        for i in (0, 2):
            inputs.append(np.maximum(inputs[-1] @ w[i] + w[i + 1], 0))
        belief = expit(inputs[2] @ w[4] + w[5])
        slope = (belief - member) * belief * (1 - belief) * (2 / len(rows))
        for i in (4, 2, 0):
            self.slopes[i][:], self.slopes[i + 1][:] = inputs[i // 2].T @ slope, slope.sum(0)
            slope = slope @ w[i].T * (inputs[i // 2] > 0) if i else slope
        self.steps += 1
        self.mean += 0.1 * (self.gradient - self.mean) + 1e-30  # which keeps slow, subnormal numbers away
        self.square += 0.001 * (self.gradient**2 - self.square) + 1e-30
        spread = np.sqrt(self.square / (1 - 0.999**self.steps)) + 1e-8
        self.flat -= self.lr / (1 - 0.9**self.steps) * self.mean / spread


def shown(model: nn.Module, batch: Batch) -> Tensor:
    logits = call_model(model, batch)
    return torch.cat([logits, F.one_hot(batch.y, logits.shape[1])], 1)


class AdversarialStep(Step):
    def __init__(self, settings: AdvReg, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.settings, self.attacker = settings, Attacker(recipe.classes)
        self.sides = [self.in_batches(graphs) for graphs in (recipe.graphs, recipe.validation)]
        self.turns = [cycle(side) for side in self.sides]

    @torch.no_grad()
    def teach_attacker(self, steps: int) -> None:
        self.model.eval()
        size, drawn = min(self.recipe.batch_size, len(self.recipe.validation)), []
        for side, turns in zip(self.sides, self.turns, strict=True):
            rows = torch.cat([shown(self.model, batch) for batch in islice(turns, min(len(side), FRESH_BATCHES))])
            drawn.append(rows.cpu().numpy()[np.resize(np.random.permutation(len(rows)), (steps, size))])
        self.model.train()
        member = np.array([[1]] * size + [[0]] * size, np.float32)
        for both in np.concatenate(drawn, 1):
            self.attacker.learn(both, member)

    def backward(self, batch: Batch | None, epoch: int) -> None:
        assert batch is not None
        if epoch:
            self.teach_attacker(self.settings.steps + WARM_UP_PASSES * len(self.sides[0]) * (not self.attacker.steps))
        rows = shown(self.model, batch)
        loss = self.recipe.reduce(self.recipe.loss(rows[:, : self.recipe.classes], batch), epoch)
        (loss + self.settings.strength * self.attacker.belief(rows).mean() if epoch else loss).backward()
