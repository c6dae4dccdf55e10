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


class _Figure(NamedTuple):
    """One of the figures that a limit applies to."""

    value: float
    high: float
    """The upper end of its interval, or 1 if there are too few graphs for one."""
    place: str
    members: int
    non_members: int


def gate_of(result: Assessment, max_leakage: float | None, max_tpr: float | None) -> Gate:
    """Return the decision that `Assessment.gate` describes."""
    if max_leakage is None and max_tpr is None:
        raise InputError("A gate needs max_leakage, max_tpr or both.")
    for name, limit in (("max_leakage", max_leakage), ("max_tpr", max_tpr)):
        if limit is not None and not 0 <= limit <= 1:
            raise InputError(f"{name} is a share from 0 to 1, not {limit}.")

    passed = result.sound
    limits = []
    reasons = [] if result.sound else ["The assessment is unsound, so its figures show no safety."]
    if max_leakage is not None:
        figures = _figures(result, "leakage")
        passed = passed and all(figure.high < max_leakage for figure in figures)
        limits.append(str(max_leakage))
        reasons.append(_reason("The leakage", figures, max_leakage, ".3f"))
    if max_tpr is not None:
        figures = _figures(result, _TPR)
        passed = passed and all(figure.high < max_tpr for figure in figures)
        limits.append(f"a TPR of {max_tpr}")
        reasons.append(_reason("The share of members found at 1% false positives", figures, max_tpr, ".1%"))
    elif not isnan(result.tpr_at_1pct_fpr):
        found = result.weights_tpr_at_1pct_fpr if result.weights_attacked else result.tpr_at_1pct_fpr
        reasons.append(f"{found:.1%} of the members are found at 1% false positives, which only --max-tpr limits.")

    if result.weights_attacked:
        reasons.append("The gate covers the answers and the weights.")
    else:
        reasons.append("The gate covers the answers only, not the weights.")
    return Gate(passed, " ".join([f"Gate at {' and '.join(limits)} {'passed' if passed else 'failed'}:", *reasons]))


def _figures(result: Assessment, name: str) -> list[_Figure]:
    """Return every figure of this name: overall and in each class with members, for the answers and the weights."""
    used = result.graphs[~result.graphs.left_out]
    members = int(used.member.sum())
    tracks = {name: ""}
    if result.weights_attacked:
        tracks[f"weights_{name}"] = " with the weights"

    figures = []
    for column, track in tracks.items():
        high = getattr(result, f"{column}_hi")
        figures.append(_Figure(getattr(result, column), high, f"overall{track}", members, len(used) - members))
        if column not in result.classes:  # Earlier releases did not measure it.
            continue
        for row in result.classes[result.classes.members > 0].to_dict("records"):
            high = row[f"{column}_hi"]
            if name == "leakage" and row["class"] == getattr(result, column.replace("leakage", "worst_class")):
                # The worst class's interval also allows for its being chosen as the worst.
                high = max(high, getattr(result, column.replace("leakage", "worst_class_leakage_hi")))
            place = f"in the {result.group_kind} {row['class']!r}{track}"
            figures.append(_Figure(row[column], high, place, row["members"], row["non_members"]))
    return [figure._replace(high=1.0) if isnan(figure.high) else figure for figure in figures]


def _reason(subject: str, figures: list[_Figure], limit: float, number_format: str) -> str:
    """Return the sentences on the figure that decides, and on what would help if only its interval is too wide."""
    over_the_limit = [figure for figure in figures if figure.value >= limit]
    # Among equal upper ends, that of a class too small to judge is the one to name.
    worst = max(over_the_limit or figures, key=lambda figure: (figure.high, isnan(figure.value)))
    graphs = f"{worst.members} members and {worst.non_members} non-members"
    if isnan(worst.value):
        return f"{subject} is not known {worst.place}, with {graphs}. Assess again with more of them."
    reason = f"{subject} is {worst.value:{number_format}} {worst.place}, and may be up to {worst.high:{number_format}}."
    if worst.value < limit <= worst.high:
        scarce = "non-members" if worst.non_members <= 2 * worst.members else "members"
        reason += f" That rests on {graphs}: more {scarce} would narrow the interval."
    return reason
