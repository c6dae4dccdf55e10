"""Rank the entries of several boards together, without running anything."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bench.errors import InputError
from bench.results.assembling import MEASURED, assemble, only
from bench.results.columns import ATTACK_KEY, CELL_KEY, TABLES
from bench.results.protocols import beyond, require_joinable
from bench.results.ranking import names_in
from bench.results.tables import Results, stacked_scores, table

_GROUP = ["dataset", "model"]
_ENTRY = [*_GROUP, "identity"]


def merge(boards: Mapping[str, Results]) -> tuple[Results, list[str]]:
    """The merged tables, and notes. Of identical entries the first is kept, with any further attacks of the others.

    For each dataset and model, the first board that has it sets the protocol.
    """
    cells = pd.concat([results.leaderboard.assign(board=name) for name, results in boards.items()], ignore_index=True)
    cells["identity"] = [identity(row.defense, row.params) + row.defense_hash for row in cells.itertuples()]
    _require_comparable(cells, boards)
    cells["protocol"] = cells.groupby(_GROUP).protocol.transform("first")
    cells["failed"] = cells["flags"].str.contains("failed")
    cells = cells[~cells.failed | cells.groupby(_ENTRY).failed.transform("all")]
    cells["kept"] = cells.groupby(_ENTRY).defense.transform("first")
    notes = [
        f"{same.defense.iloc[0]} ({dataset}, {model}) has other figures in {same.board.iloc[-1]}; "
        f"kept those of {same.board.iloc[0]}."
        for (dataset, model, _), same in cells.groupby(_ENTRY)
        if same.test_acc.nunique() > 1
    ]
    about = _about(boards, cells)
    return assemble(cells.drop_duplicates(_ENTRY), about, **_gathered(boards, cells, about["protocols"])), notes


def identity(spec: str, params: str) -> str:
    """The same however the SPEC was spelt."""
    return json.dumps([names_in(spec), json.loads(params)], sort_keys=True)


def _require_comparable(cells: pd.DataFrame, boards: Mapping[str, Results]) -> None:
    abouts = {name: results.about for name, results in boards.items()}
    for (dataset, model), group in cells.groupby(_GROUP):
        first = group.iloc[0]
        for index, row in group[group.protocol != first.protocol].iterrows():
            require_joinable(first, row, only(boards[row.board].attacks, group.loc[[index]]), abouts)
        if "none" not in set(group.defense):
            raise InputError(f"No board has the entry none for {dataset} with {model}, and ranks depend on it.")
    for (_, _, defense), same in cells.groupby(CELL_KEY):
        if len(versions := same.drop_duplicates("identity")) > 1:
            what = "parameters" if versions.defense_hash.nunique() == 1 else "code"
            raise InputError(
                f"{defense} has different {what} in {' and '.join(versions.board)}. Rename one and run it again."
            )


def _gathered(boards: Mapping[str, Results], cells: pd.DataFrame, protocols: Mapping[str, Any]) -> dict[str, Any]:
    """The measured tables. Each attack's rows come from the first board that ran it on the entry."""

    def rows(name: str) -> list[pd.DataFrame]:
        frames = (getattr(results, name).assign(board=board) for board, results in boards.items())
        joined = (frame.merge(cells[[*CELL_KEY, "board", "kept", "protocol"]]) for frame in frames)
        return [frame.assign(defense=frame.kept) for frame in joined]

    attacks = pd.concat(rows("attacks"), ignore_index=True)
    attacks["setting"] = [identity(row.attack, row.params) for row in attacks.itertuples()]
    attacks = attacks.drop_duplicates([*CELL_KEY, "pool", "setting"]).drop_duplicates(ATTACK_KEY)
    for protocol in set(attacks.protocol) & set(protocols):
        own = attacks.protocol == protocol
        attacks.loc[own, "adaptive"] = beyond(attacks[own], protocols[protocol])

    tables = {"attacks": table("attacks", attacks)}
    for name in (name for name in MEASURED if name != "attacks"):
        if "pool" in TABLES[name] or name == "histograms":
            keys = [key for key in (*ATTACK_KEY, "board") if key in TABLES[name] or key == "board"]
            parts = [frame.merge(attacks[keys].drop_duplicates()) for frame in rows(name)]
            tables[name] = stacked_scores(parts) if name == "scores" else table(name, pd.concat(parts))
            continue
        frame = pd.concat(rows(name), ignore_index=True)
        within = [*CELL_KEY, "class", "attack"] if name == "class_runs" else CELL_KEY
        tables[name] = table(name, frame[frame.board == frame.groupby(within).board.transform("first")])
    return tables


def _about(boards: Mapping[str, Results], cells: pd.DataFrame) -> dict[str, Any]:
    abouts = [results.about for results in boards.values()]
    descriptions = {str(about.get("description", "")) for about in abouts}

    def joined(key: str) -> dict[str, Any]:
        return {name: value for about in reversed(abouts) for name, value in about.get(key, {}).items()}

    return {
        "suite": " + ".join(dict.fromkeys(str(about.get("suite", "merged")) for about in abouts)),
        "description": descriptions.pop() if len(descriptions) == 1 else "",
        "protocols": {key: value for key, value in joined("protocols").items() if key in set(cells.protocol)},
        "datasets": {key: value for key, value in joined("datasets").items() if key in set(cells.dataset)},
        "summaries": joined("summaries"),
        "merged": abouts,
    }
