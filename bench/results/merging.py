"""Rank the entries of several boards together, without running anything."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bench.errors import InputError
from bench.results.columns import ATTACK_KEY, CELL_KEY
from bench.results.ranking import leaderboard, names_in
from bench.results.tables import Results, table


def merge(boards: Mapping[str, Results]) -> tuple[Results, list[str]]:
    """The merged tables, and notes. Of identical entries the first is kept, with any further attacks of the others."""
    cells = pd.concat([results.leaderboard.assign(board=name) for name, results in boards.items()], ignore_index=True)
    about = _about(boards, cells)
    for (dataset, model), group in cells.groupby(["dataset", "model"]):
        _require_one_protocol(group, about["protocols"])
        if "none" not in set(group.defense):
            raise InputError(f"No board has the entry none for {dataset} with {model}, and ranks depend on it.")

    cells["identity"] = [_identity(row.defense, row.params) + row.defense_hash for row in cells.itertuples()]
    for (_, _, defense), same in cells.groupby(CELL_KEY):
        if len(versions := same.drop_duplicates("identity")) > 1:
            what = "parameters" if versions.defense_hash.nunique() == 1 else "code"
            raise InputError(
                f"{defense} has different {what} in {' and '.join(versions.board)}. Rename one and run it again."
            )

    entry = ["dataset", "model", "identity"]
    cells["failed"] = cells["flags"].str.contains("failed")
    cells = cells[~cells.failed | cells.groupby(entry).failed.transform("all")]
    cells["kept"] = cells.groupby(entry).defense.transform("first")
    notes = [
        f"{same.defense.iloc[0]} ({dataset}, {model}) has other figures in {same.board.iloc[-1]}; "
        f"kept those of {same.board.iloc[0]}."
        for (dataset, model, _), same in cells.groupby(entry)
        if same.test_acc.nunique() > 1
    ]

    def gather(name: str) -> pd.DataFrame:
        frames = [getattr(results, name).assign(board=board) for board, results in boards.items()]
        frame = pd.concat(frames, ignore_index=True).merge(cells[[*CELL_KEY, "board", "kept"]])
        return frame.assign(defense=frame.kept)

    attacks = gather("attacks")
    attacks["setting"] = [_identity(row.attack, row.params) for row in attacks.itertuples()]
    attacks = attacks.drop_duplicates([*CELL_KEY, "pool", "setting"]).drop_duplicates(ATTACK_KEY)
    runs, scores, roc = (
        table(name, gather(name).merge(attacks[[*ATTACK_KEY, "board"]])) for name in ("runs", "scores", "roc")
    )
    attacks = table("attacks", attacks)
    board = leaderboard(cells.drop_duplicates(entry), runs, attacks)
    return Results(board, attacks, runs, scores, roc, about), notes


def _identity(spec: str, params: str) -> str:
    """The same however the SPEC was spelt."""
    return json.dumps([names_in(spec), json.loads(params)], sort_keys=True)


def _require_one_protocol(group: pd.DataFrame, protocols: Mapping[str, Mapping[str, Any]]) -> None:
    distinct = group.drop_duplicates("protocol")
    if len(distinct) == 1:
        return
    first, second = distinct.iloc[0], distinct.iloc[1]
    one, other = protocols.get(first.protocol), protocols.get(second.protocol)
    if one is None or other is None:
        differences = ["their protocols differ, and without both datapackage.json files it is not known how"]
    else:
        differences = [
            _difference(key, one.get(key), other.get(key)) for key in {**one, **other} if one.get(key) != other.get(key)
        ]
    raise InputError(
        f"{first.dataset} with {first.model} is not comparable between {first.board} and {second.board}: "
        f"{'; '.join(differences)}."
    )


def _difference(key: str, one: Any, other: Any) -> str:
    if isinstance(one, list) and isinstance(other, list):
        one, other = (
            ", ".join(item for item in a if item not in b) or "nothing" for a, b in ((one, other), (other, one))
        )
        return f"`{key}` has {one} only in the first, and {other} only in the second"
    return f"`{key}` is {one} in the first and {other} in the second"


def _about(boards: Mapping[str, Results], cells: pd.DataFrame) -> dict[str, Any]:
    abouts = [results.about for results in boards.values()]
    descriptions = {str(about.get("description", "")) for about in abouts}
    protocols = {key: value for about in abouts for key, value in about.get("protocols", {}).items()}
    datasets = {key: value for about in reversed(abouts) for key, value in about.get("datasets", {}).items()}
    return {
        "suite": " + ".join(dict.fromkeys(str(about.get("suite", "merged")) for about in abouts)),
        "description": descriptions.pop() if len(descriptions) == 1 else "",
        "protocols": {key: value for key, value in protocols.items() if key in set(cells.protocol)},
        "datasets": {key: value for key, value in datasets.items() if key in set(cells.dataset)},
        "merged": abouts,
    }
