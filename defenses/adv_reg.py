"""Adversarial regularisation: training against a membership attacker that learns alongside the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.special import expit
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, Recipe, Step, call_model, label_ops
from defenses.early_stopping import hold_out

WARM_UP_PASSES = 5
"""The passes over the members that the attacker takes before the model first trains against it."""
FRESH_BATCHES = 4
"""Before each step of the model, the attacker is shown the next so many batches of members and of non-members."""


@dataclass(frozen=True)
class AdvReg(Defense):
    """Train against an attacker that learns alongside the model (Nasr, Shokri and Houmansadr, 2018).

    The attacker's non-members are a share of the members, held out. It joins after a first epoch without it.
    """

    name = "adv_reg"
    title = "Adversarial regularisation"
    summary = "Trains the model to fool a second network that tries to recognise its training data."
    source = "Nasr, Shokri and Houmansadr, 2018"
    version = 1
    ranges = "strength=log(0.1, 100), holdout=linear(0.05, 0.6)"
    any_label = True

    #: The weight of the attacker's belief in the loss.
    strength: NonNegativeFloat = 3.0
    #: The share of the members that serve as the attacker's non-members.
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    #: The attacker's steps for each of the model's.
    steps: PositiveInt = 25

    def configure(self, recipe: Recipe) -> Recipe:
        """Hold out the attacker's non-members as the validation graphs, and train with `AdversarialStep`."""
        return replace(hold_out(recipe, self.holdout), step=partial(AdversarialStep, self))


class Attacker:
    """A network of three layers, from a graph's outputs and its labels to the belief that it is a member.

    It learns in NumPy, because it takes many tiny steps and torch's cost more than their arithmetic.

    Args:
        classes: The number of classes or tasks.
        width: The number of units in each hidden layer.
        lr: The learning rate of its Adam.

    Attributes:
        flat: All its weights, as one array.
        weights: Views of `flat`: the matrix and then the bias of each layer.
        steps: The number of steps that it has taken.
    """

    def __init__(self, classes: int, width: int = 32, lr: float = 1e-4) -> None:
        shapes = []
        for inputs, outputs in pairwise((2 * classes, width, width, 1)):
            shapes += [(inputs, outputs), (1, outputs)]
        self.flat = np.zeros(sum(rows * columns for rows, columns in shapes), np.float32)
        self.weights = _views(self.flat, shapes)
        for matrix in self.weights[::2]:
            matrix[:] = np.random.normal(0, len(matrix) ** -0.5, matrix.shape)
        self.lr = lr
        self.steps = 0
        self._flat_gradient = np.zeros_like(self.flat)
        self._gradients = _views(self._flat_gradient, shapes)
        self._mean = np.zeros_like(self.flat)
        self._mean_square = np.zeros_like(self.flat)

    def belief(self, rows: Tensor) -> Tensor:
        """Return the belief in each graph's membership, [graphs, 1], which autograd can differentiate by `rows`."""
        weights = [torch.tensor(part, device=rows.device) for part in self.weights]
        first_hidden = (rows @ weights[0] + weights[1]).relu()
        second_hidden = (first_hidden @ weights[2] + weights[3]).relu()
        return (second_hidden @ weights[4] + weights[5]).sigmoid()

    def learn(self, rows: np.ndarray, member: np.ndarray) -> None:
        """Take one step of Adam on the mean squared error of the belief.

        Args:
            rows: Each graph's outputs and labels, [graphs, 2 * classes].
            member: 1 for a member and 0 for a non-member, [graphs, 1].
        """
        weights = self.weights
        first_hidden = np.maximum(rows @ weights[0] + weights[1], 0)
        second_hidden = np.maximum(first_hidden @ weights[2] + weights[3], 0)
        belief = expit(second_hidden @ weights[4] + weights[5])

        output_gradient = (belief - member) * belief * (1 - belief) * (2 / len(rows))
        for layer, layer_input in ((2, second_hidden), (1, first_hidden), (0, rows)):
            self._gradients[2 * layer][:] = layer_input.T @ output_gradient
            self._gradients[2 * layer + 1][:] = output_gradient.sum(0)
            if layer > 0:
                output_gradient = output_gradient @ weights[2 * layer].T * (layer_input > 0)

        self.steps += 1
        # The 1e-30 keeps the averages from becoming subnormal numbers, on which processors are slow.
        self._mean += 0.1 * (self._flat_gradient - self._mean) + 1e-30
        self._mean_square += 0.001 * (self._flat_gradient**2 - self._mean_square) + 1e-30
        spread = np.sqrt(self._mean_square / (1 - 0.999**self.steps)) + 1e-8
        self.flat -= self.lr / (1 - 0.9**self.steps) * self._mean / spread


def _views(flat: np.ndarray, shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    """Cut an array into matrices of these shapes, which share its memory."""
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]


class AdversarialStep(Step):
    """A step that first trains the attacker, and then adds its belief in the batch's membership to the loss."""

    def __init__(self, settings: AdvReg, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.settings = settings
        self.attacker = Attacker(recipe.classes)
        self.member_batches = self.in_batches(recipe.graphs)
        self.non_member_batches = self.in_batches(recipe.validation)
        self._next_members = cycle(self.member_batches)
        self._next_non_members = cycle(self.non_member_batches)

    def backward(self, batch: Batch | None, epoch: int) -> None:
        """Leave the gradient of the loss and, from the second epoch on, of the attacker's belief."""
        assert batch is not None
        has_attacker = epoch > 0
        if has_attacker:
            warm_up = WARM_UP_PASSES * len(self.member_batches) if self.attacker.steps == 0 else 0
            self.teach_attacker(self.settings.steps + warm_up)
        logits = call_model(self.model, batch)
        loss = self.recipe.reduce(self.recipe.loss(logits, batch), epoch)
        if has_attacker:
            loss = loss + self.settings.strength * self.attacker.belief(self.attacker_input(logits, batch)).mean()
        loss.backward()

    def attacker_input(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return each graph's outputs followed by its one-hot class or its values, [graphs, 2 * classes].

        Both are 0 for a task for which the graph has no value.
        """
        ops = label_ops(self.recipe.kind)
        return torch.cat([logits * ops.has_value(batch.y), ops.targets(batch.y, self.recipe.classes)], 1)

    @torch.no_grad()
    def teach_attacker(self, steps: int) -> None:
        """Let the attacker take so many steps, each on equally many members and non-members."""
        size = min(self.recipe.batch_size, len(self.recipe.validation))
        self.model.eval()
        members = self._draw_rows(self._next_members, len(self.member_batches), steps, size)
        non_members = self._draw_rows(self._next_non_members, len(self.non_member_batches), steps, size)
        self.model.train()
        is_member = np.array([[1]] * size + [[0]] * size, np.float32)
        for rows in np.concatenate([members, non_members], 1):
            self.attacker.learn(rows, is_member)

    def _draw_rows(self, batches: Iterator[Batch], available: int, steps: int, size: int) -> np.ndarray:
        """Return the attacker's input for random graphs of the next few batches, [steps, size, 2 * classes]."""
        fresh_batches = islice(batches, min(available, FRESH_BATCHES))
        inputs = [self.attacker_input(call_model(self.model, batch), batch) for batch in fresh_batches]
        rows = torch.cat(inputs).cpu().numpy()
        return rows[np.resize(np.random.permutation(len(rows)), (steps, size))]
