"""Combine the rows of a table that measure the same molecule. No result depends on the order of the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.class_labels import Labels
from bench.data.raw import RawGraphs, some_lines
from bench.data.tasks import Tasks


class CombinedReplicates(NamedTuple):
    """The distinct molecules of a table.

    Attributes:
        kept: [molecules], the position of each molecule's first graph.
        y: [molecules], each molecule's class. It means nothing if there are tasks.
        tasks: Each molecule's values, if the labels are tasks.
        notes: What was combined and dropped, for the user.
        dropped: A line for the log about every row of the table that has no graph of its own.
    """

    kept: np.ndarray
    y: np.ndarray
    tasks: Tasks | None
    notes: list[str]
    dropped: tuple[str, ...]


def combine_labels(labels: Labels, first: np.ndarray) -> Labels:
    """Give every row its molecule's label: the median of its numbers, or the class that most of its rows have.

    Args:
        labels: The label of each row.
        first: [rows], a number that the rows of one molecule share, such as `first_duplicate_in_source` gives.

    Returns:
        The labels of the same rows. A tie between classes is no result: a class of -1, or a gap in a task.

    Raises:
        InputError: If values that were measured on different targets would be combined.
    """
    tasks = labels.tasks
    if labels.assay_targets:
        is_measured = tasks.measured if tasks else labels.y[:, None] >= 0
        labels.assay_targets.require_one_for_each_molecule(first, is_measured)
    if tasks is None:
        y = _majorities(np.where(labels.y < 0, np.nan, labels.y), first)
        return labels._replace(y=np.nan_to_num(y, nan=-1).astype(np.int64))
    if tasks.kind == "numbers":
        censoring = np.zeros(tasks.given.shape) if labels.censoring is None else labels.censoring
        given = _medians(tasks.given, censoring, first)
    else:
        given = np.column_stack([_majorities(column, first) for column in tasks.given.T])
    tasks = replace(tasks, given=given)
    return labels._replace(y=np.where(tasks.measured.any(1), 0, -1), tasks=tasks, censoring=None)


def combine_replicates(raw: RawGraphs, first: np.ndarray) -> CombinedReplicates:
    """Keep one graph of each molecule, with the label that `combine_labels` gives it, or drop it if that is none.

    Args:
        raw: The graphs of a table, one for each usable row.
        first: [graphs], the position of the first graph that is the same molecule.

    Raises:
        InputError: As `combine_labels` does.
    """
    assert raw.rows is not None
    given = raw.tasks.given if raw.tasks else raw.y[:, None].astype(float)  # [graphs, tasks]
    row_labels = Labels(
        raw.y, raw.rows.class_names, raw.tasks, censoring=raw.rows.censoring, assay_targets=raw.rows.assay_targets
    )
    labels = combine_labels(row_labels, first)
    has_label = labels.y >= 0
    is_first = first == np.arange(len(first))
    kept = np.flatnonzero(is_first & has_label)

    lines = raw.rows.lines
    disagrees = (pd.DataFrame(given).groupby(first).transform("nunique") > 1).any(axis=1).to_numpy()
    is_repeat = ~is_first & has_label
    reasons = dict(raw.rows.dropped)
    for position in np.flatnonzero(is_repeat):
        combined = ", and their different labels are combined" if disagrees[position] else ""
        reasons[int(lines[position])] = f"repeats the molecule of line {lines[first[position]]}{combined}"
    for position in np.flatnonzero(~has_label):
        reasons[int(lines[position])] = "the rows of its molecule are tied between classes"

    notes = []
    if is_repeat.any():
        are_numbers = raw.tasks is not None and raw.tasks.kind == "numbers"
        rule = "the median of its values" if are_numbers else "the class that most of its rows have"
        conflicts = disagrees[kept].sum()
        in_conflict = "1 molecule has" if conflicts == 1 else f"{conflicts} molecules have"
        notes.append(
            f"combined {is_repeat.sum()} repeats of an earlier molecule ({some_lines(lines[is_repeat])}); "
            f"stereoisomers count as repeats; {in_conflict} conflicting labels, and each gets {rule}"
        )
    if not has_label.all():
        notes.append(
            f"dropped {(is_first & ~has_label).sum()} molecules whose repeats are tied between classes "
            f"({some_lines(lines[~has_label])})"
        )
    dropped = tuple(f"line {line}: {reason}" for line, reason in sorted(reasons.items()))
    return CombinedReplicates(kept, labels.y[kept], labels.tasks.take(kept) if labels.tasks else None, notes, dropped)


def _medians(values: np.ndarray, censoring: np.ndarray, molecule: np.ndarray) -> np.ndarray:
    """Return the median of each row's molecule in each task: [rows, tasks].

    Bounds count only where a molecule has no exact value. If they all point one way, the tightest is taken: ">10"
    and ">30" give 30.
    """

    def per_molecule(is_used: np.ndarray, statistic: str) -> np.ndarray:
        return pd.DataFrame(np.where(is_used, values, np.nan)).groupby(molecule).transform(statistic).to_numpy()

    exact = per_molecule(censoring == 0, "median")
    lower_bound = per_molecule(censoring > 0, "max")
    upper_bound = per_molecule(censoring < 0, "min")
    # With bounds of one kind, fmin and fmax both give that bound. With both kinds, this is their middle.
    from_bounds = (np.fmin(lower_bound, upper_bound) + np.fmax(lower_bound, upper_bound)) / 2
    return np.where(np.isnan(exact), from_bounds, exact)


def _majorities(classes: np.ndarray, molecule: np.ndarray) -> np.ndarray:
    """Return the class that most rows of each row's molecule have: [rows], with NaN for a tie or for no class."""
    votes = pd.DataFrame({"molecule": molecule, "label": classes}).value_counts().reset_index(name="votes")
    leaders = votes[votes["votes"] == votes.groupby("molecule")["votes"].transform("max")]
    winners = leaders.drop_duplicates("molecule", keep=False)
    return winners.set_index("molecule")["label"].reindex(molecule).to_numpy(float)
