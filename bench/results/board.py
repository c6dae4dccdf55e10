"""A board: its entries' records, and the tables that follow from setting them side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from bench.results.earlier_protocols import as_read_today
from bench.results.guarantees import guarantees_table
from bench.results.method_tables import methods_table, overall_table
from bench.results.names import setting_of
from bench.results.ranks import ranked_rows
from bench.results.record import Record, by_workload, stacked
from bench.results.tables import Row, scores_file, table, unpacked
from bench.results.workload import Workload


class Results:
    """The results of a board, with one DataFrame for each of its CSV files. docs/columns.md describes them.

    Args:
        records: One record for each entry.

    Attributes:
        records: The records as they are stored, grouped by workload.
        workloads: The entries that are ranked together, by their dataset and model.
    """

    def __init__(self, records: Iterable[Record]) -> None:
        stored = by_workload(records)
        self.records = [record for group in stored.values() for record in group]

        self.workloads: dict[tuple[str, str], Workload] = {}
        self._ranked_records: list[Record] = []
        rows: list[Row] = []
        for key, group in stored.items():
            base = common_protocol(group)
            comparable = [as_read_today(under_protocol_of(base, record)) for record in group]
            self.workloads[key] = Workload(comparable, place=sorted(stored).index(key))
            self._ranked_records += comparable
            rows += ranked_rows(comparable, self.workloads[key])

        self.leaderboard = table("leaderboard", rows)
        self.attacks = stacked("attacks", self._ranked_records)
        self.runs = stacked("runs", self._ranked_records)
        self.roc = stacked("roc", self._ranked_records)
        self.classes = stacked("classes", self._ranked_records)
        self.class_runs = stacked("class_runs", self._ranked_records)
        self.at_risk = stacked("at_risk", self._ranked_records)
        self.histograms = stacked("histograms", self._ranked_records)
        self.blocks = stacked("blocks", self._ranked_records)
        self.costs = stacked("costs", self._ranked_records)

    @cached_property
    def methods(self) -> pd.DataFrame:
        """The table `methods.csv`: each method's protection on each workload."""
        return methods_table(self.workloads, self.leaderboard, self._descriptions)

    @cached_property
    def pooled(self) -> dict[tuple[str, str], Workload]:
        """The workloads that `overall` rests on. Those of an earlier protocol are never pooled with later ones."""
        versions = self.leaderboard.groupby(["dataset", "model"]).protocol_version.max()
        return {key: workload for key, workload in self.workloads.items() if versions[key] == versions.max()}

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The table `overall.csv`: each method's protection over all workloads. It is empty if there is only one."""
        return overall_table(self.pooled, self.leaderboard, self._descriptions)

    @cached_property
    def guarantees(self) -> pd.DataFrame:
        """The table `guarantees.csv`: the entries whose epsilon is small enough to guarantee something."""
        return guarantees_table(self.leaderboard)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The table `scores.csv.gz`: every attack's score for every graph and target."""
        return unpacked(scores_file([record.scores for record in self.records]))

    @cached_property
    def _descriptions(self) -> dict[str, dict[str, str]]:
        """The titles, summaries and sources of the defenses and attacks by their names. The latest record's count."""
        descriptions: dict[str, dict[str, str]] = {"titles": {}, "summaries": {}, "sources": {}}
        for record in sorted(self.records, key=lambda record: record.about.get("date", "")):
            for key, texts in descriptions.items():
                texts.update(record.about.get(key, {}))
        return descriptions

    @cached_property
    def about(self) -> dict[str, Any]:
        """The suite, the protocols, the datasets and the libraries' versions, as datapackage.json has them."""
        records = sorted(self._ranked_records, key=lambda record: record.about.get("date", ""))

        def distinct(key: str) -> list[str]:
            return list(dict.fromkeys(record.about[key] for record in records if record.about.get(key)))

        suites = distinct("suite")
        descriptions = distinct("description")
        has_one_description = descriptions and (len(suites) == 1 or len(descriptions) == 1)
        return {
            "suite": " + ".join(suites),
            "description": descriptions[-1] if has_one_description else "",
            "commands": distinct("command"),
            "protocols": {record.entry["protocol"]: record.about["protocol"] for record in records},
            "datasets": {record.entry["dataset"]: record.about.get("dataset", {}) for record in records},
            **self._descriptions,
            "device": " + ".join(distinct("device")),
            "libraries": records[-1].about.get("libraries", {}),
        }


def common_protocol(records: Sequence[Record]) -> Record:
    """Return the record of a workload whose protocol has the most attacks that every entry was given."""

    def merit(record: Record) -> tuple[bool, int]:
        attacks = record.about["protocol"]["attacks"]
        others = [each for each in records if not each.failed and each.entry["protocol"] != record.entry["protocol"]]
        all_have_them = not any(other.lacks(attacks) for other in others)
        return all_have_them, len(attacks)

    return max(records, key=merit)


def under_protocol_of(base: Record, record: Record) -> Record:
    """Return the record under the protocol of `base`. Its attacks beyond that protocol then count as adaptive."""
    if record.entry["protocol"] == base.entry["protocol"]:
        return record
    protocol = base.about["protocol"]
    attacks = [row | {"adaptive": beyond(row, protocol)} for row in record.rows["attacks"]]
    return replace(
        record,
        entry=record.entry | {"protocol": base.entry["protocol"]},
        about={**record.about, "protocol": protocol},
        rows={**record.rows, "attacks": attacks},
    )


def beyond(attack: Row, protocol: dict[str, Any]) -> bool:
    """Tell whether a protocol lacks the attack of this row of `attacks.csv`."""
    setting = setting_of(attack["attack"], attack["params"])
    return not any(name.startswith(setting) for name in protocol["attacks"])
