"""The findings of a board: what it shows, in paragraphs that claim no more than its intervals support.

A *track* is what the attacker gets: the answers of a model that is served, or its published weights. A method's
*protection* is the share of the leak that it removes at equal utility.
"""

from collections.abc import Sequence

import numpy as np

from bench.report.glossary import setting_title
from bench.report.sections import Section, hidden_weight_leaks, sections
from bench.report.values import Value, value_of
from bench.results.board import Results
from bench.results.methods import BASELINES, PREFIXES, Comparison
from bench.results.tables import Row, rows_of
from bench.results.weight_leaks import class_excess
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
    # The first paragraph gives the undefended model's worst class or task.
    hidden = hidden_leak_sentences([section], of_undefended=False)
    undefended = section.undefended
    if undefended is None:
        return _paragraphs(["The undefended model was not measured, so nothing is ranked."], hidden)
    leak = _describe_undefended(section, undefended)
    if "collapsed" in undefended.get("flags", ""):
        no_comparison = ["That model is no better than a constant answer, so defenses cannot be compared."]
        return _paragraphs(leak, no_comparison, hidden)
    served = _describe_best_method([section], "served")
    weights = _describe_best_method([section], "weights")
    return _paragraphs(leak, served, weights, hidden)


def overall_findings(results: Results) -> list[str]:
    """Say what a board with several datasets or models shows over all of them.

    Args:
        results: The board.

    Returns:
        The paragraphs, as plain text.
    """
    board_sections = list(sections(results))
    leak = [f"This board has {len(results.workloads)} workloads, each a dataset with a model."]
    leakages = results.leaderboard.query("defense == 'none'").leakage.dropna()
    if len(leakages):
        leak.append(
            f"Without a defense they leak from {leakages.min():.2f} to {leakages.max():.2f}, where 0.5 is guessing."
        )
    leak += _describe_understated_classes(board_sections)

    pooled = [section.heading for section in board_sections if (section.dataset, section.model) in results.pooled]
    if ranked_methods(board_methods(board_sections), "served") and len(pooled) < len(board_sections):
        leak.append(f"What follows rests only on those of the latest protocol: {short_list(pooled)}.")
    served = _describe_best_method(board_sections, "served")
    weights = _describe_best_method(board_sections, "weights")
    return _paragraphs(leak, served, weights, hidden_leak_sentences(board_sections), _describe_agreement(results))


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
    winner = clear_winner(board_methods(board_sections))
    rows = {section: section.method_rows.get(winner or "", {}) for section in other_sections}
    measured = [section for section in other_sections if "protection" in rows[section]]
    if not measured:
        return []
    measured.sort(key=lambda section: rows[section]["protection"])
    protections = [f"{value_of(rows[section], 'protection')} on {section.heading}" for section in measured]
    return [f"On the other boards, {rows[measured[0]]['title']} has a protection of {short_list(protections)}."]


def hidden_leak_sentences(board_sections: Sequence[Section], *, of_undefended: bool = True) -> list[str]:
    """Name every method whose weights give away far more of one class or task than their overall figure says.

    Args:
        board_sections: The sections to look in.
        of_undefended: Whether the undefended model counts as such a method.

    Returns:
        The sentences, or none if there is no such method.
    """
    leaks = [
        entry for method, entry in hidden_weight_leaks(board_sections).items() if of_undefended or method != "none"
    ]
    if not leaks:
        return []
    sections_by_workload = {(section.dataset, section.model): section for section in board_sections}
    sentences = ["Published weights can give away far more than their overall figure shows."]
    for leak in leaks[:_MOST_HIDDEN_LEAKS]:
        entry = leak.dropna().to_dict()
        section = sections_by_workload[entry["dataset"], entry["model"]]
        is_undefended = entry["defense"] == "none"
        name = "the undefended model" if is_undefended else setting_title(entry["defense"], section.results)
        place = f" on {section.heading}" if len(board_sections) > 1 else ""
        sentences.append(
            f"The weights of {name}{place} leak {value_of(entry, 'weights_worst_class_leakage')} for "
            f"{section.describe_class(entry['weights_worst_class'])}, where the overall figure is "
            f"{entry['weights_leakage']:.3f}."
        )
    other_methods = [leak["title"] for leak in leaks[_MOST_HIDDEN_LEAKS:]]
    if other_methods:
        sentences.append(f"The overall figure also hides such a leak for {', '.join(other_methods)}.")
    return sentences


