"""The entries of one dataset and model, as the points from which protection and its interval are worked out.

Protection is no mean, so it has no table of targets and blocks of its own (see `intervals.py`). It gets one from those
of the utilities and leakages that it is made of. For each cell, all of those figures are *nudged* towards their values
in that cell, and the change in protection is scaled back up. An array of nudged figures starts with the measured
figure, so its shape is [1 + cells, ...].
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bench.results.blocks import highest_stored_table
from bench.results.entry import UTILITY_COLUMN, on_track, targets_of
from bench.results.frontier import frontier
from bench.results.metrics import mirrored
from bench.results.names import method_of
from bench.results.record import Record

Track = Literal["served", "weights", "tail", "worst_class"]
"""Which leakage a protection is about: that of the answers, of the weights, of the answers at 1% false positives, or
of the answers within the class or task that leaks most."""

_UTILITIES = ("utility", "weights_utility", "test_acc")

_MOST_ENTRIES = 24
"""Of a method with more entries, only those nearest to its frontier count."""

_TAIL_SHIFT = 0.5 - 0.01
"""Puts a TPR at 1% FPR on the scale of an AUC. Guessing finds 1% of the members, and a frontier takes it to be 0.5."""


class Points(NamedTuple):
    """Some entries as points of a frontier, as they were measured and with each nudge.

    Attributes:
        kept: The share of the lead of `none` over a constant answer that each entry keeps, [1 + cells, entries].
        leakage: Each entry's leakage, [1 + cells, entries].
        undefended: The leakage of `none`, [1 + cells].
    """

    kept: np.ndarray
    leakage: np.ndarray
    undefended: np.ndarray

    def measured(self) -> "Points":
        """Return the measured values alone, without the first axis."""
        return Points(self.kept[0], self.leakage[0], self.undefended[0])


class Workload:
    """The entries that are ranked together.

    Args:
        records: The records of one dataset and model.
        place: The workload's place on its board, which seeds the intervals of earlier protocols.

    Attributes:
        dataset: The dataset's name.
        records: The records that did not fail, by their SPECs.
        none: The record of the undefended model, if it is among them.
        has_blocks: Whether the records have tables of targets and blocks. Those of protocols 1 and 2 have none.
    """

    def __init__(self, records: Sequence[Record], place: int = 0) -> None:
        self.dataset = records[0].entry["dataset"]
        self.records = {record.entry["defense"]: record for record in records if not record.failed}
        self.none = self.records.get("none")
        self.has_blocks = all(record.rows["blocks"] for record in self.records.values())
        self.place = place
        self._remembered_tables: dict[str, dict[str, np.ndarray]] = {}
        self._specs_by_name: dict[str, list[str]] = {}
        for spec in self.records:
            for name in {method_of(spec), spec}:
                self._specs_by_name.setdefault(name, []).append(spec)

    def meaningful(self, track: Track = "served") -> bool:
        """Tell whether protection has a meaning here: `none` must have utility to keep, and a leak to stop."""
        none = self.none
        if none is None or none.collapsed:
            return False
        leaks = none.figure("leaks")
        if track == "weights":
            leaks = none.figure("weights_leakage_lo") > 0.5 or none.figure("weights_worst_class_leakage_lo") > 0.5
        is_useful = none.figure("utility") > none.figure("trivial_utility")
        return bool(leaks and is_useful and self.leakage("none", track) > 0.5)

    def entries(self, method: str, track: Track = "served") -> list[str]:
        """Return the SPECs of a method's entries that have a figure on the track. `method` may also be one SPEC."""
        named = self._specs_by_name.get(method, [])
        return [spec for spec in named if not np.isnan(self.leakage(spec, track))]

    def leakage(self, spec: str, track: Track) -> float:
        """Return the leakage by which an entry is judged on a track, or NaN if it has none."""
        record = self.records[spec]
        if track == "weights":
            return record.weights_highest_leakage
        if track == "tail":
            return np.maximum(record.figure("tpr_at_1pct_fpr") + _TAIL_SHIFT, 0.5)
        if track == "worst_class" and self.has_blocks:
            return record.figure("worst_class_leakage")
        if track == "worst_class":
            by_class = {row["class"]: row["leakage"] for row in record.rows["classes"]}
            return by_class.get(self.worst_class_of_none, np.nan)
        return record.figure("leakage")

    @cached_property
    def worst_class_of_none(self) -> str | None:
        """The class that is shown to leak most without a defense. Earlier protocols judge every entry by this one."""
        leaking = [row for row in self.none.rows["classes"] if row["leaks"]] if self.none else []
        return max(leaking, key=lambda row: row["leakage"])["class"] if leaking else None

    def difference(self, first: str, second: str, figure: Literal["utility", "test_acc", "leakage"]) -> np.ndarray:
        """Return the table [targets, blocks] of one entry's figure minus another's."""
        name = "served" if figure == "leakage" else figure
        return self._table(first, name) - self._table(second, name)

    def points(self, specs: Sequence[str], track: Track = "served") -> Points:
        """Return one or more entries as points of a frontier."""
        utility_name = "weights_utility" if track == "weights" else "utility"
        utilities = []
        leakages = []
        for spec in ("none", *specs):
            utility = self._table(spec, utility_name)
            utilities.append(_nudged(np.nanmean(utility), utility))
            leakages.append(_nudged(self.leakage(spec, track), self._table(spec, track)))
        return self.points_from(np.column_stack(utilities), np.column_stack(leakages))

    def points_from(self, utility: np.ndarray, leakage: np.ndarray) -> Points:
        """Make points from utilities and leakages, each [1 + cells, 1 + entries], whose first column is `none`'s."""
        assert self.none
        lead = utility - self.none.entry["trivial_utility"]
        kept = lead[:, 1:] / np.maximum(lead[:, :1], 1e-9)
        undefended = leakage[:, 0]
        leakage = leakage[:, 1:]
        above_frontier = leakage[0] - frontier(kept[0], leakage[0], undefended[0], kept[0].clip(0, 1))
        nearest = np.argsort(above_frontier, kind="stable")[:_MOST_ENTRIES]
        return Points(kept[:, nearest], leakage[:, nearest], undefended)

    def table_of(self, nudged: np.ndarray) -> np.ndarray:
        """Turn a figure that was worked out from `points`, [1 + cells], into its table [targets, blocks]."""
        shape = self._table("none", "utility").shape
        changes = (nudged[1:] - nudged[1:].mean()).reshape(shape)
        return nudged[0] + changes * np.sqrt(changes.size)

    def _table(self, spec: str, name: str) -> np.ndarray:
        """Return the table [targets, blocks] of one of `_UTILITIES` or of a track's leakage. It may be all NaN."""
        if spec not in self._remembered_tables:
            record = self.records[spec]
            tables = _stored_tables(record) if self.has_blocks else _tables_without_blocks(record)
            # The table is the strongest attack's. The entry's figure is free of the luck of picking that attack.
            tables["served"] = _with_mean(tables["served"], record.entry["leakage"])
            self._remembered_tables[spec] = tables
        tables = self._remembered_tables[spec]
        return tables.get(name, np.full_like(tables["served"], np.nan))


