"""Bring labels that are numbers to a scale that a model can learn, without publishing their mean and spread.

A board standardises each label by its exact mean and standard deviation. Those would give a table away: a mean has the
number of rows as its denominator, and whoever knows all values but one can work out the last.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from bench.data.dataset import Dataset
from bench.data.label_types import NUMBERS
from bench.deploying.weights import LAST_BIAS, LAST_WEIGHT
from bench.errors import InputError

_STANDARD_DEVIATIONS_IN_A_RANGE = 6
_EXTREMES_IGNORED = 4
"""At each end of a label's values, so that a few outliers do not show in its scale."""

# Beyond these, the last layer's float32 weights cannot hold a scaling precisely.
_LARGEST_SCALE = 1e24
_MOST_SCALES_FROM_ZERO = 1e4


class Scaling(NamedTuple):
    """A model learns each task's values minus its `centre`, divided by its `scale`. Both are [tasks]."""

    centre: np.ndarray
    scale: np.ndarray


def scaling_from_ranges(ranges: Sequence[str], dataset: Dataset) -> Scaling:
    """Return the scaling that follows from the user's usual range of each label, and from nothing in the table.

    Args:
        ranges: For each label, in order, its range as LOW:HIGH. Values outside it are kept as they are.
        dataset: The table whose labels these are.

    Raises:
        InputError: If the labels are not numbers, or there is not one valid range for each.
    """
    if dataset.label_type is not NUMBERS or len(ranges) != dataset.classes:
        raise InputError("Give --range once for each label that is a number, in the order of the labels.")
    low, high = np.array([_parse_range(text) for text in ranges]).T
    return Scaling(centre=(low + high) / 2, scale=(high - low) / _STANDARD_DEVIATIONS_IN_A_RANGE)


def _parse_range(text: str) -> tuple[float, float]:
    refusal = InputError(f"A --range is LOW:HIGH, two rising numbers, not {text}.")
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise refusal from None
    if not 0 < high - low < math.inf:
        raise refusal
    return low, high


def coarse_scaling(values: np.ndarray) -> Scaling:
    """Return a scaling that says only roughly where each label's values lie, as the model's predictions do anyway.

    The scale is the power of two nearest to the standard deviation, and the centre is the multiple of that scale
    nearest to the mean.

    Args:
        values: The labels in the table's units, [molecules, tasks], with NaN in a gap.

    Raises:
        InputError: If the values are too large, too small or too close together for `fold_into_last_layer`.
    """
    centres = []
    scales = []
    for column in values.T:
        measured = np.sort(column[~np.isnan(column)])
        if not len(measured):  # These rows teach the model nothing of this task, so any scaling will do.
            measured = np.zeros(1)
        ignored = min(_EXTREMES_IGNORED, len(measured) // 4)
        typical = measured.clip(measured[ignored], measured[-1 - ignored])
        spread = typical.std() if np.ptp(typical) > 0 else max(abs(typical[0]), 1.0)
        if not 1 / _LARGEST_SCALE < spread < _LARGEST_SCALE or abs(typical.mean()) > _MOST_SCALES_FROM_ZERO * spread:
            raise InputError(
                "A label's values are too large, too small or too close together for the model's weights to hold. "
                "Give each label's usual range, as in --range=-10:2."
            )
        scale = 2.0 ** round(math.log2(spread))
        scales.append(scale)
        centres.append(scale * round(typical.mean() / scale))
    return Scaling(np.array(centres), np.array(scales))


@torch.no_grad()
def fold_into_last_layer(module: nn.Module, scaling: Scaling) -> None:
    """Change a built-in model in place, so that its outputs are in the table's units and its card needs no scaling."""
    centre = torch.from_numpy(scaling.centre)
    scale = torch.from_numpy(scaling.scale)
    weight = module.get_parameter(LAST_WEIGHT)
    bias = module.get_parameter(LAST_BIAS)
    weight.copy_(weight * scale[:, None])
    bias.copy_(bias * scale + centre)
