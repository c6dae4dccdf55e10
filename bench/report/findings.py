"""What a board shows, in sentences that claim no more than its intervals support."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.report.sections import Section, overall_methods
from bench.results.board import Results
from bench.results.methods import BASELINES, PREFIXES, Comparison
from bench.results.workload import Track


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


def _undefended(none: pd.Series) -> list[str]:
    found = [f"Without a defense the leakage is {_figure(none, 'leakage')}, where 0.5 is guessing and 1 is certainty."]
    word = "task" if pd.isna(none.majority_acc) else "class"
    if none.rare_class and (word == "class" or none.rare_class_leakage != none.leakage):
        found.append(f"For the rarest {word}, {none.rare_class}, it is {_figure(none, 'rare_class_leakage')}.")
    if none.leaks and none.worst_class_leakage > max(none.leakage, none.rare_class_leakage):
        found.append(f"{word.title()} {none.worst_class} leaks most: {_figure(none, 'worst_class_leakage')}.")
    if not none.leaks:
        found.append("That is no evidence of a leak from its answers.")
    elif not none.leakage_lo > 0.5:
        found.append("So the model leaks, though the overall figure does not show it.")
    if pd.notna(none.weights_leakage):
        found.append(f"If its weights are published, the leakage is {_figure(none, 'weights_leakage')}.")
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


def _best(methods: pd.DataFrame, pooled: Results | None = None) -> list[str]:
    served = _best_on(methods, "served", "If a model only serves answers", pooled)
    return served + _best_on(methods, "weights", "If its weights are published", pooled)


def _pooled_protections(results: Results) -> pd.DataFrame:
    """A row for each method, and a column for each workload that the overall figures rest on."""
    table = results.methods.query("method != 'none'").pivot_table("protection", "method", ["dataset", "model"])
    return table.loc[:, [results.workloads[key] in results.pooled for key in table]]


def _least_lead(results: Results, method: str, track: Track) -> list[str]:
    """A method may lead only because of one workload, such as that which it was made for."""
    keys, leads = [key for key, each in results.workloads.items() if each in results.pooled], []
    for out in keys if len(keys) > 2 else ():
        rest = Comparison([results.workloads[key] for key in keys if key != out], track)
        if rest.covers(method):
            leads.append((rest.difference(method, rival := rest.baseline or "none"), rival, " with ".join(out)))
    if not leads:
        return []
    lead, rival, title = min(leads, key=lambda each: each[0].low)
    said = f"The lead of {method} depends most on {title}. On the other workloads it is"
    figure = f"{lead.value:.2f} ({ends(lead.low, lead.high, 0)})"
    return [f"{said} {'still' if lead.positive else 'not shown to be'} ahead of {rival}: the difference is {figure}."]


def findings(section: Section) -> list[str]:
    if (none := section.none) is None:
        return ["The undefended model was not measured, so nothing is ranked."]
    if "collapsed" in none["flags"]:
        return [*_undefended(none), "That model is no better than a constant answer, so defenses cannot be compared."]
    return [*_undefended(none), *(_best(section.methods) if len(section.methods) else ())]


def overall_findings(results: Results) -> list[str]:
    """Of a board with several datasets or models."""
    none = results.leaderboard.query("defense == 'none'").dropna(subset="leakage")
    found = [f"This board has {len(results.workloads)} workloads, each a dataset with a model."]
    if len(none):
        least, most = none.leakage.min(), none.leakage.max()
        found.append(f"Without a defense they leak from {least:.2f} to {most:.2f}, where 0.5 is guessing.")
    if len(none := none[none.leaks].dropna(subset="rare_class_leakage")):
        row = none.loc[(none.rare_class_leakage - none.leakage).idxmax()]
        found.append(
            f"On {row.dataset} with {row.model}, the rarest class leaks {_figure(row, 'rare_class_leakage')} where "
            f"the overall figure is {row.leakage:.2f}."
        )
    methods = overall_methods(results)
    if len(methods) and len(results.pooled) < len(results.workloads):
        titles = [" with ".join(key) for key, workload in results.workloads.items() if workload in results.pooled]
        found.append(f"What follows rests only on those of the latest protocol: {_some(titles)}.")
    return found + (_best(methods, results) if len(methods) else []) + _agreement(_pooled_protections(results))


def board_findings(every: Sequence[Section]) -> list[str]:
    return findings(every[0]) if len(every) == 1 else overall_findings(every[0].results)


def _agreement(table: pd.DataFrame) -> list[str]:
    """Of the pairs of workloads that share at least five methods."""
    taus = table.corr("kendall", min_periods=5).to_numpy()[np.triu_indices(table.shape[1], 1)]
    if not len(taus := taus[np.isfinite(taus)]):
        return []
    return [
        f"Between two workloads, the methods' orders have a rank correlation (Kendall's) of {taus.mean():.2f} on "
        f"average, from {taus.min():.2f} to {taus.max():.2f}, where 1 is the same order and 0 no relation."
    ]