def board_methods(board_sections: Sequence[Section]) -> list[Row]:
    """Return the rows of `methods.csv` for a single section, or those of `overall.csv` for all of a board's."""
    if len(board_sections) == 1:
        return list(board_sections[0].method_rows.values())
    return rows_of(board_sections[0].results.overall)


def ranked_methods(methods: Sequence[Row], track: Track) -> list[Row]:
    """Order the defenses that have a protection on one track, the best first.

    Args:
        methods: Rows of `methods.csv` or `overall.csv`.
        track: What the attacker gets.
    """
    prefix = PREFIXES[track]
    measured = [method for method in methods if f"{prefix}protection" in method and method["method"] != "none"]
    return sorted(measured, key=lambda method: method[f"{prefix}rank"])


def clear_winner(methods: Sequence[Row]) -> str | None:
    """Find the method that protects served answers more than every other.

    Args:
        methods: Rows of `methods.csv` or `overall.csv`.

    Returns:
        The method's name, or None if the intervals do not show one.
    """
    ranked = ranked_methods(methods, "served")
    if not ranked or not ranked[0]["protection_lo"] > 0:
        return None
    is_tied = any(method.get("tied_with_best") for method in ranked[1:])
    return None if is_tied else ranked[0]["method"]


def qualified_title(method: Row, prefix: str = "") -> str:
    """Name a method in a sentence that compares it, and say so if the comparison lacks some of the board's workloads.

    Args:
        method: Its row of `methods.csv` or `overall.csv`.
        prefix: What the columns of the track begin with.
    """
    if method.get(f"{prefix}incomplete"):
        return f"{method['title']} (which ran on only some workloads)"
    return method["title"]


