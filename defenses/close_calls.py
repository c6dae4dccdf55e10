from dataclasses import dataclass, replace
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from bench import Defense, Recipe
from defenses.linear_probe import LastLayerStep

REFITS = 4


@dataclass(frozen=True)
class CloseCalls(Defense):
    """Train only the last layer, and mostly on the members that the others leave undecided (Leakboard's own).

    It is `linear_probe`, in which a member's weight falls off with its leave-one-out margin.
    """

    name = "close_calls"
    version = 1
    ranges = "ridge=log(0.003, 30), width=log(0.3, 10), lift=linear(0, 2)"

    #: The penalty on the last layer's weights. More of it leaks less, and costs utility.
    ridge: PositiveFloat = 0.3
    #: In standard deviations of the margins: how far from the boundary a member still counts.
    width: PositiveFloat = 1.0
    #: What is added to every bias. More of it keeps more ReLUs active, so the model is nearer to a linear one.
    lift: NonNegativeFloat = 0.5
    #: Directions of the features whose variance is below this share of the mean are damped, not whitened.
    floor: PositiveFloat = 1e-6

    def configure(self, recipe: Recipe) -> Recipe:
        solve = partial(fit_close_calls, ridge=self.ridge, width=self.width)
        return replace(recipe, step=partial(LastLayerStep, solve, self.lift, self.floor))


def ridge_fit(z: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """The coefficients, each row's prediction by a fit without it, and its leverage for each unit of its weight."""
    inverse = torch.linalg.inv(z.T * weights @ z + ridge * torch.eye(z.shape[1], dtype=z.dtype))
    coefficients, reach = inverse @ (z.T * weights) @ targets, (z @ inverse * z).sum(1)
    left_out = targets - (targets - z @ coefficients) / (1 - weights * reach)[:, None]
    return coefficients, left_out, reach.clamp(min=1e-12)


def fit_close_calls(z: Tensor, labels: Tensor, ridge: float, width: float) -> Tensor:
    """Coefficients [columns, classes], from centred rows and one-hot labels.

    A member that the others get right has nothing to teach, and one that they get far wrong could only be memorised. An
    unusual member would move the fit most, so its weight is also divided by its leverage.
    """
    targets, weights = labels - labels.mean(0), torch.ones(len(z), dtype=z.dtype)
    for _ in range(REFITS):
        _, left_out, reach = ridge_fit(z, targets, weights, ridge)
        margins = ((left_out * labels).sum(1) - left_out.masked_fill(labels > 0, -torch.inf).amax(1)) / reach.sqrt()
        distance = margins / margins.std(correction=0).clamp(min=1e-12) / width
        weights = (weights + len(z) * (-distance.square() - reach.log()).softmax(0)) / 2
    return ridge_fit(z, targets, weights, ridge)[0]
