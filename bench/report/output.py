"""Write a board to its output folder. Each function returns sentences that the user should see."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from bench.errors import InputError, MachineError
from bench.report.folder import Folder
from bench.report.page import PAGE, report_files
from bench.results.board import Results
from bench.results.files import board_files, read_records
from bench.results.record import RECORDS, Record
from bench.results.tables import FILES, PACKAGE
from bench.sheets import listed

LOG = "run.log"
LOCK = ".lock"
MOST_KEPT_CURRENT = 24
"""The tables and page of a board with more entries are slow to make, and wait for the end of a run."""
_TABLE_FILES = (*FILES.values(), PACKAGE)

Change = Callable[[list[Record]], Sequence[Record]]


@contextmanager
def _locked(path: Path) -> Iterator[Folder]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / LOCK):
            yield Folder(path)
    except OSError as error:
        raise MachineError(f"Cannot write to {path}: {error}.") from None


def records_in(path: Path, *, needed: bool) -> list[Record]:
    """If they are not `needed`, files that are no board are taken for the user's own, and are kept as such."""
    try:
        return read_records(path)
    except InputError:
        if needed:
            raise
        return []


def _key(record: Record) -> str:
    return repr((record.identity, record.names, record.entry["protocol"], record.about["attacks"], record.failed))


class Output:
    """An output folder, which other runs may be writing to as well."""

    def __init__(self, path: Path, *, structures: bool = False, update: bool = False, brief: bool = False) -> None:
        self._path, self._structures, self._update, self._brief = path, structures, update, brief
        self._kept: set[tuple[str, ...]] = set()
        self._modes: dict[Path, int] = {}
        self._begun = False

    def add(self, change: Change, log: str) -> list[str]:
        """Save while a run goes on. The first save settles what goes, so later ones mostly just add a record."""
        with _locked(self._path) as folder:
            if self._begun and len(before := records_in(self._path, needed=self._update)) >= MOST_KEPT_CURRENT:
                had, now = ({_key(record): record for record in each} for each in (before, change(before)))
                if had.keys() <= now.keys():
                    new = (now[key] if self._structures else now[key].without_structures() for key in now.keys() - had)
                    files = {name: content for record in new for name, content in record.files().items()}
                    return folder.write(files | {LOG: log.encode()})
        self._begun = True
        return self.save(change, log, final=False)[1]

    def save(self, change: Change, log: str = "", *, final: bool = True) -> tuple[Results, list[str]]:
        """`change` makes the new records from those there now. Figures are slow to draw, and wait for the `final`."""
        with _locked(self._path) as folder:
            before = records_in(self._path, needed=self._update)
            results = Results(change(before))
            shown = _shown(results, self._structures)
            files, figures = board_files(shown, self._brief), _figures(folder)
            whole = PAGE in folder.written and all(map(folder.untouched, folder.written))
            if whole and (figures or not final) and all(folder.holds(*file) for file in files.items()):
                return results, folder.write({LOG: log.encode()} if log else {})  # drawing is most of a stored run
            self._modes |= {self._path / name: (self._path / name).stat().st_mode for name in figures}
            files |= report_files(shown, set(files) & set(_TABLE_FILES), drawn=final, brief=self._brief)
            files[LOG] = log.encode()
            earlier = [f"{RECORDS}/{path.name}" for path in self._path.glob(f"{RECORDS}/*.gz")] + [*_TABLE_FILES]
            lost = self._lost(before, results.records)
            notes = folder.write(files, [*earlier, *figures], keep=[*earlier, PAGE, LOG] if lost else ())
            for path in filter(Path.exists, self._modes):
                path.chmod(self._modes[path])
        if lost:
            advice = [] if self._update else ["Use --update to add to a board."]
            return results, [
                " ".join([f"This board lacks entries that {self._path} had: {listed(lost, 8)}.", *notes, *advice])
            ]
        return results, notes

    def _lost(self, before: Sequence[Record], after: Sequence[Record]) -> list[str]:
        """An entry is also lost if it is now measured another way, with other code or with fewer attacks.

        The earlier board is kept whole when the first is lost, and need not be kept again for the others.
        """
        now, whole = {r.identity: r for r in after if not r.failed}, [r for r in before if not r.failed]
        lost = [
            str(record)
            for record in whole
            if (*record.identity, record.entry["protocol"]) not in self._kept
            and not (
                (new := now.get(record.identity)) and new.comparable(record) and not new.lacks(record.about["attacks"])
            )
        ]
        if lost:
            self._kept |= {(*record.identity, record.entry["protocol"]) for record in whole}
        return lost


def redraw(results: Results, path: Path, *, structures: bool = False) -> list[str]:
    """The report alone. The tables stay as the user saved them."""
    shown = _shown(results, structures)
    with _locked(path) as folder:
        return folder.write(report_files(shown, [n for n in _TABLE_FILES if (path / n).exists()]), _figures(folder))


def _shown(results: Results, structures: bool) -> Results:
    if structures or not results.at_risk.smiles.str.len().any():
        return results
    return Results(record.without_structures() for record in results.records)


def _figures(folder: Folder) -> list[str]:
    return [name for name in folder.written if name.startswith("figures/") and (folder.path / name).is_file()]
