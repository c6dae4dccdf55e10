"""The findings of a board: what it shows, in paragraphs that claim no more than its intervals support.

A *track* is what the attacker gets: the answers of a model that is served, or its published weights. A method's
*protection* is the share of the leak that it removes at equal utility.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bench.report.sections import Section, hidden_weight_leaks, overall_methods, sections, weights_excess
from bench.results.board import Results
from bench.results.methods import BASELINES, PREFIXES, Comparison
from bench.results.names import group_word
from bench.results.workload import Track

_TRACK_CONDITIONS: dict[Track, str] = {
    "served": "If a model only serves answers",
    "weights": "If its weights are published",
}
_MOST_NAMES = 5
"""A longer list is cut short, and ends in "and 3 more"."""
_MOST_HIDDEN_LEAKS = 3
"""This many methods whose weights hide a leak get a sentence each. Any others are only named."""
_LEAST_SHARED_METHODS = 5
"""Two workloads must have this many methods in common before their orders are compared."""


def findings(section: Section) -> list[str]:
    """Say how much the undefended model leaks on one dataset and model, and which method protects it best.

    Args:
        section: That part of the board.

    Returns:
        The paragraphs, as plain text.
    """
    hidden_leaks = hidden_weight_leaks([section])
    hidden_leaks.pop("none", None)  # The first paragraph gives the undefended model's worst class or task.
    hidden = _describe_hidden_weight_leaks(hidden_leaks, name_workloads=False)

    undefended = section.undefended
    if undefended is None:
        return _paragraphs(["The undefended model was not measured, so nothing is ranked."], hidden)
    leak = _describe_undefended(section, undefended)
    if "collapsed" in undefended["flags"]:
        no_comparison = ["That model is no better than a constant answer, so defenses cannot be compared."]
        return _paragraphs(leak, no_comparison, hidden)
    served = _describe_best_method(section.methods, "served")
    weights = _describe_best_method(section.methods, "weights")
    return _paragraphs(leak, served, weights, hidden)


def overall_findings(results: Results) -> list[str]:
    """Say what a board with several datasets or models shows over all of them.

    Args:
        results: The board.

    Returns:
        The paragraphs, as plain text.
    """
    leak = [f"This board has {len(results.workloads)} workloads, each a dataset with a model."]
    leakages = results.leaderboard.query("defense == 'none'").leakage.dropna()
    if len(leakages):
        leak.append(
            f"Without a defense they leak from {leakages.min():.2f} to {leakages.max():.2f}, where 0.5 is guessing."
        )
    leak += _describe_understated_classes(results)

    methods = overall_methods(results)
    if len(methods) and len(results.pooled) < len(results.workloads):
        titles = [f"{dataset} with {model}" for dataset, model in results.pooled]
        leak.append(f"What follows rests only on those of the latest protocol: {_short_list(titles)}.")
    served = _describe_best_method(methods, "served", pooled_board=results)
    weights = _describe_best_method(methods, "weights", pooled_board=results)
    hidden = _describe_hidden_weight_leaks(hidden_weight_leaks(sections(results)), name_workloads=True)
    return _paragraphs(leak, served, weights, hidden, _describe_agreement(results))


def board_findings(board_sections: Sequence[Section]) -> list[str]:
    """Choose the findings that head a board's page.

    Args:
        board_sections: All the sections of one board.

    Returns:
        The paragraphs about its only section, or those about all of them if it has several.
    """
    if len(board_sections) == 1:
        return findings(board_sections[0])
    return overall_findings(board_sections[0].results)


def winner_on_other_boards(board_sections: Sequence[Section], other_sections: Sequence[Section]) -> list[str]:
    """Say how the clear winner of one board does on other boards, starting with its worst result.

    Args:
        board_sections: All the sections of the one board.
        other_sections: The sections of the other boards.

    Returns:
        One paragraph, or none if there is no clear winner or no other board has it.
    """
    first = board_sections[0]
    winner = clear_winner(first.methods if len(board_sections) == 1 else overall_methods(first.results))
    rows = []
    for section in other_sections:
        rows += [row for _, row in section.methods.iterrows() if row.method == winner]
    if not rows:
        return []
    rows.sort(key=lambda row: row.protection)
    protections = [f"{_with_interval(row, 'protection')} on {row.dataset} with {row.model}" for row in rows]
    return [f"On the other boards, {winner} has a protection of {_short_list(protections)}."]


def clear_winner(methods: pd.DataFrame) -> str | None:
    """Find the method that protects more than every other.

    Args:
        methods: Rows of `methods.csv` or `overall.csv`, the best first.

    Returns:
        The method's name, or None if the intervals do not show one.
    """
    if methods.empty:
        return None
    is_clear = methods.protection_lo.iloc[0] > 0 and methods.tied_with_best.sum() == 1
    return methods.method.iloc[0] if is_clear else None


def null_value(column: str) -> float:
    """Return the value of a column that means "nothing found": 0.5 for a leakage, and 0 for a protection."""
    return 0.5 if column.endswith("leakage") else 0.0


def interval_text(low: float, high: float, null: float) -> str:
    """Write an interval, such as "0.52 to 0.61".

    Args:
        low: Its lower end.
        high: Its upper end.
        null: The value that means "nothing found". A reader looks for whether the interval lies above it.

    Returns:
        Both ends with two decimals, or with up to six if rounding would hide that the interval lies above `null`.
    """
    digits = 2
    while digits < 6 and (round(low, digits) > null) != (low > null):
        digits += 1
    return f"{low:.{digits}f} to {high:.{digits}f}"


def _with_interval(row: pd.Series, column: str) -> str:
    """Write a value with its interval, such as "0.57 (0.52 to 0.61)"."""
    interval = interval_text(row[f"{column}_lo"], row[f"{column}_hi"], null_value(column))
    return f"{row[column]:.2f} ({interval})"


def _short_list(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest."""
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text


