"""Leakboard's own defense, which leaves a model little room to memorise. docs/defenses.md says what it is good for."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from bench import Defense, Recipe
from defenses.linear_probe import LastLayerStep

REFITS = 4
"""How often the members' weights are revised."""


@dataclass(frozen=True)
class CloseCalls(Defense):
    """Train only the last layer, and mostly on the members that the others leave undecided (Leakboard's own).

    It is `linear_probe`, in which a member's weight falls off with its leave-one-out margin.
    """

    name = "close_calls"
    title = "Close calls"
    summary = "Fits only the last layer, mostly to the training examples that lie between two classes."
    source = "Leakboard"
    designed_on = ("ENZYMES",)
    version = 1
    ranges = "ridge=log(0.003, 30), width=log(0.3, 10), lift=linear(0, 2)"
    takes_yes_no = True

    #: The penalty on the last layer's weights. More of it leaks less, and costs utility.
    ridge: PositiveFloat = 0.3
    #: In standard deviations of the margins: how far from the boundary a member still counts.
    width: PositiveFloat = 1.0
    #: What is added to every bias. More of it keeps more ReLUs active, so the model is nearer to a linear one.
    lift: NonNegativeFloat = 0.5
    #: Directions of the features whose variance is below this share of the mean are damped, not whitened.
    floor: PositiveFloat = 1e-6

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace training by one weighted fit of the last layer."""
        solve = partial(fit_close_calls, ridge=self.ridge, width=self.width)
        return replace(recipe, step=partial(LastLayerStep, solve, self.lift, self.floor))


def fit_close_calls(embeddings: Tensor, labels: Tensor, ridge: float, width: float) -> Tensor:
    """Fit a ridge regression in which the members that are close calls weigh most.

    A member that the others get right has nothing to teach, and one that they get far wrong could only be memorised. An
    unusual member would move the fit most, so its weight is also divided by its leverage.

    Args:
        embeddings: The members' centred embeddings, [members, columns].
        labels: Their one-hot labels, [members, classes], or their 0 or 1 in one yes/no task, [members, 1].
        ridge: The penalty on the coefficients.
        width: How far from the boundary a member still counts, in standard deviations of the margins.

    Returns:
        The coefficients, with a column for each column of `labels`.
    """
    if labels.shape[1] == 1:
        no_and_yes = torch.cat([1 - labels, labels], dim=1)
        return fit_close_calls(embeddings, no_and_yes, ridge, width)[:, 1:]

    members = len(embeddings)
    if members == 0:  # No member has a value for this task.
        return embeddings.T @ labels
    targets = labels - labels.mean(dim=0)
    weights = torch.ones(members, dtype=embeddings.dtype)
    for _ in range(REFITS):
        _, left_out_scores, leverage = ridge_fit(embeddings, targets, weights, ridge)
        true_score = (left_out_scores * labels).sum(dim=1)
        best_other_score = left_out_scores.masked_fill(labels > 0, -torch.inf).amax(dim=1)
        margins = (true_score - best_other_score) / leverage.sqrt()
        distances = margins / margins.std(correction=0).clamp(min=1e-12) / width

        # The new weights are a bell curve of the distance, divided by the leverage and scaled to a mean of 1.
        new_weights = members * (-distances.square() - leverage.log()).softmax(dim=0)
        # Going only half of the way keeps the weights from swinging between refits.
        weights = (weights + new_weights) / 2

    coefficients, _, _ = ridge_fit(embeddings, targets, weights, ridge)
    return coefficients


def ridge_fit(inputs: Tensor, targets: Tensor, weights: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """Fit a weighted ridge regression, and work out what it would predict for each row without that row.

    Args:
        inputs: [rows, columns].
        targets: [rows, outputs].
        weights: How much each row counts, [rows].
        ridge: The penalty on the coefficients.

    Returns:
        The coefficients, [columns, outputs]; each row's prediction by a fit that leaves it out, [rows, outputs]; and
        each row's leverage for each unit of its weight, [rows].
    """
    weighted_inputs = inputs.T * weights
    penalty = ridge * torch.eye(inputs.shape[1], dtype=inputs.dtype)
    inverse = torch.linalg.inv(weighted_inputs @ inputs + penalty)
    coefficients = inverse @ weighted_inputs @ targets

    # Leaving a row out divides its residual by 1 minus its leverage, so no further fit is needed.
    leverage = ((inputs @ inverse) * inputs).sum(dim=1)
    residuals = targets - inputs @ coefficients
    left_out_predictions = targets - residuals / (1 - weights * leverage).unsqueeze(1)
    return coefficients, left_out_predictions, leverage.clamp(min=1e-12)
