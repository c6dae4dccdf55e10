"""An assessment's finding, in sentences.

The words follow from the size of each figure and of its interval. None depends on whether an interval just misses 0.5,
so that models with like figures get like verdicts.
"""

from bisect import bisect_right
from math import isnan

from bench.assessing.assessment import Assessment
from bench.results.entry import has_rare_class
from bench.sheets import listed

_SIZES = ("very small", "small", "moderate", "large", "very large")
_SIZE_LIMITS = (0.55, 0.6, 0.7, 0.85)
"""The AUC from which each of the sizes after the first applies."""
_METRIC_NAMES = {"roc_auc": "ROC-AUC", "r2": "R²"}


def verdict_of(result: Assessment) -> str:
    """Return the verdict: how large the leak is, how many members it gives away, and where it is worst."""
    sentences = [
        *_worst_first(result),
        _overall(result),
        *_members_found(result),
        *_by_class(result),
        *_of_weights(result),
    ]
    if not isnan(result.analog_leakage):
        sentences.append(f"For one who asks only about a close analog the AUC is {_auc(result, 'analog_leakage')}.")
    metric = _METRIC_NAMES.get(result.utility_metric, result.utility_metric)
    on_others = "unknown" if isnan(result.utility) else f"{result.utility:.2f}"
    sentences.append(f"The model's {metric} is {result.member_utility:.2f} on members and {on_others} on others.")
    return " ".join(sentences)


def _level(auc: float) -> int:
    """Return the place in `_SIZES` of an AUC as it is printed."""
    return bisect_right(_SIZE_LIMITS, round(auc, 2))


def _size(result: Assessment, name: str) -> str:
    """Return a leakage in words, with the sizes that its interval also allows."""
    size, least, most = (_SIZES[_level(getattr(result, name + end))] for end in ("", "_lo", "_hi"))
    if least == most:
        return size
    if size in (least, most):
        return f"{size}, and could be {most if size == least else least}"
    return f"{size}, and could be anywhere from {least} to {most}"


def _auc(result: Assessment, name: str, before_interval: str = "") -> str:
    value, low, high = (getattr(result, name + end) for end in ("", "_lo", "_hi"))
    return f"{value:.2f} ({before_interval}{low:.2f} to {high:.2f})"


def _share(value: float, low: float, high: float) -> str:
    return f"{value:.1%} of the members ({low:.1%} to {high:.1%})"


def _tpr(result: Assessment, name: str) -> str:
    return _share(*(getattr(result, name + end) for end in ("", "_lo", "_hi")))


def _worst_first(result: Assessment) -> list[str]:
    """Return a sentence on a leak that is surely larger than the overall one, which must not be read first."""
    places = {
        "worst_class_leakage": f"in the {result.group_kind} {result.worst_class}",
        "weights_leakage": "in its weights",
        "weights_worst_class_leakage": f"in its weights, for the {result.group_kind} {result.weights_worst_class}",
    }
    lows = {name: getattr(result, f"{name}_lo") for name in places}
    larger = [name for name, low in lows.items() if not isnan(low) and _level(low) > _level(result.leakage)]
    if not larger or not result.sound:
        return []
    name = max(larger, key=lambda name: lows[name])
    return [f"This model has a {_SIZES[_level(getattr(result, name))]} leak {places[name]}."]


def _overall(result: Assessment) -> str:
    auc = f"an AUC of {_auc(result, 'leakage', '0.5 is guessing; 95% interval ')}"
    if "shifted" in result.flags:
        return f"No verdict: an attack reaches {auc}, but {result.blind_auc:.2f} is possible with no model."
    if not result.sound:
        return f"No verdict: the attacks reach {auc}, but the input is unsound, so the leak may be far larger."
    return (
        f"The measured leak in this model's answers is {_size(result, 'leakage')}: the best attack tells members from "
        f"non-members with {auc}."
    )


def _members_found(result: Assessment) -> list[str]:
    sentences = [
        "At 1% false positives, that is, while wrongly accusing 1 in 100 non-members, an attacker finds "
        f"{_tpr(result, 'tpr_at_1pct_fpr')}, where guessing finds 1%."
    ]
    worst = result.classes.loc[result.classes.tpr_at_1pct_fpr_lo.idxmax()]
    if worst.tpr_at_1pct_fpr_lo > result.tpr_at_1pct_fpr:
        share = _share(worst.tpr_at_1pct_fpr, worst.tpr_at_1pct_fpr_lo, worst.tpr_at_1pct_fpr_hi)
        sentences.append(f"In the {result.group_kind} {worst['class']} that is {share}.")
    return sentences


def _by_class(result: Assessment) -> list[str]:
    classes = result.classes
    kind = result.group_kind
    sentences = []
    has_rare = has_rare_class(classes.members[classes.leakage.notna()])
    if has_rare and not isnan(result.rare_class_leakage):
        sentences.append(f"In the rarest {kind}, {result.rare_class}, the AUC is {_auc(result, 'rare_class_leakage')}.")
    already_said = has_rare and result.worst_class == result.rare_class
    if len(classes) > 1 and not already_said and not isnan(result.worst_class_leakage):
        auc = _auc(result, "worst_class_leakage")
        sentences.append(f"In the worst {kind}, {result.worst_class}, the AUC is {auc}.")
    unjudged = classes["class"][classes.leakage.isna() & (classes.members > 0)].tolist()
    if unjudged:
        sentences.append(f"These are too small to tell, and may leak more: {listed(unjudged, 10)}.")
    return sentences


def _of_weights(result: Assessment) -> list[str]:
    if not result.weights_attacked:
        return ["The weights were not attacked, so this says nothing about handing them on."]
    sentences = [
        f"For an attacker who has the weights the leak is {_size(result, 'weights_leakage')}: the AUC is "
        f"{_auc(result, 'weights_leakage')}, and {_tpr(result, 'weights_tpr_at_1pct_fpr')} are found."
    ]
    if len(result.classes) > 1 and not isnan(result.weights_worst_class_leakage):
        worst = result.classes[result.classes["class"] == result.weights_worst_class].iloc[0]
        share = _share(*(worst[f"weights_tpr_at_1pct_fpr{end}"] for end in ("", "_lo", "_hi")))
        sentences.append(
            f"In that attacker's worst {result.group_kind}, {result.weights_worst_class}, the AUC is "
            f"{_auc(result, 'weights_worst_class_leakage')}, and {share} are found."
        )
    return sentences
