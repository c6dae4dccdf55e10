"""Join records: those of several boards, or those of a board with the record of a new run."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from bench.errors import InputError
from bench.results.board import Results, beyond, common_protocol, under_protocol_of
from bench.results.names import setting_of, spec_of
from bench.results.record import OWN_TABLES, Record, by_workload
from bench.results.tables import Row, packed, scores_file, unpacked

_TABLES_BY_ATTACK = ("attacks", "runs", "roc", "class_runs", "histograms", "blocks")


def merge(boards: Mapping[str, Results]) -> tuple[Results, list[str]]:
    """Rank the entries of several boards together.

    For each dataset and model, the first board that has it sets the protocol. Where several boards have the same
    entry, the first one's is kept, with any further attacks of the others.

    Args:
        boards: The boards in order, by the names that messages should give them.

    Returns:
        The merged board, and sentences that the user should see.

    Raises:
        InputError: If entries were measured in ways that cannot be compared, two different entries have one name, or
            a workload lacks the undefended entry.
    """
    origins: dict[Record, str] = {}
    for name, results in boards.items():
        origins |= dict.fromkeys(results.records, name)
    merged = []
    notes: list[str] = []
    for records in by_workload(origins).values():
        merged.extend(_merge_workload(records, origins, notes))
    return Results(merged), notes


def united(first: Record, second: Record) -> Record:
    """Join two records of one entry.

    Args:
        first: The record whose figures are kept.
        second: The record from which further attacks and canaries are taken.

    Returns:
        The first record, with the attacks that only the second has, and with the second's canaries if the first has
        none. It is tuned if either is. If just one of them failed, the result is the other one.
    """
    if second.failed:
        return first
    if first.failed:
        return second
    if second.entry.get("tuned"):
        first = replace(first, entry={**first.entry, "tuned": True})

    further_attacks = _further_attacks(first, second)
    takes_canaries = not first.entry.get("canaries") and bool(second.entry.get("canaries"))
    if not further_attacks and not takes_canaries:
        return first
    has_same_canaries = first.entry.get("canaries") == second.entry.get("canaries")

    def further_rows(rows: pd.DataFrame) -> pd.DataFrame:
        is_further = rows.attack.isin(further_attacks)
        if "pool" not in rows or has_same_canaries:
            return rows[is_further]
        return rows[is_further.where(rows.pool == "clean", takes_canaries)]

    tables = {name: first.table(name) for name in OWN_TABLES}
    for name in _TABLES_BY_ATTACK:
        rows = further_rows(second.table(name))
        if name == "attacks":
            rows = rows.assign(adaptive=[beyond(row, first.about["protocol"]) for row in rows.to_dict("records")])
        tables[name] = pd.concat([tables[name], rows])

    scores = first.scores
    further_scores = further_rows(unpacked(scores_file([second.scores])))
    if len(further_scores):
        scores += packed(further_scores.assign(**first.names))

    entry = dict(first.entry)
    if takes_canaries:
        entry["canaries"] = second.entry["canaries"]
    about = dict(first.about)
    about["attacks"] = sorted({*first.about["attacks"], *second.about["attacks"]})
    about["summaries"] = {**second.about.get("summaries", {}), **first.about.get("summaries", {})}
    return Record.of(entry, tables, about, scores)


def updated(records: Sequence[Record], new: Record) -> list[Record]:
    """Add the record of a new run to those of a board.

    Args:
        records: The records on the board.
        new: The new record. If it failed, an earlier record of the same entry stays in its place.

    Returns:
        The records with `new` last, and without those that it replaces or that cannot be ranked beside it.
    """
    if new.failed and any(_stands_in_for(record, new) for record in records):
        return list(records)
    kept = []
    for record in records:
        if record.workload != new.workload:
            kept.append(record)
        elif not record.comparable(new):
            continue  # It was measured with other settings, so the two cannot be ranked together.
        elif record.identity == new.identity:
            # The same entry was measured before. Its further attacks still count, unless an attack's code has changed.
            if new.failed or not record.other_code(new.about["attacks"]):
                new = united(new, record)
        elif record.names == new.names:
            continue  # The name now stands for other code.
        elif new.failed or not record.other_code(new.about["protocol"]["attacks"]):
            kept.append(record)  # Another entry stays, unless an attack that both were given has changed since.
    return [*kept, new]


def _stands_in_for(record: Record, failed: Record) -> bool:
    """Return whether this is the finished record of a defense that has failed since its code was changed."""
    code_changed = record.names == failed.names and record.identity != failed.identity
    return code_changed and record.comparable(failed) and not record.failed


def _merge_workload(records: Sequence[Record], origins: Mapping[Record, str], notes: list[str]) -> list[Record]:
    """Merge the records of one dataset and model, and add to `notes`. `origins` names the board of each record."""
    first_board = origins[records[0]]
    base = common_protocol([record for record in records if origins[record] == first_board])
    by_name: dict[str, Record] = {}
    by_identity: dict[tuple[str, ...], Record] = {}
    for record in records:
        _require_joinable(record, base, origins)
        namesake = by_name.setdefault(record.entry["defense"], record)
        _require_same_entry(namesake, record, origins)
        first = by_identity.setdefault(record.identity, record)
        if not (first.failed or record.failed) and first.figure("utility") != record.figure("utility"):
            notes.append(f"{first} has other figures in {origins[record]}; kept those of the first board.")
        by_identity[record.identity] = under_protocol_of(base, united(first, record))
    if "none" not in by_name:
        dataset, model = base.workload
        raise InputError(f"No board has the entry none for {dataset} with {model}, and ranks depend on it.")
    return list(by_identity.values())


def _require_same_entry(namesake: Record, record: Record, origins: Mapping[Record, str]) -> None:
    if namesake.identity == record.identity:
        return
    same_code = namesake.entry["defense_hash"] == record.entry["defense_hash"]
    difference = "parameters" if same_code else "code"
    raise InputError(
        f"{record.entry['defense']} has different {difference} in {origins[namesake]} and {origins[record]}. "
        "Rename one and run it again."
    )


def _require_joinable(record: Record, base: Record, origins: Mapping[Record, str]) -> None:
    """Check that the record has the settings of `base`, and at least the attacks of its protocol."""
    if record.entry["protocol"] == base.entry["protocol"]:
        return
    refusal = f"{' with '.join(record.workload)} is not comparable between {origins[base]} and {origins[record]}"
    differences = record.differences(base.about["protocol"])
    if "version" in differences:  # Another version of the protocol explains any other difference.
        differences = {"version": differences["version"]}
    if differences:
        clauses = []
        for key, (second_value, first_value) in differences.items():
            clauses.append(f"`{key}` is {first_value} in the first and {second_value} in the second")
        raise InputError(f"{refusal}: {'; '.join(clauses)}.")

    wanted = base.about["protocol"]["attacks"]
    lacking = [spec_of(attack) for attack in record.lacks(wanted)]
    if record.failed or not lacking:
        return
    edited = record.other_code(wanted)
    if edited:
        raise InputError(f"{refusal}: of their `attacks`, {min(edited)} has different code in the two.")
    raise InputError(
        f"{refusal}: the second lacks the `attacks` {', '.join(lacking)}, so it would look safer than it is. "
        f"Add them with: {_command_with_attacks(record, wanted, origins[record])}"
    )


def _command_with_attacks(record: Record, attacks: Sequence[str], folder: str) -> str:
    command = record.about.get("command", "")
    if not command.startswith("leakboard"):
        command = "leakboard run SUITE"
    flags = []
    for attack in attacks:
        flags += ["--attack", spec_of(attack)]
    return f"{command} {shlex.join([*flags, '--out', folder])}"


def _further_attacks(first: Record, second: Record) -> set[str]:
    """Return the attacks that only the second record has."""
    present = set()
    for row in first.rows["attacks"]:
        present |= _spellings(row)
    return {row["attack"] for row in second.rows["attacks"] if not present & _spellings(row)}


def _spellings(attack: Row) -> set[str]:
    """Two rows are of the same attack if they have the same label, or the same parameters under another label."""
    return {attack["attack"], setting_of(attack["attack"], attack["params"])}
