"""What a section shows, in sentences that claim no more than its intervals support."""

from collections.abc import Sequence

import pandas as pd

from bench.report.sections import Section
from bench.results.leakage import strongest
from bench.results.methods import BASELINES
from bench.results.metrics import interval


def _figure(row: pd.Series, key: str) -> str:
    return f"{row[key]:.2f} ({row[f'{key}_lo']:.2f} to {row[f'{key}_hi']:.2f})"


def _some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def rivals(section: Section) -> list[str]:
    """The methods that the intervals cannot separate from the first."""
    best, *others = section.methods.method
    return [other for other in others if section.comparison.difference(best, other).low <= 1e-9]


def clear_method(section: Section) -> str | None:
    """The method that protects more than every other, if the intervals show one."""
    if section.methods.empty or section.methods.protection_lo.iloc[0] <= 0 or rivals(section):
        return None
    return section.methods.method.iloc[0]


def clear_entry(section: Section) -> str | None:
    """The entry that leaks less than every other within the ranking limit, if the intervals show one."""
    if len(section.within) < 2:
        return None
    runs = section.comparison.runs
    first, *others = (strongest(runs[runs.defense == spec]).by_target for spec in section.within.index)
    return section.within.index[0] if all(interval(other - first)[1] > 0 for other in others) else None


def _undefended(none: pd.Series) -> str:
    if not none.leaks:
        return f"Without a defense the leakage is {_figure(none, 'leakage')}, which is no evidence of a leak."
    sentence = f"Without a defense the leakage is {_figure(none, 'leakage')}, where 0.5 is guessing and 1 is certainty."
    if none.worst_class_leakage > none.leakage + 0.03:
        sentence += f" Class {none.worst_class} leaks most: {_figure(none, 'worst_class_leakage')}."
    return sentence


def _best(section: Section) -> list[str]:
    best = section.methods.iloc[0]
    if best.protection_lo <= 0 and not (section.methods.protection_lo > 0).any():
        return ["No method is shown to do better than a coin toss between no defense and no model."]
    found = [f"{best.method} has the highest protection, {_figure(best, 'protection')} on a scale from 0 to 1."]
    if close := rivals(section):
        found.append(f"The intervals cannot separate it from {_some(close)}.")
    if section.methods.method.isin(BASELINES).any():
        ahead = section.methods.method[section.methods.beats_baselines.fillna(False)].tolist()
        found.append(
            f"Ahead of the baselines: {_some(ahead)}." if ahead else "No method is shown to beat the baselines."
        )
    return found


def findings(section: Section) -> list[str]:
    if (none := section.none) is None:
        return ["The undefended model was not measured, so nothing is ranked."]
    if "collapsed" in none["flags"]:
        return [_undefended(none), "That model is no better than a constant answer, so defenses cannot be compared."]
    return [_undefended(none), *(_best(section) if len(section.methods) else ())]
