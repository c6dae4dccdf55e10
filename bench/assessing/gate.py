"""The gate for a release: whether an assessment's intervals all end below the user's limits."""

from __future__ import annotations

from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, NamedTuple

from bench.errors import InputError

if TYPE_CHECKING:
    from bench.assessing.assessment import Assessment

_TPR = "tpr_at_1pct_fpr"


@dataclass(frozen=True)
class Gate:
    """A gate's decision. It is true if the model passed, and prints as the sentences that say why."""

    passed: bool
    reasons: str

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.reasons


class Figure(NamedTuple):
    """One of the figures that a limit applies to.

    Attributes:
        value: The figure, or NaN if there are too few graphs for it.
        low: The lower end of its interval.
        high: The upper end, or 1 if there are too few graphs for one.
        group: The class or task that it is for, or None for all graphs.
        with_weights: Whether it is for an attacker who has the weights.
        members: The number of members that it rests on.
        non_members: The number of non-members.
    """

    value: float
    low: float
    high: float
    group: str | None
    with_weights: bool
    members: int
    non_members: int


def gate_of(result: Assessment, max_leakage: float | None, max_tpr: float | None) -> Gate:
    """Return the decision that `Assessment.gate` describes."""
    if max_leakage is None and max_tpr is None:
        raise InputError("A gate needs max_leakage, max_tpr or both.")
    for name, limit in (("max_leakage", max_leakage), ("max_tpr", max_tpr)):
        if limit is not None and not 0 <= limit <= 1:
            raise InputError(f"{name} is a share from 0 to 1, not {limit}.")

    if "too_few" in result.flags:
        return Gate(False, "Gate failed: too few molecules were held out to tell. A larger table would help.")

    passed = result.sound
    limits = []
    reasons = [] if result.sound else ["The assessment is unsound, so its figures show no safety."]
    if max_leakage is not None:
        figures = figures_of(result, "leakage")
        passed = passed and all(figure.high < max_leakage for figure in figures)
        limits.append(str(max_leakage))
        worst = deciding_figure(figures, max_leakage)
        reasons.append(_reason("The leakage", worst, result.group_kind, max_leakage, ".3f"))
    if max_tpr is not None:
        figures = figures_of(result, _TPR)
        passed = passed and all(figure.high < max_tpr for figure in figures)
        limits.append(f"a TPR of {max_tpr}")
        subject = "The share of members found at 1% false positives"
        reasons.append(_reason(subject, deciding_figure(figures, max_tpr), result.group_kind, max_tpr, ".1%"))
    elif not isnan(result.tpr_at_1pct_fpr):
        found = result.weights_tpr_at_1pct_fpr if result.weights_attacked else result.tpr_at_1pct_fpr
        reasons.append(f"{found:.1%} of the members are found at 1% false positives, which this gate does not limit.")

    if result.weights_attacked:
        reasons.append("The gate covers the answers and the weights.")
    else:
        reasons.append("The gate covers the answers only, not the weights.")
    return Gate(passed, " ".join([f"Gate at {' and '.join(limits)} {'passed' if passed else 'failed'}:", *reasons]))


def figures_of(result: Assessment, name: str) -> list[Figure]:
    """Return every figure of one kind: overall and in each class with members, for the answers and the weights.

    Args:
        result: The assessment.
        name: "leakage" or "tpr_at_1pct_fpr".
    """
    used = result.graphs[~result.graphs.left_out]
    members = int(used.member.sum())
    columns = {name: False}
    if result.weights_attacked:
        columns[f"weights_{name}"] = True

    figures = []
    for column, with_weights in columns.items():
        value, low, high = (getattr(result, column + end) for end in ("", "_lo", "_hi"))
        figures.append(Figure(value, low, high, None, with_weights, members, len(used) - members))
        if column not in result.classes:  # Earlier releases did not measure it.
            continue
        classes = result.classes[result.classes.members > 0]
        for row in classes.to_dict("records"):
            value, low, high = (row[column + end] for end in ("", "_lo", "_hi"))
            if name == "leakage" and row["class"] == getattr(result, column.replace("leakage", "worst_class")):
                # The worst class's interval also allows for its being chosen as the worst. Where it only repeats the
                # end of another class, that class is the one to name.
                as_the_worst = getattr(result, column.replace("leakage", "worst_class_leakage_hi"))
                if as_the_worst > classes[f"{column}_hi"].fillna(1).max():
                    high = as_the_worst
            figures.append(Figure(value, low, high, row["class"], with_weights, row["members"], row["non_members"]))
    return [figure._replace(high=1.0) if isnan(figure.high) else figure for figure in figures]


def deciding_figure(figures: list[Figure], limit: float) -> Figure:
    """Return the figure whose interval ends highest, of those that are at or over the limit if there are any."""
    over_the_limit = [figure for figure in figures if figure.value >= limit]
    # Among equal upper ends, that of a class too small to judge is the one to name, and then the higher figure.
    return max(over_the_limit or figures, key=lambda figure: (figure.high, isnan(figure.value), figure.value))


def _reason(subject: str, worst: Figure, group_kind: str, limit: float, number_format: str) -> str:
    """Return the sentences on the figure that decides, and on what would help if only its interval is too wide."""
    place = "overall" if worst.group is None else f"in the {group_kind} {worst.group!r}"
    if worst.with_weights:
        place += " with the weights"
    graphs = f"{worst.members} members and {worst.non_members} non-members"
    if isnan(worst.value):
        return f"{subject} is not known {place}, with {graphs}. Assess again with more of them."
    reason = f"{subject} is {worst.value:{number_format}} {place}, and may be up to {worst.high:{number_format}}."
    if worst.value < limit <= worst.high:
        scarce = "non-members" if worst.non_members <= 2 * worst.members else "members"
        reason += f" That rests on {graphs}: more {scarce} would narrow the interval."
    return reason