def _nudged(value: float, table: np.ndarray) -> np.ndarray:
    """Return a figure, and the figure moved towards each cell of its table by about one standard error, [1 + cells]."""
    is_known = ~np.isnan(table)
    mean = table[is_known].mean() if is_known.any() else 0
    steps = np.where(is_known, table - mean, 0).ravel() / np.sqrt(table.size)
    return value + np.concatenate([[0], steps])


def _with_mean(table: np.ndarray, mean: float) -> np.ndarray:
    return table - np.nanmean(table) + mean


def _stored_tables(record: Record) -> dict[str, np.ndarray]:
    """Return the tables that a record keeps, by the name of their utility or their track."""
    figures_by_track = {
        "served": ["leakage"],
        "weights": ["weights_leakage", "weights_worst_class_leakage"],
        "tail": ["tpr_at_1pct_fpr"],
        "worst_class": ["worst_class_leakage"],
    }
    if "wrapped" not in record.entry.get("flags", ""):  # Whoever has the weights then has the answers too.
        figures_by_track["weights"] += ["leakage", "worst_class_leakage"]

    tables = {}
    for track, figures in figures_by_track.items():
        table = highest_stored_table(record.rows["blocks"], *figures)
        if table is not None:
            tables[track] = table
    for name in _UTILITIES:
        table = highest_stored_table(record.rows["blocks"], name)
        if table is not None:
            tables[name] = _with_mean(table, record.figure(name))  # The figure has more decimals than the cells.
    return tables


def _tables_without_blocks(record: Record) -> dict[str, np.ndarray]:
    """Return tables of one column, [targets, 1], from the runs of the strongest attacks of an earlier protocol."""
    tables = {}
    for track, utility_name in {"weights": "weights_utility", "served": "utility"}.items():
        runs = on_track(record.runs, record.attacks, weights=track == "weights")
        if len(runs):
            strongest = mirrored(runs.groupby("attack", sort=False).auc.mean()).round(6).idxmax()
            targets = targets_of(runs[runs.attack == strongest])
            auc = targets.auc.to_numpy()[:, None]
            tables[track] = auc if np.nanmean(auc) >= 0.5 else 1 - auc
            tables[utility_name] = targets[UTILITY_COLUMN[record.entry["utility_metric"]]].to_numpy()[:, None]
            tables["test_acc"] = targets.test_acc.to_numpy()[:, None]
    return tables
