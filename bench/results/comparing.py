"""Set two methods or entries of a board side by side, and say whether the intervals separate them."""

import ast
from collections.abc import Iterator

import pandas as pd

from bench.errors import InputError, match
from bench.results.frontier import frontier
from bench.results.leakage import strongest
from bench.results.methods import LEVELS, Comparison, Estimate
from bench.results.metrics import interval
from bench.results.ranking import UTILITY_COLUMN, method_of, targets_of
from bench.results.tables import Results


def _spelt(spec: str) -> str:
    try:
        return ast.unparse(ast.parse(spec.strip())).lower()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return spec


def _resolved(name: str, board: pd.DataFrame) -> str:
    known = {_spelt(own): own for own in (*board.defense.map(method_of), *board.defense)}
    return known.get(_spelt(name)) or match(name, known.values(), "method or entry")


def _line(what: str, estimate: Estimate) -> str:
    return f"  {what:<18}{estimate.value:+.3f}  ({estimate.low:+.3f} to {estimate.high:+.3f})"


def _ahead(estimate: Estimate, higher: str, lower: str) -> str | None:
    return higher if estimate.low > 1e-9 else lower if estimate.high < -1e-9 else None


def _of_entries(comparison: Comparison, first: str, second: str) -> Iterator[str]:
    runs = [comparison.runs[comparison.runs.defense == spec] for spec in (first, second)]
    column = UTILITY_COLUMN[comparison.board.utility_metric[first]]
    utility = Estimate(*interval(targets_of(runs[0])[column] - targets_of(runs[1])[column]))
    leakage = Estimate(*interval(strongest(runs[0]).by_target - strongest(runs[1]).by_target))
    yield from (_line("utility", utility), _line("leakage", leakage))
    useful, private = _ahead(utility, first, second), _ahead(leakage, second, first)
    yield f"{useful} keeps more utility." if useful else "The intervals cannot separate them on utility."
    yield f"{private} leaks less." if private else "The intervals cannot separate them on leakage."


def _of_methods(comparison: Comparison, first: str, second: str) -> Iterator[str]:
    yield _line("protection", difference := comparison.difference(first, second))
    levels = pd.Series(LEVELS).to_numpy() / 100
    one, other = (frontier(*comparison.points(method), levels) for method in (first, second))
    for level, draws in zip(LEVELS, (one - other).T, strict=True):
        yield _line(f"leakage_at_{level}", Estimate.of(draws))
    if winner := _ahead(difference, first, second):
        yield f"{winner} protects more at equal utility."
    else:
        yield "The intervals cannot separate them on protection. More rounds would narrow the intervals."
    if len(counts := dict.fromkeys(len(comparison.entries(method)) for method in (first, second))) > 1:
        yield f"They have {' and '.join(map(str, counts))} entries, and more entries can only raise protection."


def compare(results: Results, first: str, second: str) -> list[str]:
    """Lines of text, for each dataset and model that has both."""
    first, second = (_resolved(name, results.leaderboard) for name in (first, second))
    lines = []
    for (dataset, model), group in results.leaderboard.groupby(["dataset", "model"], sort=False):
        comparison = Comparison.of(group, results.runs)
        one, other = comparison.entries(first), comparison.entries(second)
        if not one or not other:
            continue
        lines.append(f"{dataset}, {model}: {first} less {second}, paired by target, with 95% intervals")
        if len(one) == len(other) == 1:
            lines += _of_entries(comparison, *one, *other)
        if comparison.meaningful:
            lines += _of_methods(comparison, first, second)
        else:
            lines.append("Protection cannot separate them here: none shows no leak, or is no better than a constant.")
        rows = comparison.board.loc[[*one, *other]]
        lines += [f"{spec} is flagged: {flags}." for spec, flags in rows["flags"].items() if flags]
    if not lines:
        raise InputError(f"No dataset and model has figures for both {first} and {second}.")
    return lines
