"""Keep a board current: find the entries of a plan that it lacks or that have gone stale, and merge each in."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from bench.errors import InputError
from bench.hashing import fingerprint
from bench.protocol.cell import Cell, Group
from bench.protocol.plan import Plan
from bench.results.assembling import keeping, only
from bench.results.merging import identity, merge
from bench.results.protocols import Protocol, missing, other_code, same_but_attacks
from bench.results.reading import read_results
from bench.results.tables import FILES, Results


def _with_extras(cell: Cell) -> Protocol:
    return replace(cell.group, attacks=(*cell.group.attacks, *cell.extra_attacks)).protocol


class Update:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._folder = folder
        self.board = read_results(folder) if (folder / FILES["leaderboard"]).exists() else None
        self.outdated: list[Group] = []
        """The groups that the board measured another way. All their rows go."""
        for cell in {cell.group: cell for cell in plan.cells}.values():
            self._examine(cell)
        self.cells = [cell for cell in plan.cells if self._is_stale(cell)]

    def _rows(self, group: Group) -> pd.DataFrame:
        assert self.board
        board = self.board.leaderboard
        return board[(board.dataset == group.dataset) & (board.model == group.model_name)]

    def _own_rows(self, cell: Cell) -> pd.DataFrame:
        """Under its label, or spelt another way."""
        rows, wanted = self._rows(cell.group), identity(cell.label, cell.params)
        return rows.loc[
            [r.Index for r in rows.itertuples() if r.defense == cell.label or identity(r.defense, r.params) == wanted]
        ]

    def _drop(self, rows: pd.DataFrame) -> None:
        assert self.board
        rest = self.board.leaderboard.drop(rows.index)
        self.board = keeping(self.board, rest) if len(rest) else None

    def _examine(self, cell: Cell) -> None:
        group = cell.group
        if not self.board or (rows := self._rows(group)).empty or rows.protocol.iloc[0] == fingerprint(group.protocol):
            return
        theirs = self.board.about.get("protocols", {}).get(rows.protocol.iloc[0])
        if theirs is None or not same_but_attacks(theirs, group.protocol) or other_code(theirs, _with_extras(cell)):
            self.outdated.append(group)
            return self._drop(rows)
        run = pd.DataFrame(
            [(attack.label, attack.identity[1]) for attack in (*group.attacks, *cell.extra_attacks)],
            columns=["attack", "params"],
        )
        if lacking := missing(run, theirs):
            raise InputError(
                f"The board in {self._folder} ran attacks on {group.dataset} that this run lacks, so new rows would "
                f"look safer than they are. Add each with --attack: {', '.join(lacking)}."
            )

    def _is_stale(self, cell: Cell) -> bool:
        if not self.board or (rows := self._own_rows(cell)).empty:
            return True
        row = rows.iloc[0]
        same = (row.defense_hash, identity(row.defense, row.params)) == (cell.hash, identity(cell.label, cell.params))
        return not same or "failed" in row["flags"] or bool(missing(only(self.board.attacks, rows), _with_extras(cell)))

    def add(self, cell: Cell, entry: Results) -> Results:
        """The board with this entry in place of its earlier row."""
        if self.board:
            self._drop(self._own_rows(cell))
        if self.board:
            self._adopt_protocol(cell.group)
            merged = merge({str(self._folder): self.board, "this run": entry})[0]
            joined = {key: merged.about[key] for key in ("protocols", "datasets", "summaries")}
            entry = replace(merged, about=entry.about | joined)
        self.board = entry
        return entry

    def _adopt_protocol(self, group: Group) -> None:
        """Until every row has the suite's attacks, the board keeps its protocol and the further ones are `adaptive`."""
        assert self.board
        rows, board, name = self._rows(group), self.board, fingerprint(group.protocol)
        if not any(missing(only(board.attacks, rows.loc[[i]]), group.protocol) for i in rows.index):
            board.leaderboard.loc[rows.index, "protocol"] = name
            board.about.setdefault("protocols", {})[name] = group.protocol
