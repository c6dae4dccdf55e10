"""What a board shows, in paragraphs that claim no more than its intervals support."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.report.sections import Section, overall_methods, sections
from bench.results.board import Results
from bench.results.methods import BASELINES, PREFIXES, Comparison
from bench.results.workload import Track

_WHEN: dict[Track, str] = {"served": "If a model only serves answers", "weights": "If its weights are published"}


def ends(low: float, high: float, chance: float) -> str:
    """With as many digits as it takes to show that an interval lies above chance."""
    digits = next((n for n in range(2, 6) if (round(low, n) > chance) == (low > chance)), 6)
    return f"{low:.{digits}f} to {high:.{digits}f}"


def _figure(row: pd.Series, key: str) -> str:
    return f"{row[key]:.2f} ({ends(row[f'{key}_lo'], row[f'{key}_hi'], 0.5 * key.endswith('leakage'))})"


def _some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def clear_method(methods: pd.DataFrame) -> str | None:
    """Of rows of `methods` or `overall`, the one that protects more than every other, if the intervals show one."""
    clear = len(methods) and methods.protection_lo.iloc[0] > 0 and methods.tied_with_best.sum() == 1
    return methods.method.iloc[0] if clear else None


def _word(row: pd.Series) -> str:
    return "task" if pd.isna(row.majority_acc) else "class"


def _undefended(none: pd.Series, rare: bool) -> list[str]:
    found = [f"Without a defense the leakage is {_figure(none, 'leakage')}, where 0.5 is guessing and 1 is certainty."]
    word = _word(none)
    if rare:
        found.append(f"For the rarest {word}, {none.rare_class}, it is {_figure(none, 'rare_class_leakage')}.")
    if none.leaks and none.worst_class_leakage > max(none.leakage, none.rare_class_leakage * rare):
        found.append(f"{word.title()} {none.worst_class} leaks most: {_figure(none, 'worst_class_leakage')}.")
    if not none.leaks:
        found.append("That is no evidence of a leak from its answers.")
    elif not none.leakage_lo > 0.5:
        found.append("So the model leaks, though the overall figure does not show it.")
    if pd.notna(none.weights_leakage):
        found.append(f"If its weights are published, the leakage is {_figure(none, 'weights_leakage')}.")
    if none.weights_worst_class_leakage > none.weights_leakage:
        worst = _figure(none, "weights_worst_class_leakage")
        found.append(f"The weights then give away most about {word} {none.weights_worst_class}: {worst}.")
    return found


def _best_on(methods: pd.DataFrame, track: Track, when: str, pooled: Results | None) -> list[str]:
    """`methods` are rows of `methods`, or those of `overall` for the board that is `pooled`."""
    prefix = PREFIXES[track]
    methods = methods.dropna(subset=(key := f"{prefix}protection")).sort_values(key, ascending=False, kind="stable")
    if methods.empty:
        return []
    if not (methods[f"{key}_lo"] > 0).any():
        return [f"{when}, no method is shown to do better than a coin toss between no defense and no model."]
    best, others = methods.iloc[0], methods[1:]
    name = best.method + " (which uses public data)" * bool(best.public_data)
    found = [f"{when}, {name} has the highest protection, {_figure(best, key)} on a scale from 0 to 1."]
    if close := others.method[others[f"{prefix}tied_with_best"]].tolist():
        found.append(f"The intervals cannot separate it from {_some(close)}.")
    if best.public_data and len(own := others[~others.public_data]):
        found.append(f"Without public data, the highest is that of {own.method.iloc[0]}, {_figure(own.iloc[0], key)}.")
    if methods.method.isin(BASELINES).any():
        ahead = methods.method[methods[f"{prefix}beats_baselines"].fillna(False)].tolist()
        found.append(
            f"Ahead of the baselines: {_some(ahead)}." if ahead else "No method is shown to beat the baselines."
        )
        if best.method not in ahead:
            return found
    return found + (_least_lead(pooled, best.method, track) if pooled else [])


def _best(methods: pd.DataFrame, pooled: Results | None = None) -> list[list[str]]:
    return [_best_on(methods, track, when, pooled) for track, when in _WHEN.items() if len(methods)]


def _least_lead(results: Results, method: str, track: Track) -> list[str]:
    """A method may lead only because of one workload, such as that which it was made for."""
    leads = []
    for out in results.pooled if len(results.pooled) > 2 else ():
        rest = Comparison([workload for key, workload in results.pooled.items() if key != out], track)
        if rest.covers(method):
            leads.append((rest.difference(method, rival := rest.baseline or "none"), rival, " with ".join(out)))
    if not leads:
        return []
    lead, rival, title = min(leads, key=lambda each: each[0].low)
    said = f"The lead of {method} depends most on {title}. On the other workloads it is"
    figure = f"{lead.value:.2f} ({ends(lead.low, lead.high, 0)})"
    return [f"{said} {'still' if lead.positive else 'not shown to be'} ahead of {rival}: the difference is {figure}."]


def _paragraphs(*sentences: Sequence[str]) -> list[str]:
    return [" ".join(some) for some in sentences if some]


def findings(section: Section) -> list[str]:
    if (none := section.none) is None:
        return ["The undefended model was not measured, so nothing is ranked."]
    leak = _undefended(none, section.marked_class == "rare")
    if "collapsed" in none["flags"]:
        return _paragraphs(leak, ["That model is no better than a constant answer, so defenses cannot be compared."])
    return _paragraphs(leak, *_best(section.methods))


def overall_findings(results: Results) -> list[str]:
    """Of a board with several datasets or models."""
    none = results.leaderboard.query("defense == 'none'").dropna(subset="leakage")
    found = [f"This board has {len(results.workloads)} workloads, each a dataset with a model."]
    if len(none):
        least, most = none.leakage.min(), none.leakage.max()
        found.append(f"Without a defense they leak from {least:.2f} to {most:.2f}, where 0.5 is guessing.")
    found += _most_hidden(results)
    methods = overall_methods(results)
    if len(methods) and len(results.pooled) < len(results.workloads):
        titles = [" with ".join(key) for key in results.pooled]
        found.append(f"What follows rests only on those of the latest protocol: {_some(titles)}.")
    return _paragraphs(found, *_best(methods, results), _agreement(results))


def board_findings(every: Sequence[Section]) -> list[str]:
    return findings(every[0]) if len(every) == 1 else overall_findings(every[0].results)


def elsewhere(every: Sequence[Section], others: Sequence[Section]) -> list[str]:
    """How the clear winner of one board does on the workloads of other boards, the lowest first."""
    winner = clear_method(every[0].methods if len(every) == 1 else overall_methods(every[0].results))
    rows = [row for section in others for _, row in section.methods.iterrows() if row.method == winner]
    rows.sort(key=lambda row: row.protection)
    said = [f"{_figure(row, 'protection')} on {row.dataset} with {row.model}" for row in rows]
    return [f"On the other boards, {winner} has a protection of {_some(said)}."] if said else []


def _most_hidden(results: Results) -> list[str]:
    """The two classes whose leak an overall figure understates most, going by the low ends of their intervals."""
    gaps = []
    for section in sections(results):
        key = f"{section.marked_class}_class_leakage"
        if (none := section.none) is not None and none.leaks and none[key] > none.leakage:
            word = ("rarest " if section.marked_class == "rare" else "worst ") + _word(none)
            said = f"On {none.dataset} with {none.model}, the {word} leaks {_figure(none, key)}"
            gaps.append((none[f"{key}_lo"] - none.leakage, f"{said} where the overall figure is {none.leakage:.2f}."))
    return [said for _, said in sorted(gaps, reverse=True)[:2]]


def _agreement(results: Results) -> list[str]:
    """Of the pairs of pooled workloads that share at least five methods."""
    table = results.methods.query("method != 'none'").pivot_table("protection", "method", ["dataset", "model"])
    table = table.loc[:, [key in results.pooled for key in table]]
    taus = table.corr("kendall", min_periods=5).to_numpy()[np.triu_indices(table.shape[1], 1)]
    if not len(taus := taus[np.isfinite(taus)]):
        return []
    spread = f" on average, from {taus.min():.2f} to {taus.max():.2f}" * (len(taus) > 1)
    return [
        f"Between two workloads, the methods' orders have a rank correlation (Kendall's) of {taus.mean():.2f}{spread}, "
        "where 1 is the same order and 0 no relation."
    ]
