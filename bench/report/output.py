"""Write a board to its output folder. Each function returns sentences that the user should see."""

from pathlib import Path

import pandas as pd

from bench.errors import InputError
from bench.report.drawing import drawn_before
from bench.report.folder import Folder
from bench.report.page import PAGE, report_files
from bench.results.columns import CELL_KEY
from bench.results.parsing import read_table
from bench.results.tables import FILES, PACKAGE, Results, table_files
from bench.sheets import listed

LOG = "run.log"
_TABLE_FILES = (*FILES.values(), PACKAGE)


def write_output(results: Results, path: Path, log: str = "", *, continued: bool = False) -> list[str]:
    """The tables and the report, in place of any earlier board. `continued` says that this one was made from it."""
    folder, tables = Folder(path), table_files(results)
    repeating = {name: content for name, content in tables.items() if name != FILES["costs"]}
    files = tables | {LOG: log.encode()}
    # Drawing would be most of a fully stored run.
    whole = PAGE in folder.written and all(map(folder.untouched, folder.written))
    if whole and all(folder.holds(*file) for file in repeating.items()):
        return list(filter(None, [folder.write(files)]))
    earlier = _earlier_board(path)
    lost = [] if continued or earlier is None else _lost(earlier, results.leaderboard)
    stale = [*_figures(folder), *_TABLE_FILES]
    files |= report_files(results, repeating, {})
    note = folder.write(files, stale, keep=[*_TABLE_FILES, PAGE, LOG] if lost else ())
    if lost:
        note = f"This board lacks entries that {path} had: {listed(lost, 8)}. {note} Use --update to add to a board."
    return list(filter(None, [note]))


def redraw(results: Results, path: Path) -> list[str]:
    """The report alone. The tables stay as the user saved them."""
    folder = Folder(path)
    figures = {name: (path / name).read_bytes() for name in _figures(folder)}
    tables = {name for name in _TABLE_FILES if (path / name).exists()} - {FILES["costs"]}
    return list(filter(None, [folder.write(report_files(results, tables, figures), figures)]))


def _figures(folder: Folder) -> list[str]:
    """A folder of the first release has no list of its files."""
    if folder.written:
        return [name for name in folder.written if name.startswith("figures/") and (folder.path / name).is_file()]
    return [f"figures/{path.name}" for path in folder.path.glob("figures/*") if drawn_before(path)]


def _earlier_board(path: Path) -> pd.DataFrame | None:
    try:
        return read_table("leaderboard", path / FILES["leaderboard"])
    except InputError:
        return None


def _lost(earlier: pd.DataFrame, board: pd.DataFrame) -> list[str]:
    """An entry is also lost if it is now measured another way, or with other code."""

    def entries(frame: pd.DataFrame) -> list[tuple[str, ...]]:
        whole = frame[~frame["flags"].str.contains("failed")]
        return list(whole[[*CELL_KEY, "protocol", "defense_hash"]].itertuples(index=False, name=None))

    now = set(entries(board))
    return [", ".join(entry[:3]) for entry in entries(earlier) if entry not in now]
