"""An entry's record: the only product of a run. A board is made of records and nothing else."""

from __future__ import annotations

import gzip
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bench.hashing import digest
from bench.results.columns import CELL_KEY
from bench.results.entry import figures
from bench.results.names import IF_WRAPPED, method_of, setting_of, spec_of
from bench.results.tables import Row, rows_of, table

FORMAT = 2
"""Of records, and of the output folder that holds them."""
RECORDS = "records"
OWN_TABLES = ("attacks", "runs", "roc", "classes", "class_runs", "at_risk", "histograms", "costs")


@dataclass(frozen=True, eq=False)
class Record:
    entry: Row
    """Its row of the leaderboard, without what depends on other entries. It lacks the keys that are empty."""
    rows: Mapping[str, list[Row]]
    """Of OWN_TABLES, without the columns that name the entry."""
    about: Mapping[str, Any]
    """What measured it: the `protocol`, all `attacks` asked for, the suite, command, libraries and date."""
    scores: bytes = b""
    """Its rows of `scores`, packed. They are large, and a board needs none."""

    @classmethod
    def of(cls, entry: Row, tables: Mapping[str, pd.DataFrame], about: Mapping[str, Any], scores: bytes) -> Record:
        """With the figures that follow from its tables."""
        frames = {name: table(name, tables.get(name, [])) for name in OWN_TABLES}
        entry, frames["classes"] = figures(entry, frames["runs"], frames["attacks"], frames["class_runs"])
        rows = {name: rows_of(frame.drop(columns=CELL_KEY)) for name, frame in frames.items()}
        return cls(rows_of(table("leaderboard", [entry]))[0], rows, about, scores)

    def __str__(self) -> str:
        return ", ".join(self.names.values())

    @property
    def names(self) -> dict[str, str]:
        return {key: self.entry[key] for key in CELL_KEY}

    @property
    def workload(self) -> tuple[str, str]:
        return self.entry["dataset"], self.entry["model"]

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """The same for the same parameters and code, under any label."""
        return *self.workload, setting_of(self.entry["defense"], self.entry["params"]), self.entry["defense_hash"]

    @property
    def failed(self) -> bool:
        return "failed" in self.entry.get("flags", "")

    def figure(self, column: str) -> float:
        return self.entry.get(column, float("nan"))

    def table(self, name: str) -> pd.DataFrame:
        return stacked(name, [self])

    @cached_property
    def attacks(self) -> pd.DataFrame:
        return self.table("attacks")

    @cached_property
    def runs(self) -> pd.DataFrame:
        return self.table("runs")

    def differences(self, protocol: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """The settings, other than attacks, that keep it from being ranked with entries of that protocol."""
        own = self.about["protocol"]
        both = {key: (own.get(key), protocol.get(key)) for key in {**own, **protocol} if key != "attacks"}
        return {key: pair for key, pair in both.items() if pair[0] != pair[1]}

    def comparable(self, other: Record) -> bool:
        return self.entry["protocol"] == other.entry["protocol"] or not self.differences(other.about["protocol"])

    def lacks(self, attacks: Iterable[str]) -> list[str]:
        """Of attacks as a protocol names them, by their parameters and code."""
        return [name for name in attacks if not {name, name.removesuffix(IF_WRAPPED)} & {*self.about["attacks"]}]

    def other_code(self, attacks: Iterable[str]) -> set[str]:
        """Of such attacks, the SPECs of those that it had with other code."""
        own, others = ({name.removesuffix(IF_WRAPPED) for name in each} for each in (self.about["attacks"], attacks))
        return set(map(spec_of, others - own)) & set(map(spec_of, own))

    def without_structures(self) -> Record:
        at_risk = [{key: value for key, value in row.items() if key != "smiles"} for row in self.rows["at_risk"]]
        return replace(self, rows={**self.rows, "at_risk": at_risk})

    def files(self) -> dict[str, bytes]:
        """By path within the output folder. Names that differ only in their marks get different digests."""
        words = re.sub(r"\W+", "_", " ".join([*self.workload, method_of(self.entry["defense"])]), flags=re.ASCII)
        stem = f"{RECORDS}/{words[:80]}-{digest(self.names)[:8]}"
        text = json.dumps({"format": FORMAT, "entry": self.entry, "about": self.about, "rows": self.rows})
        record = {f"{stem}.json.gz": gzip.compress(text.encode(), compresslevel=6, mtime=0)}
        return ({f"{stem}.scores.gz": self.scores} if self.scores else {}) | record

    @classmethod
    def parse(cls, content: bytes, scores: bytes) -> Record:
        given = json.loads(gzip.decompress(content))
        if given["format"] != FORMAT:
            raise ValueError(f"it is not in format {FORMAT}. Upgrade Leakboard to read it")
        return cls(given["entry"], {name: given["rows"][name] for name in OWN_TABLES}, given["about"], scores)


def stacked(name: str, records: Iterable[Record]) -> pd.DataFrame:
    """One of OWN_TABLES, with the rows of all these entries."""
    return table(name, [names | row for record in records for names in [record.names] for row in record.rows[name]])


def by_workload(records: Iterable[Record]) -> dict[tuple[str, str], list[Record]]:
    groups: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        groups.setdefault(record.workload, []).append(record)
    return groups
