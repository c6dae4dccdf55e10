"""Set two methods or two entries of a board side by side, and say whether the intervals separate them."""

import ast
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from bench.errors import InputError, match
from bench.results.board import Results
from bench.results.class_names import class_title, describe_class
from bench.results.columns import LEVELS
from bench.results.intervals import Estimate, mean_with_interval
from bench.results.methods import PREFIXES, Comparison
from bench.results.names import group_word, method_of
from bench.results.weight_leaks import class_excess
from bench.results.workload import Workload

_LEAST_EXCESS = 0.01
"""A class that leaks less than this above the overall figure gets no sentence, since the two would print alike."""


def compare(results: Results, first: str, second: str, without: Sequence[str] = ()) -> list[str]:
    """Compare two methods or entries on each workload that has both, and then over all of those.

    Args:
        results: The board.
        first: A method's name, or an entry's SPEC.
        second: The one to set it against. Every difference is the first less the second.
        without: The names of datasets to leave out.

    Returns:
        The lines that `leakboard compare` prints.

    Raises:
        InputError: A name is not on the board, or no workload has both.
    """
    datasets = [dataset for dataset, _ in results.workloads]
    left_out = [match(name, datasets, "dataset") for name in without]
    first = _name_on_board(first, results.leaderboard)
    second = _name_on_board(second, results.leaderboard)
    flags = results.leaderboard.set_index(["dataset", "model", "defense"])["flags"]
    heading = f"{first} less {second}, paired by target, with 95% intervals"

    lines = []
    pooled = []
    for (dataset, model), workload in results.workloads.items():
        first_entries = workload.entries(first)
        second_entries = workload.entries(second)
        if not first_entries or not second_entries or dataset in left_out:
            continue
        if (dataset, model) in results.pooled:
            pooled.append(workload)
        lines.append(f"{dataset}, {model}: {heading}")
        if len(first_entries) == len(second_entries) == 1:
            lines += _compare_entries(workload, first_entries[0], second_entries[0])
        lines += _compare_methods([workload], first, second)
        for name, specs in ((first, first_entries), (second, second_entries)):
            lines += _worst_weight_leak(results, workload, specs)
            lines += _flagged(name, {spec: flags[dataset, model, spec] for spec in specs})

    if not lines:
        raise InputError(f"No dataset and model has figures for both {first} and {second}.")
    if len(pooled) > 1:
        lines.append(f"Over all {len(pooled)} workloads that have both: {heading}")
        lines += _compare_methods(pooled, first, second)
    return lines


def _name_on_board(name: str, board: pd.DataFrame) -> str:
    """Return the board's own spelling of a method or an entry, whatever the spacing, quotes and letter case."""
    known = {_normalised(spec): spec for spec in (*board.defense.map(method_of), *board.defense)}
    return known.get(_normalised(name)) or match(name, known.values(), "method or entry")


def _normalised(spec: str) -> str:
    try:
        return ast.unparse(ast.parse(spec.strip())).lower()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return spec


def _flagged(name: str, flags_by_entry: Mapping[str, str]) -> list[str]:
    """Name the flags of a method's entries. One line serves for all of them if their flags are the same."""
    distinct = set(flags_by_entry.values())
    named = {name: distinct.pop()} if len(distinct) == 1 else flags_by_entry
    return [f"{spec} is flagged: {flags}." for spec, flags in named.items() if flags]


def _line(name: str, difference: Estimate) -> str:
    return f"  {name:<24}{difference.value:+z.3f}  ({difference.low:+z.3f} to {difference.high:+z.3f})"


def _winner(difference: Estimate, if_positive: str, if_negative: str) -> str | None:
    """Return the one of two names that a difference favours, or None if its interval holds 0."""
    if difference.positive:
        return if_positive
    return if_negative if difference.high < -1e-9 else None


def _compare_entries(workload: Workload, first: str, second: str) -> Iterator[str]:
    utility = mean_with_interval(workload.difference(first, second, "utility"))
    leakage = mean_with_interval(workload.difference(first, second, "leakage"))
    yield _line("utility", utility)
    yield _line("leakage", leakage)
    more_useful = _winner(utility, first, second)
    more_private = _winner(leakage, second, first)
    yield f"{more_useful} keeps more utility." if more_useful else "The intervals cannot separate them on utility."
    yield f"{more_private} leaks less." if more_private else "The intervals cannot separate them on leakage."


def _worst_weight_leak(results: Results, workload: Workload, specs: Sequence[str]) -> Iterator[str]:
    """Of some entries, name the one whose weights give away a class or task by most beyond their overall figure."""

    def excess(spec: str) -> float:
        columns = ("weights_leakage", "weights_worst_class_leakage", "weights_worst_class_leakage_lo")
        return class_excess(*(workload.records[spec].figure(column) for column in columns))

    spec = max(specs, key=excess)
    if excess(spec) < _LEAST_EXCESS:
        return
    record = workload.records[spec]
    overall = record.figure("weights_leakage")
    worst = record.figure("weights_worst_class_leakage")
    title = class_title(str(record.entry["weights_worst_class"]), workload.dataset, results)
    group = describe_class(title, group_word(record.entry))
    yield f"The weights of {spec} leak {worst:.2f} for {group}, where the overall figure is {overall:.2f}."


def _compare_methods(workloads: Sequence[Workload], first: str, second: str) -> Iterator[str]:
    comparisons = {track: Comparison(workloads, track) for track in PREFIXES}
    differences = {
        track: comparison.difference(first, second)
        for track, comparison in comparisons.items()
        if comparison.covers(first) and comparison.covers(second)
    }
    if "served" not in differences:
        yield "Protection cannot separate them here: the undefended model shows no leak, or is of no use."
        return

    for track, difference in differences.items():
        if difference.low <= difference.high:  # an interval that could not be worked out is NaN
            yield _line(f"{PREFIXES[track]}protection", difference)
    if len(workloads) == 1:
        for level in LEVELS:
            yield _line(f"leakage_at_{level}", comparisons["served"].leakage_at(level / 100, first, minus=second))

    winner = _winner(differences["served"], first, second)
    if winner:
        yield f"{winner} protects more at equal utility."
    else:
        yield "The intervals cannot separate them on protection. More rounds would narrow the intervals."
    winner = _winner(differences["weights"], first, second) if "weights" in differences else None
    if winner:
        yield f"{winner} protects more if the weights are published."

    first_count = sum(len(workload.entries(first)) for workload in workloads)
    second_count = sum(len(workload.entries(second)) for workload in workloads)
    if first_count != second_count:
        yield f"They have {first_count} and {second_count} entries, and more entries can only raise protection."