def _paragraphs(*groups_of_sentences: Sequence[str]) -> list[str]:
    """Join each group of sentences into a paragraph, and skip the groups that are empty."""
    return [" ".join(sentences) for sentences in groups_of_sentences if sentences]


def _describe_undefended(section: Section, undefended: pd.Series) -> list[str]:
    """Return sentences on how much the model without a defense leaks, overall and within its classes or tasks."""
    group = section.group_word
    leakage = _with_interval(undefended, "leakage")
    sentences = [f"Without a defense the leakage is {leakage}, where 0.5 is guessing and 1 is certainty."]

    highest_so_far = undefended.leakage
    if section.class_to_highlight == "rare":
        leakage = _with_interval(undefended, "rare_class_leakage")
        sentences.append(f"For the rarest {group}, {undefended.rare_class}, it is {leakage}.")
        highest_so_far = max(highest_so_far, undefended.rare_class_leakage)
    if undefended.leaks and undefended.worst_class_leakage > highest_so_far:
        leakage = _with_interval(undefended, "worst_class_leakage")
        sentences.append(f"{group.title()} {undefended.worst_class} leaks most: {leakage}.")

    if not undefended.leaks:
        sentences.append("That is no evidence of a leak from its answers.")
    elif not undefended.leakage_lo > 0.5:
        sentences.append("So the model leaks, though the overall figure does not show it.")

    if pd.notna(undefended.weights_leakage):
        leakage = _with_interval(undefended, "weights_leakage")
        sentences.append(f"If its weights are published, the leakage is {leakage}.")
    if weights_excess(undefended) > 0:
        leakage = _with_interval(undefended, "weights_worst_class_leakage")
        sentences.append(f"The weights then give away most about {group} {undefended.weights_worst_class}: {leakage}.")
    return sentences


def _describe_hidden_weight_leaks(leaks: Mapping[str, pd.Series], *, name_workloads: bool) -> list[str]:
    """Return sentences on what `hidden_weight_leaks` found. Each of its methods is named, however many there are."""
    if not leaks:
        return []
    sentences = ["Published weights can give away far more than their overall figure shows."]
    for entry in list(leaks.values())[:_MOST_HIDDEN_LEAKS]:
        name = "the undefended model" if entry.defense == "none" else entry.defense
        place = f" on {entry.dataset} with {entry.model}" if name_workloads else ""
        sentences.append(
            f"The weights of {name}{place} leak {_with_interval(entry, 'weights_worst_class_leakage')} for "
            f"{group_word(entry)} {entry.weights_worst_class}, where the overall figure is {entry.weights_leakage:.2f}."
        )
    other_methods = list(leaks)[_MOST_HIDDEN_LEAKS:]
    if other_methods:
        sentences.append(f"The overall figure also hides such a leak for {', '.join(other_methods)}.")
    return sentences


