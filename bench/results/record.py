"""The record of an entry, which is the only product of a run. A board is made of records and nothing else.

An entry is one defense on one workload, and a workload is one dataset with one model.
"""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.hashing import digest
from bench.results.columns import CELL_KEY
from bench.results.entry import figures
from bench.results.names import IF_WRAPPED, method_of, setting_of, spec_of
from bench.results.tables import Row, rows_of, table

FORMAT = 2
"""The format of records, and of the output folder that holds them."""
RECORDS = "records"
"""The subfolder of an output folder that holds its records."""
RECORD_SUFFIX = ".json.gz"
SCORES_SUFFIX = ".scores.gz"
OWN_TABLES = ("attacks", "runs", "roc", "classes", "class_runs", "at_risk", "histograms", "costs", "blocks")
"""The tables whose rows each belong to one entry, and are stored in its record."""

_TEXTS_OF_EVERY_ENTRY = (*CELL_KEY, "params", "defense_hash", "protocol")
_MEASURED_IN_A_RUN = ("pool", "attack", "round", "quarter", "test_acc", "acc", "auc")


class LaterFormatError(ValueError):
    """A later release of Leakboard wrote the record."""


@dataclass(frozen=True, eq=False)
class Record:
    """Everything that was measured for one entry.

    Attributes:
        entry: Its row of the leaderboard, without the figures that depend on other entries, and without empty cells.
        rows: Its rows of each of `OWN_TABLES`, without the columns that name the entry.
        about: What measured it: the `protocol`, all `attacks` that were asked for, and the suite, command, libraries
            and date.
        scores: Its rows of the table `scores`, as gzipped CSV without a header. A board can be made without them.
    """

    entry: Row
    rows: Mapping[str, list[Row]]
    about: Mapping[str, Any]
    scores: bytes = b""

    @classmethod
    def of(cls, entry: Row, tables: Mapping[str, pd.DataFrame], about: Mapping[str, Any], scores: bytes) -> Record:
        """Make a record, and work out the figures that follow from its tables.

        Args:
            entry: The cells of its leaderboard row that follow from no table.
            tables: Its rows of `OWN_TABLES`, by name. A table that is missing is taken to be empty.
            about: What measured it.
            scores: Its packed scores, or no bytes.

        Returns:
            The record.
        """
        frames = {name: table(name, tables.get(name, [])) for name in OWN_TABLES}
        entry, frames["classes"] = figures(entry, frames)
        rows = {name: rows_of(frame.drop(columns=CELL_KEY)) for name, frame in frames.items()}
        [typed_entry] = rows_of(table("leaderboard", [entry]))
        return cls(typed_entry, rows, about, scores)

    @classmethod
    def parse(cls, content: bytes) -> Record:
        """Read a record from the content of its file.

        Args:
            content: What `files` gave for the name that ends in `RECORD_SUFFIX`.

        Returns:
            The record, without its scores.

        Raises:
            LaterFormatError: If a later release wrote it.
            ValueError: If it is damaged, or is no record at all.
        """
        try:
            stored = json.loads(gzip.decompress(content))
            if stored["format"] > FORMAT:
                raise LaterFormatError(f"it is in format {stored['format']}. Upgrade Leakboard to read it")
            rows = {"blocks": [], **stored["rows"]}  # Protocols 1 and 2 had no blocks.
            record = cls(stored["entry"], {name: rows[name] for name in OWN_TABLES}, stored["about"])
            well_formed = stored["format"] == FORMAT and record._is_well_formed()
        except (OSError, EOFError, zlib.error, UnicodeError, json.JSONDecodeError) as error:
            raise ValueError(f"it is damaged ({error})") from None
        except (KeyError, TypeError, AttributeError):
            well_formed = False
        if not well_formed:
            raise ValueError("it lacks parts that every record has")
        return record

    def _is_well_formed(self) -> bool:
        lists = [self.about["attacks"], self.about["protocol"]["attacks"], *self.rows.values()]
        return (
            all(isinstance(self.entry[key], str) for key in _TEXTS_OF_EVERY_ENTRY)
            and isinstance(json.loads(self.entry["params"]), dict)
            and all(isinstance(value, list) for value in lists)
            and all(isinstance(row, dict) for rows in self.rows.values() for row in rows)
            and (self.failed or bool(self.rows["attacks"] and self.rows["runs"]))
        )

    def __str__(self) -> str:
        return ", ".join(self.names.values())

    @property
    def names(self) -> dict[str, str]:
        """The dataset, the model and the defense, as the tables name them."""
        return {key: self.entry[key] for key in CELL_KEY}

    @property
    def workload(self) -> tuple[str, str]:
        """The names of the dataset and the model."""
        return self.entry["dataset"], self.entry["model"]

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """A key that is the same for the same workload, parameters and code, however the defense was spelt."""
        setting = setting_of(self.entry["defense"], self.entry["params"])
        return *self.workload, setting, self.entry["defense_hash"]

    @property
    def failed(self) -> bool:
        """Whether training, an attack or a check failed, so that the entry has no leakage."""
        return "failed" in self.entry.get("flags", "")

    @property
    def collapsed(self) -> bool:
        """Whether its utility cannot be told from that of a constant answer."""
        return "collapsed" in self.entry.get("flags", "")

    @property
    def weights_highest_leakage(self) -> float:
        """What its weights leak overall, or within their worst class or task if that is more. NaN if it has none."""
        return float(np.fmax(self.figure("weights_leakage"), self.figure("weights_worst_class_leakage")))

    @property
    def training_seconds(self) -> float:
        """The core-seconds that its targets took to train, or 0 if the record does not say."""
        return sum(row.get("training_seconds", 0) for row in self.rows["costs"])

    def has_canaries(self, count: int) -> bool:
        """Return whether the entry was measured with so many canaries. Every entry has the 0 that most runs ask for."""
        return count == 0 or self.entry.get("canaries") == count

    def figure(self, column: str) -> float:
        """Return the entry's number in this column of the leaderboard, or NaN if it has none."""
        return self.entry.get(column, float("nan"))

    def table(self, name: str) -> pd.DataFrame:
        """Return the entry's rows of the one of `OWN_TABLES` that has this name."""
        return stacked(name, [self])

    @cached_property
    def attacks(self) -> pd.DataFrame:
        """The entry's rows of the table `attacks`."""
        return self.table("attacks")

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The entry's rows of the table `runs`."""
        return self.table("runs")

    def differences(self, protocol: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Find the settings, other than attacks, that keep the entry from being ranked under another protocol.

        Args:
            protocol: The settings of the other protocol.

        Returns:
            For each setting that differs, the entry's value and the other one.
        """
        own_protocol = self.about["protocol"]
        differences = {}
        for key in {**own_protocol, **protocol}:
            if key != "attacks" and own_protocol.get(key) != protocol.get(key):
                differences[key] = (own_protocol.get(key), protocol.get(key))
        return differences

    def comparable(self, other: Record) -> bool:
        """Return whether the two entries were measured with the same settings, whatever their attacks."""
        return self.entry["protocol"] == other.entry["protocol"] or not self.differences(other.about["protocol"])

    def lacks(self, attacks: Iterable[str]) -> list[str]:
        """Find the attacks that were not run on this entry.

        Args:
            attacks: Attacks as a protocol names them, by their parameters and the hash of their code.

        Returns:
            Those of them that the entry lacks.
        """
        return attacks_lacking(attacks, self.about["attacks"])

    def other_code(self, attacks: Iterable[str]) -> set[str]:
        """Find the attacks that were run on this entry with the same parameters and different code.

        Args:
            attacks: Attacks as a protocol names them, by their parameters and the hash of their code.

        Returns:
            The SPECs of those attacks.
        """
        own_attacks = {name.removesuffix(IF_WRAPPED) for name in self.about["attacks"]}
        other_attacks = {name.removesuffix(IF_WRAPPED) for name in attacks} - own_attacks
        return set(map(spec_of, other_attacks)) & set(map(spec_of, own_attacks))

    def measures_as_fully(self, earlier: Record) -> bool:
        """Tell whether this is the earlier entry, finished under the same settings, with its attacks and canaries."""
        same_entry = self.identity == earlier.identity and self.comparable(earlier)
        has_all = not self.lacks(earlier.about["attacks"]) and self.has_canaries(earlier.entry.get("canaries", 0))
        return same_entry and has_all and not self.failed

    def supersedes(self, earlier: Record) -> bool:
        """Return whether nothing is lost if this record takes the place of the earlier one.

        Any record of the same entry supersedes a failed one. Otherwise it must repeat every figure of the earlier
        one's runs, since a second run that gives other figures is no copy of the first.
        """
        if earlier.failed:
            return self.identity == earlier.identity
        return self.measures_as_fully(earlier) and earlier._measurements() <= self._measurements()

    def _measurements(self) -> set[tuple[Any, ...]]:
        return {tuple(map(row.get, _MEASURED_IN_A_RUN)) for row in self.rows["runs"]}

    @property
    def has_structures(self) -> bool:
        """Whether it holds the SMILES of any molecule."""
        return any(row.get("smiles") for row in self.rows["at_risk"])

    def without_structures(self) -> Record:
        """Return the same record without SMILES. Its molecules are still named by their lines."""
        at_risk = []
        for row in self.rows["at_risk"]:
            at_risk.append({key: value for key, value in row.items() if key != "smiles"})
        return replace(self, rows={**self.rows, "at_risk": at_risk})

    @property
    def file_name(self) -> str:
        """The path of its file within an output folder. A digest tells apart names that differ only in punctuation."""
        names = " ".join([*self.workload, method_of(self.entry["defense"])])
        words = re.sub(r"\W+", "_", names, flags=re.ASCII)
        return f"{RECORDS}/{words[:80]}-{digest(self.names)[:8]}{RECORD_SUFFIX}"

    def content(self) -> bytes:
        """Return the content of its file, which `parse` reads. The scores are not part of it."""
        # A record of protocol 1 or 2 has no blocks, and its file must stay as it was stored.
        rows = {name: rows for name, rows in self.rows.items() if rows or name != "blocks"}
        text = json.dumps({"format": FORMAT, "entry": self.entry, "about": self.about, "rows": rows})
        return gzip.compress(text.encode(), compresslevel=6, mtime=0)

    def files(self) -> dict[str, bytes]:
        """Return its files by their paths within an output folder. The scores come first, so that they appear first."""
        files = {}
        if self.scores:
            files[scores_name(self.file_name)] = self.scores
        files[self.file_name] = self.content()
        return files


def scores_name(record_name: str) -> str:
    """Return the name of the file of scores that belongs to the record file of this name."""
    return record_name.removesuffix(RECORD_SUFFIX) + SCORES_SUFFIX


def attacks_lacking(wanted: Iterable[str], present: Iterable[str]) -> list[str]:
    """Compare two lists of attacks, each named as a protocol names it.

    Args:
        wanted: The attacks to look for. One that is only for wrapped entries is also found if every entry gets it.
        present: The attacks that were run, or will be.

    Returns:
        The wanted attacks that are not present.
    """
    names = set(present)
    return [name for name in wanted if name not in names and name.removesuffix(IF_WRAPPED) not in names]


def stacked(name: str, records: Iterable[Record]) -> pd.DataFrame:
    """Put the rows of several entries into one table.

    Args:
        name: One of `OWN_TABLES`.
        records: The entries, in the order in which their rows are wanted.

    Returns:
        The table, with the columns that name each row's entry.
    """
    rows: list[Row] = []
    for record in records:
        names = record.names
        rows.extend(names | row for row in record.rows[name])
    return table(name, rows)


def by_workload(records: Iterable[Record]) -> dict[tuple[str, str], list[Record]]:
    """Group records by their dataset and model, keeping their order."""
    groups: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        groups.setdefault(record.workload, []).append(record)
    return groups
