"""A board: its entries' records, and all that follows from setting them side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.results import methods
from bench.results.entry import flag_text, on_track
from bench.results.frontier import coin_toss, protection
from bench.results.metrics import mirrored, with_interval
from bench.results.names import method_of, setting_of
from bench.results.record import Record, by_workload, stacked
from bench.results.tables import Row, scores_file, table, unpacked
from bench.results.workload import Workload

MASKING_MARGIN = 0.03
ON_CONFIDENCE = ("confidence", "loss", "mentr", "shadow_classifier", "lira", "rmia", "gradient_balance")
"""The attacks that rest on the probabilities of the unchanged graph alone."""


class Results:
    """One DataFrame for each CSV file."""

    def __init__(self, records: Iterable[Record]) -> None:
        groups = by_workload(records)
        self.records = [record for own in groups.values() for record in own]
        for key, own in groups.items():
            base = common_protocol(own)
            groups[key] = [under_protocol_of(base, record) for record in own]
        self.workloads = {key: Workload(own, sorted(groups).index(key)) for key, own in groups.items()}
        self._shown = [record for own in groups.values() for record in own]
        self.leaderboard = table(
            "leaderboard", [r for key in groups for r in _ranked(groups[key], self.workloads[key])]
        )
        self.attacks, self.runs, self.roc = (stacked(name, self._shown) for name in ("attacks", "runs", "roc"))
        self.classes, self.class_runs = stacked("classes", self._shown), stacked("class_runs", self._shown)
        self.at_risk, self.histograms = stacked("at_risk", self._shown), stacked("histograms", self._shown)
        self.costs = stacked("costs", self._shown)

    @cached_property
    def methods(self) -> pd.DataFrame:
        return methods.methods(self.workloads, self.leaderboard)

    @cached_property
    def pooled(self) -> dict[tuple[str, str], Workload]:
        """Those that `overall` rests on. Rows of an earlier protocol version are never set beside later ones."""
        versions = self.leaderboard.groupby(["dataset", "model"]).protocol_version.max()
        return {key: workload for key, workload in self.workloads.items() if versions[key] == versions.max()}

    @cached_property
    def overall(self) -> pd.DataFrame:
        return methods.overall(list(self.pooled.values()))

    @cached_property
    def scores(self) -> pd.DataFrame:
        return unpacked(scores_file([record.scores for record in self.records]))

    @cached_property
    def about(self) -> dict[str, Any]:
        """The suite, protocols, datasets and library versions, as in datapackage.json."""
        records = sorted(self._shown, key=lambda record: record.about.get("date", ""))

        def distinct(key: str) -> list[str]:
            return list(dict.fromkeys(record.about[key] for record in records if record.about.get(key)))

        suites, descriptions = distinct("suite"), distinct("description")
        return {
            "suite": " + ".join(suites),
            "description": descriptions[-1] if descriptions and 1 in (len(suites), len(descriptions)) else "",
            "commands": distinct("command"),
            "protocols": {record.entry["protocol"]: record.about["protocol"] for record in records},
            "datasets": {record.entry["dataset"]: record.about.get("dataset", {}) for record in records},
            "summaries": {k: v for record in records for k, v in record.about.get("summaries", {}).items()},
            "device": " + ".join(distinct("device")),
            "libraries": records[-1].about.get("libraries", {}),
        }


def common_protocol(records: Sequence[Record]) -> Record:
    """Of one workload, the record whose protocol has the most attacks that were run on every entry."""

    def merit(record: Record) -> tuple[bool, int]:
        attacks = record.about["protocol"]["attacks"]
        others = (r for r in records if not r.failed and r.entry["protocol"] != record.entry["protocol"])
        return not any(other.lacks(attacks) for other in others), len(attacks)

    return max(records, key=merit)


def under_protocol_of(base: Record, record: Record) -> Record:
    """The record, with the attacks that go beyond those of `base` counted as adaptive."""
    if record.entry["protocol"] == base.entry["protocol"]:
        return record
    attacks = [row | {"adaptive": beyond(row, base.about["protocol"])} for row in record.rows["attacks"]]
    entry, about = (
        record.entry | {"protocol": base.entry["protocol"]},
        {**record.about, "protocol": base.about["protocol"]},
    )
    return replace(record, entry=entry, about=about, rows={**record.rows, "attacks": attacks})


def beyond(attack: Row, protocol: dict[str, Any]) -> bool:
    """Whether the protocol lacks this row of `attacks`."""
    return not any(own.startswith(setting_of(attack["attack"], attack["params"])) for own in protocol["attacks"])


def _ranked(records: Sequence[Record], workload: Workload) -> list[Row]:
    rows = {record.entry["defense"]: _own_row(record) for record in records}
    if workload.none is None:
        return list(rows.values())
    places = {}
    for spec in workload.records:
        rows[spec] |= _against_none(rows[spec], workload)
        places[spec] = _place(rows[spec], workload)
    merits = {spec: (rows[spec]["utility"], -rows[spec]["leakage"]) for spec in places}
    for spec, own in merits.items():
        rows[spec]["rank"] = 1 + sum(other < places[spec] for other in places.values())
        rows[spec]["pareto"] = not any(m != own and m[0] >= own[0] and m[1] >= own[1] for m in merits.values())
    return sorted(rows.values(), key=lambda row: (row.get("rank", np.inf), row["defense"] != "none", row["defense"]))


def _own_row(record: Record) -> Row:
    adaptive = any(row["adaptive"] for row in record.rows["attacks"])
    return record.entry | {"flags": flag_text(record.entry.get("flags", ""), "adaptive" * adaptive)}


def _against_none(row: Row, workload: Workload) -> Row:
    record, none = workload.records[row["defense"]], workload.records["none"]
    found: Row = {}
    for name, values in (workload.by_target(row["defense"]) - workload.by_target("none")).items():
        found |= with_interval(f"{name}_diff", values, -np.inf if record.entry["utility_metric"] == "r2" else -1)
    if workload.meaningful():
        found["protection"] = round(float(protection(*workload.points([row["defense"]]))[0]), 6)
    masking = _labels_ahead(record) > np.maximum(_labels_ahead(none) + MASKING_MARGIN, 0)
    idle = record is not none and record.about.get("answers", 0) == none.about.get("answers")
    return found | {"flags": flag_text(row["flags"], "masking" * bool(masking), "no_effect" * idle)}


def _labels_ahead(record: Record) -> float:
    """The best AUC from labels, less the best from the probabilities of unchanged graphs."""
    attacks = on_track(record.attacks, record.attacks, weights=False)
    strength = mirrored(attacks.auc)
    return (
        strength[attacks.access == "labels"].max() - strength[attacks.attack.map(method_of).isin(ON_CONFIDENCE)].max()
    )


def _place(row: Row, workload: Workload) -> tuple[float, ...]:
    """By protection. Of equals, the collapsed come last, and the others by how far they fall behind the coin toss."""
    behind = float(row["leaks"])
    if workload.meaningful():
        kept, leakage, undefended = (draws[0] for draws in workload.points([row["defense"]]))
        behind = round(float(leakage[0] - coin_toss(kept[0].clip(max=1), undefended)), 6)
    return -row.get("protection", 0), "collapsed" in row["flags"], behind, -row["utility"], row["leakage"]
