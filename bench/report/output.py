"""Save a board to its output folder: its records, and the tables and the report that are made from them."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from bench.report.folder import Folder
from bench.report.index import with_link_to_front_page
from bench.report.links import FIGURES, INDEX, PAGE, REPORT_FOLDERS, WORKLOADS
from bench.report.page import report_files
from bench.report.run_log import FAILURE_START, LOG, continued_log
from bench.report.structures import WITHDRAWN_PAGE, hide_structures
from bench.results.board import Results
from bench.results.files import board_files
from bench.results.record import RECORD_SUFFIX, RECORDS, SCORES_SUFFIX, Record, scores_name
from bench.results.stored import StoredBoard, UnreadableTablesError, read_board
from bench.results.tables import FILES, PACKAGE
from bench.sheets import listed

MOST_ENTRIES_TO_REDRAW = 24
"""The tables and the page of a board with more entries than this are slow to make, and wait for the end of a run."""
_TABLE_FILES = (*FILES.values(), PACKAGE)

Change = Callable[[list[Record]], Sequence[Record]]
"""A function from the records that a folder has to those that it should have."""


class Output:
    """The output folder of one command. Other commands may be writing to the same folder.

    Args:
        path: Where the folder is. It need not exist yet.
        structures: Whether the files may hold SMILES. Without it, those of earlier commands are removed too.
        update: Whether the command adds to the board that is there, and so cannot go on if that is unreadable.
        brief: Whether to leave out the large tables, the PDF figures, and the figures that the pages draw themselves.
        secrets: The SMILES of the command's datasets, which are never written to the log.
    """

    def __init__(
        self,
        path: Path,
        *,
        structures: bool = False,
        update: bool = False,
        brief: bool = False,
        secrets: Sequence[str] = (),
    ) -> None:
        self._folder = Folder(path)
        self._structures = structures
        self._update = update
        self._brief = brief
        self._secrets = secrets
        self._has_saved = False
        # The entries, by identity and protocol, of the earlier boards that this command has copied to `replaced/`.
        self._archived: set[tuple[str, ...]] = set()
        # Figures are removed while a run goes on, and get their permissions back when they are drawn again.
        self._figure_modes: dict[Path, int] = {}

    def read(self) -> StoredBoard:
        """Read the board that the folder has now.

        Returns:
            Its records, and what is wrong with its files.

        Raises:
            InputError: If a later release wrote the folder, or this is an update and the board cannot be read at all.
        """
        try:
            return read_board(self._folder.path)
        except UnreadableTablesError as error:
            if self._update:
                raise
            return StoredBoard(problems=[str(error)], rests_on_tables=True)

    def add(self, change: Change, log: str) -> list[str]:
        """Save while a run goes on. A large board gets only its new records, unless the change removes some.

        Args:
            change: Makes the new records from those that the folder has once it is locked.
            log: All that the command has logged so far.

        Returns:
            Sentences that the user should see.

        Raises:
            InputError: As `read` does.
            MachineError: If the folder cannot be written to.
        """
        with self._folder.lock():
            board = self.read()
            records = change(board.records)
            before = {_version_key(record) for record in board.records}
            after = {_version_key(record): record for record in records}
            is_large = len(board.records) >= MOST_ENTRIES_TO_REDRAW
            only_adds = before <= after.keys() and not board.problems
            if not (self._has_saved and is_large and only_adds):
                return self._save(board, Results(records), log, final=False)
            files: dict[str, bytes] = {}
            for key, record in after.items():
                if key not in before:
                    files |= (record if self._structures else record.without_structures()).files()
            files[LOG] = self._log(log, board.records, records)
            return self._folder.write(files)

    def save(self, change: Change, log: str = "") -> tuple[Results, list[str]]:
        """Save the whole board, with its tables, its page and its figures.

        Args:
            change: Makes the new records from those that the folder has once it is locked.
            log: All that the command has logged.

        Returns:
            The board as it is now, and sentences that the user should see.

        Raises:
            InputError: As `read` does.
            MachineError: If the folder cannot be written to.
        """
        with self._folder.lock():
            board = self.read()
            results = Results(change(board.records))
            return results, self._save(board, results, log, final=True)

    def _save(self, board: StoredBoard, results: Results, log: str, *, final: bool) -> list[str]:
        """Write the records, the tables and the page of `results` over `board`, and return notes for the user.

        The earlier board is copied to `replaced/` if any of it would be lost. Figures are slow to draw, so only the
        `final` save has them.
        """
        folder = self._folder
        self._has_saved = True
        shown = _as_shown(results, self._structures)
        files = board_files(shown, self._brief)
        log_file = {LOG: self._log(log, board.records, results.records)}
        problems = [*board.problems, *self._missing_scores(board.records)]
        if not problems and self._is_current(files, final):
            return folder.write(log_file, shareable=not self._structures)

        for name in _written_in(folder, [FIGURES]):
            self._figure_modes[folder.path / name] = (folder.path / name).stat().st_mode
        files |= _report(folder, shown, set(files) & set(_TABLE_FILES), drawn=final, brief=self._brief)
        earlier_files = [*_record_files(folder), *_TABLE_FILES]
        lost = self._lost(board.records, results.records)
        # Where a record is missing or damaged, its rows in the tables may be all that is left of it.
        keeps_board = bool(lost or problems or board.rests_on_tables)
        notes = folder.write(
            files | log_file,
            remove=[*earlier_files, *_written_in(folder, REPORT_FOLDERS)],
            keep=[*earlier_files, PAGE, LOG] if keeps_board else (),
            shareable=not self._structures,
        )
        if keeps_board:
            self._archived |= {_archive_key(record) for record in board.records if not record.failed}
        for path, mode in self._figure_modes.items():
            if path.exists():
                path.chmod(mode)

        if lost:
            sentences = [f"This board lacks entries that {folder.path} had: {listed(lost, 8)}.", *notes]
            if not self._update:
                sentences.append("Use --update to add to a board.")
            notes = [" ".join(sentences)]
        return [*problems, *notes]

    def _is_current(self, files: Mapping[str, bytes], final: bool) -> bool:
        """Return whether the folder has this very board already, so that it need not be drawn again."""
        folder = self._folder
        return (
            PAGE in folder.written
            and all(folder.untouched(name) for name in folder.written)
            and not any(folder.holds(name, WITHDRAWN_PAGE) for name in [PAGE, *_written_in(folder, [WORKLOADS])])
            and (not final or bool(_written_in(folder, [FIGURES])))
            and all(folder.holds(name, content) for name, content in files.items())
            and all(name in files for name in _record_files(folder))
        )

    def _log(self, new_log: str, before: Sequence[Record], after: Sequence[Record]) -> bytes:
        path = self._folder.path / LOG
        earlier_log = path.read_text("utf-8", errors="replace") if path.is_file() else ""
        earlier_log = _without_secrets(earlier_log, self._secrets)
        new_log = _without_secrets(new_log, self._secrets)
        return continued_log(earlier_log, new_log, before, after).encode(errors="replace")

    def _missing_scores(self, records: Sequence[Record]) -> list[str]:
        """Report the scores that were deleted from `records/` and are still in the table of all scores."""
        folder = self._folder
        if not (folder.path / FILES["scores"]).exists():
            return []
        sentences = []
        for record in records:
            name = scores_name(record.file_name)
            if not record.scores and name in folder.written and not (folder.path / name).exists():
                sentences.append(f"{folder.path / name} is missing. {record} is on the board without scores.")
        return sentences

    def _lost(self, before: Sequence[Record], after: Sequence[Record]) -> list[str]:
        """Name the finished entries that go, or are now measured another way, with other code or fewer attacks.

        The earlier board is kept whole when its first entry is lost, so the others need not be reported again.
        """
        finished = {record.identity: record for record in after if not record.failed}
        lost = []
        for record in before:
            if record.failed or _archive_key(record) in self._archived:
                continue
            successor = finished.get(record.identity)
            if successor is None or not successor.measures_as_fully(record):
                lost.append(str(record))
        return lost


def redraw(results: Results, path: Path, *, structures: bool = False) -> list[str]:
    """Draw the report of a board again. The tables stay as the user saved them, but for any structures.

    Args:
        results: The board that the folder holds.
        path: Its output folder.
        structures: Whether the folder may hold SMILES. Without it, those of earlier commands are removed.

    Returns:
        Sentences that the user should see.

    Raises:
        MachineError: If the folder cannot be written to.
    """
    folder = Folder(path)
    with folder.lock():
        tables = [name for name in _TABLE_FILES if (path / name).exists()]
        files = _report(folder, _as_shown(results, structures), tables)
        return folder.write(files, remove=_written_in(folder, REPORT_FOLDERS), shareable=not structures)


def link_to_front_page(path: Path) -> None:
    """Give the page of a board that is drawn already its way back to the front page of the folder above.

    Args:
        path: The board's output folder. It is left as it is if the user has edited the page, or may not write there.

    Raises:
        MachineError: If the folder cannot be locked or written to.
    """
    if not os.access(path, os.W_OK):
        return
    folder = Folder(path)
    with folder.lock():
        if folder.untouched(PAGE):
            folder.write({PAGE: with_link_to_front_page((path / PAGE).read_bytes())})


def _report(
    folder: Folder, results: Results, table_files: Collection[str], *, drawn: bool = True, brief: bool = False
) -> dict[str, bytes]:
    """Return what `report_files` does, with a link to any front page that Leakboard wrote in the folder above."""
    files = report_files(results, table_files, drawn=drawn, brief=brief)
    if Folder(folder.path.resolve().parent).untouched(INDEX):
        files[PAGE] = with_link_to_front_page(files[PAGE])
    return files


def _as_shown(results: Results, structures: bool) -> Results:
    if structures or not any(record.has_structures for record in results.records):
        return results
    return Results(record.without_structures() for record in results.records)


def _without_secrets(log: str, secrets: Sequence[str]) -> str:
    """Hide the structures in a log. Leakboard's own messages quote none, so only a log with a failure is searched."""
    return hide_structures(log, secrets) if FAILURE_START in log else log


def _version_key(record: Record) -> str:
    """Return a key that differs between two records if one cannot stand in for the other on a board."""
    return repr((record.identity, record.names, record.entry["protocol"], record.about["attacks"], record.failed))


def _archive_key(record: Record) -> tuple[str, ...]:
    return *record.identity, record.entry["protocol"]


def _written_in(folder: Folder, subfolders: Collection[str]) -> list[str]:
    """List the files that Leakboard wrote in some of the folder's subfolders, and that are still there."""
    names = [name for name in folder.written if name.partition("/")[0] in subfolders]
    return [name for name in names if (folder.path / name).is_file()]


def _record_files(folder: Folder) -> list[str]:
    """List the records and scores in the folder, but for those that we may not read, which stay where they are."""
    names = []
    for path in sorted(folder.path.glob(f"{RECORDS}/*")):
        if path.name.endswith((RECORD_SUFFIX, SCORES_SUFFIX)) and path.is_file() and os.access(path, os.R_OK):
            names.append(f"{RECORDS}/{path.name}")
    return names