def _describe_best_method(methods: pd.DataFrame, track: Track, pooled_board: Results | None = None) -> list[str]:
    """Return sentences on which method protects best on one track, and on how sure that is.

    Args:
        methods: Rows of `methods.csv` for one workload, or the rows of `overall.csv`.
        track: What the attacker gets.
        pooled_board: The board, if `methods` are the rows of its `overall.csv`.
    """
    prefix = PREFIXES[track]
    protection = f"{prefix}protection"
    condition = _TRACK_CONDITIONS[track]
    methods = methods.dropna(subset=protection).sort_values(protection, ascending=False, kind="stable")
    if methods.empty:
        return []
    if not (methods[f"{protection}_lo"] > 0).any():
        return [
            f"{condition}, no method is shown to do better than giving out the undefended model some of the time, "
            "and a constant answer otherwise."
        ]

    best = methods.iloc[0]
    others = methods[1:]
    name = f"{best.method} (which uses public data)" if best.public_data else best.method
    sentences = [
        f"{condition}, {name} has the highest protection, {_with_interval(best, protection)} on a scale from 0 to 1."
    ]
    tied = others.method[others[f"{prefix}tied_with_best"]].tolist()
    if tied:
        sentences.append(f"The intervals cannot separate it from {_short_list(tied)}.")
    if best.public_data and not others.public_data.all():
        unaided = others[~others.public_data].iloc[0]
        sentences.append(
            f"Without public data, the highest is that of {unaided.method}, {_with_interval(unaided, protection)}."
        )

    has_lead = True
    if methods.method.isin(BASELINES).any():
        ahead = methods.method[methods[f"{prefix}beats_baselines"].fillna(False)].tolist()
        if ahead:
            sentences.append(f"Ahead of the baselines: {_short_list(ahead)}.")
        else:
            sentences.append("No method is shown to beat the baselines.")
        has_lead = best.method in ahead
    if has_lead and pooled_board is not None:
        sentences += _describe_weakest_lead(pooled_board, best.method, track)
    return sentences


def _describe_weakest_lead(results: Results, method: str, track: Track) -> list[str]:
    """Leave out each workload in turn, and return sentences on the one without which the method's lead is smallest.

    A method may lead only because of one workload, such as the one that it was made for.
    """
    if len(results.pooled) <= 2:
        return []
    leads = {}
    rivals = {}
    for left_out in results.pooled:
        remaining = [workload for key, workload in results.pooled.items() if key != left_out]
        comparison = Comparison(remaining, track)
        if comparison.covers(method):
            rivals[left_out] = comparison.baseline or "none"
            leads[left_out] = comparison.difference(method, rivals[left_out])
    if not leads:
        return []

    dataset, model = min(leads, key=lambda left_out: leads[left_out].low)
    lead = leads[dataset, model]
    verdict = "still" if lead.positive else "not shown to be"
    return [
        f"The lead of {method} depends most on {dataset} with {model}.",
        f"On the other workloads it is {verdict} ahead of {rivals[dataset, model]}: "
        f"the difference is {lead.value:.2f} ({interval_text(lead.low, lead.high, 0)}).",
    ]


def _describe_understated_classes(results: Results) -> list[str]:
    """Return a sentence on each of the two classes whose leak the undefended model's overall figure understates most.

    The classes are compared by the lower ends of their intervals, so that a small class does not win by luck.
    """
    gaps_and_sentences = []
    for section in sections(results):
        undefended = section.undefended
        column = f"{section.class_to_highlight}_class_leakage"
        if undefended is None or not (undefended.leaks and undefended[column] > undefended.leakage):
            continue
        which = "rarest" if section.class_to_highlight == "rare" else "worst"
        sentence = (
            f"On {section.dataset} with {section.model}, the {which} {section.group_word} leaks "
            f"{_with_interval(undefended, column)} where the overall figure is {undefended.leakage:.2f}."
        )
        gaps_and_sentences.append((undefended[f"{column}_lo"] - undefended.leakage, sentence))
    gaps_and_sentences.sort(reverse=True)
    return [sentence for _, sentence in gaps_and_sentences[:2]]


def _describe_agreement(results: Results) -> list[str]:
    """Return a sentence on how far the order of the methods is the same from one workload to another."""
    defenses = results.methods.query("method != 'none'")
    protections = defenses.pivot_table(values="protection", index="method", columns=["dataset", "model"])
    protections = protections.loc[:, [workload in results.pooled for workload in protections.columns]]
    matrix = protections.corr("kendall", min_periods=_LEAST_SHARED_METHODS).to_numpy()
    correlations = matrix[np.triu_indices(len(matrix), 1)]
    correlations = correlations[np.isfinite(correlations)]
    if len(correlations) == 0:
        return []

    size = f"{correlations.mean():.2f}"
    if len(correlations) > 1:
        size += f" on average, from {correlations.min():.2f} to {correlations.max():.2f}"
    return [
        f"Between two workloads, the methods' orders have a rank correlation (Kendall's) of {size}, "
        "where 1 is the same order and 0 no relation."
    ]
