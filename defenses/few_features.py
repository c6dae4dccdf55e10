"""A model of so few and such coarse weights that it has little room for anything about one member."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.data import Batch

from bench import Defense, InputError, Recipe, Step, label_ops

STEP_SHARE = 0.8
"""Each step goes this share of the way to the best weight for its feature, before it is rounded."""
RIDGE = 0.001
"""It is added to each feature's variance, so that a feature which only a few members have is seldom chosen."""
BIAS_UNIT = 0.125
"""A rule's bias is rounded to a multiple of this."""

_LEAST_CHANGE = 2.0**-10
_MEMBERS_A_BATCH = 4096
"""The batches only deliver the members, and a few large ones do that fastest."""


@dataclass(frozen=True)
class FewFeatures(Defense):
    """Replace training by a short rule for each output: a weighted sum of a few features, with rounded weights.

    A rule is built in steps. Each picks the feature that best explains what is still wrong, and changes its weight by a
    power of two. So a step takes only a dozen bits or so from the members, and the weights hold nothing else of them
    but the rounded bias. There is no epsilon. It was designed on BACE, and tried on HIV along the way.
    """

    name = "few_features"
    title = "Few features"
    summary = "Predicts from a few features with rounded weights, which leaves little room to remember a member."
    source = "Leakboard"
    designed_on = ("BACE", "HIV")
    version = 1
    needs_vectors = True
    any_label = True
    ranges = "rate=log(0.01, 1)"

    #: A rule's steps for each member of its rarer side, or for each two members if the labels are numbers.
    rate: Annotated[float, Field(gt=0, le=10)] = 0.05

    def configure(self, recipe: Recipe) -> Recipe:
        """Replace training by the search for the rules."""
        return replace(recipe, step=partial(RuleStep, self.rate), batch_size=_MEMBERS_A_BATCH)


class RuleStep(Step):
    """Training that finds the rules in one pass over the members, and writes them into the weights of an `mlp`.

    Args:
        rate: As for `FewFeatures`.
        recipe: The run's recipe.
        model: The model, which is changed in place.

    Raises:
        InputError: If the model is no `mlp`, or has fewer than two hidden units for each output.
    """

    def __init__(self, rate: float, recipe: Recipe, model: nn.Module) -> None:
        super().__init__(recipe, model)
        self.rate = rate
        self.layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
        if type(model).__name__ != "MLP" or any(graph.num_edges for graph in recipe.graphs[:1]):
            raise InputError("few_features works only with the model mlp.")
        if any(layer.out_features < 2 * recipe.classes for layer in self.layers[:-1]):
            raise InputError(f"few_features needs two hidden units for each output: mlp(width={2 * recipe.classes}).")

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch]) -> None:
        """Find a rule for each output from the members that have a value for it, and set the weights.

        Args:
            batches: Every member, once.
        """
        feature_parts, label_parts = zip(*((batch.x, batch.y) for batch in batches), strict=True)
        features = torch.cat(feature_parts)
        y = torch.cat(label_parts)
        outputs = self.recipe.classes
        ops = label_ops(self.recipe.kind)
        targets = ops.targets(y, outputs)
        has_value = ops.has_value(y).expand(-1, outputs)

        weights = features.new_zeros(outputs, features.shape[1])
        biases = features.new_zeros(outputs)
        # Of two classes, the first keeps a logit of 0, so that the rule of the second is the log-odds between them.
        first_output = 1 if self.recipe.kind == "classes" and outputs == 2 else 0
        for output in range(first_output, outputs):
            rows = has_value[:, output]
            if rows.any():
                measured = features if rows.all() else features[rows]
                is_number = self.recipe.kind == "numbers"
                weights[output], biases[output] = find_rule(measured, targets[rows, output], self.rate, is_number)
        write_rules(self.layers, weights, biases)


def find_rule(features: Tensor, labels: Tensor, rate: float, is_number: bool) -> tuple[Tensor, float]:
    """Fit a sparse linear or logistic regression, one feature at a time.

    Args:
        features: The members' features, [members, features].
        labels: Their numbers, or 1 for yes and 0 for no, [members].
        rate: As for `FewFeatures`.
        is_number: Whether the labels are numbers.

    Returns:
        The weights, [features], most of which are 0, and the bias.
    """
    members = len(labels)
    if is_number:
        steps = math.ceil(rate * members / 2)
        bias = labels.mean().item()
    else:
        yeses = labels.sum().item()
        steps = math.ceil(rate * min(yeses, members - yeses))
        bias = math.log((yeses + 0.5) / (members - yeses + 0.5))

    weights = features.new_zeros(features.shape[1])
    outputs = torch.full_like(labels, bias)
    means = features.mean(dim=0)
    mean_squares = torch.linalg.vector_norm(features, dim=0).square() / members
    variances = (mean_squares - means.square()).clamp(min=0)
    for _ in range(steps):
        errors, curvatures = _errors_and_curvatures(outputs, labels, is_number)
        slopes = (errors - errors.mean()) @ features
        chosen = (slopes.square() / (variances + RIDGE)).argmax()

        # One step of Newton's method on the chosen feature's weight, with the bias free to follow.
        column = features[:, chosen]
        centre = (curvatures @ column).item()
        centred = column - centre
        best_change = ((errors @ centred) / (curvatures @ centred.square() + RIDGE)).item()
        if abs(best_change) < _LEAST_CHANGE:
            break
        change = math.copysign(2 ** round(math.log2(STEP_SHARE * abs(best_change))), best_change)
        weights[chosen] += change
        outputs += change * centred

        shift = _errors_and_curvatures(outputs, labels, is_number)[0].sum().clamp(-1, 1).item()
        outputs += shift
        bias += shift - change * centre
    return weights, round(bias / BIAS_UNIT) * BIAS_UNIT


def _errors_and_curvatures(outputs: Tensor, labels: Tensor, is_number: bool) -> tuple[Tensor, Tensor]:
    """Return each member's label less its prediction, and the curvature of its loss. Both are over the sum of those."""
    predictions = outputs if is_number else outputs.sigmoid()
    curvatures = torch.ones_like(outputs) if is_number else (predictions * (1 - predictions)).clamp(min=1e-6)
    return (labels - predictions) / curvatures.sum(), curvatures / curvatures.sum()


def write_rules(layers: list[nn.Linear], weights: Tensor, biases: Tensor) -> None:
    """Make linear layers with a ReLU between each two compute `weights @ x + biases`, and set all else to 0.

    A ReLU passes only positive values. So one hidden unit carries a rule's value, and another carries its negative.

    Args:
        layers: The layers, from the first to the last. They are changed in place.
        weights: The rules' weights, [outputs, features].
        biases: Their biases, [outputs].
    """
    for layer in layers:
        layer.weight.zero_()
        layer.bias.zero_()
    first, *later = layers
    if not later:
        first.weight.copy_(weights)
        first.bias.copy_(biases)
        return

    units = 2 * len(weights)
    first.weight[:units] = torch.cat([weights, -weights])
    first.bias[:units] = torch.cat([biases, -biases])
    for layer in later[:-1]:
        layer.weight[:units, :units] = torch.eye(units)
    identity = torch.eye(len(weights))
    later[-1].weight[:, :units] = torch.cat([identity, -identity], dim=1)
