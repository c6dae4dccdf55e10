"""Tell whether a classifier's predictions are probabilities, percentages or logits, and read them accordingly."""

from typing import Literal

import numpy as np
from scipy.special import log_expit, log_softmax, logit, logsumexp

Form = Literal["probabilities", "percentages", "log_probabilities", "logits"]

_SLACK = 1e-6
"""How far rounding may take a probability beyond 0 or 1."""
_LEAST_TOP_PERCENTAGE = 20
"""Positive numbers that all stay under this could as well be odds, votes or logits."""
_CLEARLY_NEGATIVE = -0.5
"""A regression on labels of 0 and 1 dips a little below 0, and is no logit."""


class UnreadableError(ValueError):
    """Predictions have no form, or could have several. `row` is the position of a row that shows it."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def form_of_column(values: np.ndarray) -> Form:
    """Return the form of predictions that each stand alone, such as the probability of yes.

    Args:
        values: The predictions [rows] or [rows, tasks], with NaN where there is none.

    Raises:
        UnreadableError: If they have no single reading. A few values outside 0 to 1 are more likely slips, or marks
            such as -1 for no answer, than a sign of another form.
    """
    known = values[~np.isnan(values)]
    outside = (values < -_SLACK) | (values > 1 + _SLACK)
    if not outside.any():
        return "probabilities"
    if outside.sum() >= 0.05 * len(known) and len(np.unique(values[outside])) > 2:
        if known.min() >= 0 and _LEAST_TOP_PERCENTAGE < known.max() <= 100 * (1 + _SLACK):
            return "percentages"
        if known.min() < _CLEARLY_NEGATIVE and len(np.unique(known[known < 0])) > 2:
            return "log_probabilities" if -0.05 < known.max() <= 0 else "logits"
    raise UnreadableError(
        int(np.argwhere(outside)[0, 0]),
        f"{values[outside][0]:g} is not a probability from 0 to 1, and the predictions are not clearly percentages or "
        "logits",
    )


def forms_of_tasks(values: np.ndarray) -> list[Form]:
    """Return the form of each yes/no task's predictions [rows, tasks]. An unclear one has the form of all together."""
    forms = []
    for column in values.T:
        try:
            forms.append(form_of_column(column))
        except UnreadableError:
            forms.append(form_of_column(values))
    return forms


def form_of_classes(values: np.ndarray) -> Form:
    """Return the form of predictions [rows, classes], or [rows, 1] for the second of two classes.

    Raises:
        UnreadableError: If they are not logits, and do not add up to 1 or to 100 in every row.
    """
    if values.shape[1] == 1:
        return form_of_column(values)
    answered = ~np.isnan(values).any(axis=1)
    if not answered.any():
        return "probabilities"
    if len(np.unique(values[values < -_SLACK])) > 2:
        return "logits"
    sums = values.sum(axis=1)
    total = 100 if np.median(sums[answered]) > 50 else 1
    tolerance = 0.02 + 0.005 * values.shape[1]
    wrong = answered & ((np.abs(sums / total - 1) > tolerance) | (values < -_SLACK).any(axis=1))
    if wrong.any():
        row = int(wrong.argmax())
        raise UnreadableError(row, f"the probabilities sum to {sums[row]:.3f}, not to {total}, or one is negative")
    return "percentages" if total == 100 else "probabilities"


def log_odds_of(values: np.ndarray, form: Form) -> np.ndarray:
    """Return the log-odds of predictions that each stand alone. A sure answer is infinite, and NaN stays NaN."""
    if form == "logits":
        return values
    if form == "log_probabilities":
        with np.errstate(divide="ignore"):
            return values - np.log(-np.expm1(np.minimum(values, 0)))
    total = 100 if form == "percentages" else 1
    return logit(np.clip(values / total, 0, 1))


def log_probabilities_of(values: np.ndarray, form: Form) -> np.ndarray:
    """Return log-probabilities [rows, classes] from what `form_of_classes` takes. A row with a NaN is all NaN."""
    if values.shape[1] == 1:
        return log_expit(log_odds_of(values, form) * [-1, 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        if form == "logits":
            return log_softmax(values, axis=1)
        logs = np.log(np.maximum(values, 0))
        return logs - logsumexp(logs, axis=1, keepdims=True)
