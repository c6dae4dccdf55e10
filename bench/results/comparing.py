"""Set two methods or entries of a board side by side, and say whether the intervals separate them."""

import ast
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bench.errors import InputError, match
from bench.results.board import Results
from bench.results.columns import LEVELS
from bench.results.frontier import frontier
from bench.results.methods import PREFIXES, Comparison, Estimate
from bench.results.metrics import interval
from bench.results.names import method_of
from bench.results.workload import Workload


def _spelt(spec: str) -> str:
    try:
        return ast.unparse(ast.parse(spec.strip())).lower()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return spec


def _resolved(name: str, board: pd.DataFrame) -> str:
    known = {_spelt(own): own for own in (*board.defense.map(method_of), *board.defense)}
    return known.get(_spelt(name)) or match(name, known.values(), "method or entry")


def _line(what: str, estimate: Estimate) -> str:
    return f"  {what:<24}{estimate.value:+.3f}  ({estimate.low:+.3f} to {estimate.high:+.3f})"


def _ahead(estimate: Estimate, higher: str, lower: str) -> str | None:
    return higher if estimate.positive else lower if estimate.high < -1e-9 else None


def _of_entries(workload: Workload, first: str, second: str) -> Iterator[str]:
    differences = workload.by_target(first) - workload.by_target(second)
    utility, leakage = Estimate(*interval(differences.utility)), Estimate(*interval(differences.leakage))
    yield from (_line("utility", utility), _line("leakage", leakage))
    useful, private = _ahead(utility, first, second), _ahead(leakage, second, first)
    yield f"{useful} keeps more utility." if useful else "The intervals cannot separate them on utility."
    yield f"{private} leaks less." if private else "The intervals cannot separate them on leakage."


def _of_methods(workloads: Sequence[Workload], first: str, second: str) -> Iterator[str]:
    comparisons = {track: Comparison(workloads, track) for track in PREFIXES}
    differences = {
        track: comparison.difference(first, second)
        for track, comparison in comparisons.items()
        if comparison.covers(first) and comparison.covers(second)
    }
    if "served" not in differences:
        yield "Protection cannot separate them here: none shows no leak, or is no better than a constant."
        return
    yield from (_line(f"{PREFIXES[track]}protection", own) for track, own in differences.items() if own.low <= own.high)
    if len(workloads) == 1:
        one, other = (frontier(*comparisons["served"].points(m)[0], np.array(LEVELS) / 100) for m in (first, second))
        for level, draws in zip(LEVELS, (one - other).T, strict=True):
            yield _line(f"leakage_at_{level}", Estimate.of(draws))
    if winner := _ahead(differences["served"], first, second):
        yield f"{winner} protects more at equal utility."
    else:
        yield "The intervals cannot separate them on protection. More rounds would narrow the intervals."
    if "weights" in differences and (winner := _ahead(differences["weights"], first, second)):
        yield f"{winner} protects more if the weights are published."
    if len(counts := dict.fromkeys(sum(len(each.entries(m)) for each in workloads) for m in (first, second))) > 1:
        yield f"They have {' and '.join(map(str, counts))} entries, and more entries can only raise protection."


def compare(results: Results, first: str, second: str, without: Sequence[str] = ()) -> list[str]:
    """Lines of text, for each dataset and model that has both, and then over all of them."""
    left_out = [match(name, [dataset for dataset, _ in results.workloads], "dataset") for name in without]
    first, second = (_resolved(name, results.leaderboard) for name in (first, second))
    flags, lines, both = results.leaderboard.set_index(["dataset", "model", "defense"])["flags"], [], []
    heading = f"{first} less {second}, paired by target, with 95% intervals"
    for key, workload in results.workloads.items():
        one, other = workload.entries(first), workload.entries(second)
        if not one or not other or key[0] in left_out:
            continue
        both += [workload] * (key in results.pooled)
        lines.append(f"{', '.join(key)}: {heading}")
        if len(one) == len(other) == 1:
            lines += _of_entries(workload, *one, *other)
        lines += _of_methods([workload], first, second)
        lines += [f"{spec} is flagged: {flags[*key, spec]}." for spec in (*one, *other) if flags[*key, spec]]
    if not lines:
        raise InputError(f"No dataset and model has figures for both {first} and {second}.")
    if len(both) > 1:
        lines += [f"Over all {len(both)} workloads that have both: {heading}", *_of_methods(both, first, second)]
    return lines