def short_list(names: Sequence[str]) -> str:
    """Join names as in "a, b and c". Beyond the first few, they are only counted."""
    shown = list(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        shown.append(f"{len(names) - _MOST_NAMES} more")
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def _paragraphs(*groups_of_sentences: Sequence[str]) -> list[str]:
    """Join each group of sentences into a paragraph, and skip the groups that are empty."""
    return [" ".join(sentences) for sentences in groups_of_sentences if sentences]


def _describe_undefended(section: Section, undefended: Row) -> list[str]:
    """Return sentences on how much the model without a defense leaks, overall and within its classes or tasks."""
    leakage = value_of(undefended, "leakage")
    sentences = [f"Without a defense the leakage is {leakage}, where 0.5 is guessing and 1 is certainty."]

    highest_so_far = undefended["leakage"]
    if section.class_to_highlight == "rare" and "rare_class_leakage" in undefended:
        rare = section.describe_class(undefended["rare_class"])
        sentences.append(f"For {rare}, which is the rarest, it is {value_of(undefended, 'rare_class_leakage')}.")
        highest_so_far = max(highest_so_far, undefended["rare_class_leakage"])
    if undefended["leaks"] and undefended.get("worst_class_leakage", 0) > highest_so_far:
        group = section.describe_class(undefended["worst_class"])
        sentences.append(f"It is highest for {group}: {value_of(undefended, 'worst_class_leakage')}.")

    if not undefended["leaks"]:
        sentences.append("That is no evidence of a leak from its answers.")
    elif not undefended.get("leakage_lo", 0) > 0.5:
        sentences.append("So the model leaks, though the overall figure does not show it.")

    if "weights_leakage" in undefended:
        sentences.append(f"If its weights are published, the leakage is {value_of(undefended, 'weights_leakage')}.")
    worst = value_of(undefended, "weights_worst_class_leakage")
    if worst and class_excess(undefended["weights_leakage"], worst.number, worst.low or 0) > 0:
        group = section.describe_class(undefended["weights_worst_class"])
        sentences.append(f"The weights then give away most about {group}: {worst}.")
    return sentences


def _describe_best_method(board_sections: Sequence[Section], track: Track) -> list[str]:
    """Return sentences on which method protects best on one track, and on how sure that is.

    Args:
        board_sections: One section, or all of a board's.
        track: What the attacker gets.
    """
    prefix = PREFIXES[track]
    protection = f"{prefix}protection"
    condition = _TRACK_CONDITIONS[track]
    ranked = ranked_methods(board_methods(board_sections), track)
    if not ranked:
        return []
    if not any(method[f"{protection}_lo"] > 0 for method in ranked):
        return [f"{condition}, no method is shown to remove more of the leak than it costs in utility."]

    best, *others = ranked
    name = qualified_title(best, prefix)
    if best.get("public_data"):
        name += " (which uses public data)"
    sentences = [f"{condition}, {name} ranks first, with a protection of {value_of(best, protection)}."]
    tied = [qualified_title(method, prefix) for method in others if method.get(f"{prefix}tied_with_best")]
    if tied:
        sentences.append(f"The intervals cannot separate it from {short_list(tied)}.")
    leaders = [best]
    unaided = [method for method in others if not method.get("public_data")]
    if best.get("public_data") and unaided:
        first = unaided[0]
        leaders.append(first)
        name = qualified_title(first, prefix)
        sentences.append(f"Without public data, {name} ranks first, with {value_of(first, protection)}.")

    if any(method["method"] in BASELINES for method in ranked):
        sentences += _describe_baselines(ranked, prefix)
        leaders = [leader for leader in leaders if leader.get(f"{prefix}beats_baselines") is not False]
    if len(board_sections) > 1:
        for leader in leaders:
            sentences += _describe_weakest_lead(board_sections, leader, track)
    return sentences


def _describe_baselines(ranked: Sequence[Row], prefix: str) -> list[str]:
    """Return sentences on which methods beat the baselines. A verdict is missing where a baseline did not run."""
    ahead = [qualified_title(method, prefix) for method in ranked if method.get(f"{prefix}beats_baselines")]
    undecided = [method["title"] for method in ranked if f"{prefix}beats_baselines" not in method]
    sentences = []
    if ahead:
        sentences.append(f"Ahead of the baselines: {short_list(ahead)}.")
    if undecided:
        sentences.append(f"Whether {short_list(undecided)} beats the baselines is open, since one of them did not run.")
    if not ahead:
        sentences.append(f"No {'other ' if undecided else ''}method is shown to beat the baselines.")
    return sentences


def _describe_weakest_lead(board_sections: Sequence[Section], best: Row, track: Track) -> list[str]:
    """Leave out each workload in turn, and return sentences on the one without which the method's lead is smallest.

    A method may lead only because of one workload, such as the one that it was made for. The lead is over each
    baseline that the method must beat.
    """
    results = board_sections[0].results
    if len(results.pooled) <= 2:
        return []
    leads = {}
    for left_out in results.pooled:
        remaining = [workload for key, workload in results.pooled.items() if key != left_out]
        comparison = Comparison(remaining, track)
        for baseline in comparison.rivals(uses_public_data=bool(best.get("public_data"))):
            lead = comparison.difference(best["method"], baseline or "none")
            if not np.isnan(lead.value):
                leads[left_out, baseline] = lead
    if not leads:
        return []

    (weakest, baseline), lead = min(leads.items(), key=lambda item: item[1].low)
    [heading] = [section.heading for section in board_sections if (section.dataset, section.model) == weakest]
    verdict = "still" if lead.positive else "not shown to be"
    rival = setting_title(baseline, results) if baseline else "no defense"
    return [
        f"The lead of {best['title']} depends most on {heading}.",
        f"On the other workloads it is {verdict} ahead of {rival}: the difference is {Value(*lead, digits=2)}.",
    ]


def _describe_understated_classes(board_sections: Sequence[Section]) -> list[str]:
    """Return a sentence on each of the two classes whose leak the undefended model's overall figure understates most.

    The classes are compared by the lower ends of their intervals, so that a small class does not win by luck.
    """
    gaps_and_sentences = []
    for section in board_sections:
        undefended = section.undefended
        which = f"{section.class_to_highlight}_class"
        column = f"{which}_leakage"
        if undefended is None or not (undefended["leaks"] and undefended.get(column, 0) > undefended["leakage"]):
            continue
        aside = ", which is the rarest," if section.class_to_highlight == "rare" else ""
        sentence = (
            f"On {section.heading}, {section.describe_class(undefended[which])}{aside} leaks "
            f"{value_of(undefended, column)} where the overall figure is {undefended['leakage']:.3f}."
        )
        gaps_and_sentences.append((undefended.get(f"{column}_lo", 0) - undefended["leakage"], sentence))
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
