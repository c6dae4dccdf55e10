"""Bring predicted numbers to the scale on which their errors can be compared with each other.

A model's predictions may be standardised, or be potencies in nM where the labels are logarithms, or both may span
orders of magnitude. The raw errors then say more about a molecule's value than about its membership. Every choice
here is made from the labels and predictions of all rows together, and never from who is a member.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.stats import spearmanr

_CLEAR_CORRELATION = 4
"""In standard errors. With less, a fitted line would only disguise predictions that belong to other rows."""
_PRICE_OF_A_STEP = 0.1
"""A logarithm or a line is used only if it makes the typical error smaller by about this share."""
_LEAST_POSITIVE_LABELS = 0.99
_LEAST_POSITIVE_PREDICTIONS = 0.9
_LINE_ITERATIONS = 40
_CLOSEST_SHARE = 0.2
"""The line is drawn to this share of the rows, those that lie closest to it."""


@dataclass(frozen=True)
class Units:
    """How one task's labels and predictions are brought to a common scale. The default changes nothing."""

    log_labels: bool = False
    log_predictions: bool = False
    needs_line: bool = False
    """Whether a straight line has to be fitted from the predictions to the labels."""

    def scale_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels [graphs] on the common scale. A gap stays NaN."""
        return _logarithm(labels, _floor(labels)) if self.log_labels else labels


@dataclass(frozen=True)
class Conversion:
    """The map from one model's predictions for one task to the common scale."""

    floor: float | None = None
    """If logarithms are taken, the value that stands in for smaller predictions, such as zero."""
    slope: float = 1.0
    intercept: float = 0.0

    def apply(self, predictions: np.ndarray) -> np.ndarray:
        """Return the predictions on the common scale. NaN stays NaN."""
        values = predictions if self.floor is None else _logarithm(predictions, self.floor)
        return self.slope * values + self.intercept

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Return values of the common scale in the units of the model's predictions."""
        values = (values - self.intercept) / self.slope
        return values if self.floor is None else 10**values


def choose_units(labels: np.ndarray, predictions: np.ndarray, *, same_units: bool = False) -> Units:
    """Return the units under which the predictions explain the labels best.

    Args:
        labels: One task's true values [graphs], with NaN in a gap.
        predictions: The model's predictions [graphs], with NaN where it gave none.
        same_units: Whether the two are known to share their units. Then the only choice is to take logarithms of both.
    """
    known = np.isfinite(labels) & np.isfinite(predictions)
    labels = labels[known]
    predictions = predictions[known]
    if not _clearly_related(labels, predictions):
        return Units()

    candidates = [Units(*choices) for choices in product((False, True), repeat=3)]
    if same_units:
        candidates = [Units(), Units(log_labels=True, log_predictions=True)]
    if np.mean(labels > 0) < _LEAST_POSITIVE_LABELS:
        candidates = [units for units in candidates if not units.log_labels]
    if np.mean(predictions > 0) < _LEAST_POSITIVE_PREDICTIONS:
        candidates = [units for units in candidates if not units.log_predictions]
    return min(candidates, key=lambda units: _cost(units, labels, predictions))


def fit_conversion(units: Units, scaled_labels: np.ndarray, predictions: np.ndarray) -> Conversion:
    """Return one model's conversion. Each model gets a line of its own, as each may be standardised differently.

    Args:
        units: What `choose_units` chose for the task.
        scaled_labels: The labels [graphs] on the common scale, with NaN in a gap.
        predictions: The model's predictions [graphs], with NaN where it gave none.
    """
    known = np.isfinite(scaled_labels) & np.isfinite(predictions)
    floor = _floor(predictions[known]) if units.log_predictions else None
    values = Conversion(floor).apply(predictions[known])
    if not units.needs_line or len(np.unique(values)) < 2:
        return Conversion(floor)
    return Conversion(floor, *_robust_line(values, scaled_labels[known]))


def rank_correlation(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Return Spearman's correlation over the rows that have both values, or 0 if either never varies there."""
    known = np.isfinite(labels) & np.isfinite(predictions)
    if len(np.unique(labels[known])) < 2 or len(np.unique(predictions[known])) < 2:
        return 0.0
    return float(spearmanr(labels[known], predictions[known]).statistic)


def _clearly_related(labels: np.ndarray, predictions: np.ndarray) -> bool:
    return abs(rank_correlation(labels, predictions)) * np.sqrt(len(labels)) > _CLEAR_CORRELATION


def _floor(values: np.ndarray) -> float:
    return float(values[values > 0].min(initial=np.finfo(float).max)) / 2


def _logarithm(values: np.ndarray, floor: float) -> np.ndarray:
    return np.log10(np.maximum(values, floor))


def _cost(units: Units, labels: np.ndarray, predictions: np.ndarray) -> float:
    """Return minus the mean log-likelihood of the labels, up to a constant, plus a price for each step taken.

    The errors are taken to have a density like exp(-sqrt|error|). Its sharp peak and long tails suit a mix of closely
    fitted members and loosely fitted others. As in a Box-Cox fit, the slope of the logarithm makes scales comparable.
    """
    scaled_labels = units.scale_labels(labels)
    errors = scaled_labels - fit_conversion(units, scaled_labels, predictions).apply(predictions)
    cost = 2 * np.log(np.sqrt(np.abs(errors) + 1e-6 * scaled_labels.std()).mean())
    if units.log_labels:
        cost += np.log(10) * scaled_labels.mean() + np.log(np.log(10))
    if units.log_labels or units.log_predictions:
        cost += _PRICE_OF_A_STEP
    if units.needs_line:
        cost += _PRICE_OF_A_STEP + 5 / len(labels)  # On few rows, a line gains something by luck.
    return float(cost)


def _robust_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the slope and intercept of the line through the densest band of the points.

    Least squares would be pulled off the members' narrow band by the non-members' large errors. So each row is
    weighted down by its distance from the last line, and the line is fitted again.
    """
    x_centre = np.median(x)
    x_spread = x.std()
    design = np.column_stack([(x - x_centre) / x_spread, np.ones(len(x))])
    weights = np.ones(len(x))
    for _ in range(_LINE_ITERATIONS):
        slope, intercept = np.linalg.lstsq(design * weights[:, None], y * weights)[0]
        distances = np.abs(y - design @ [slope, intercept])
        band = np.quantile(distances, _CLOSEST_SHARE) + 1e-9 * y.std()
        weights = band / np.hypot(distances, band)
    return float(slope / x_spread), float(intercept - slope * x_centre / x_spread)
