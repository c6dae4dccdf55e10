"""Write an output folder, so that its files change together or not at all."""

from collections.abc import Mapping
from pathlib import Path

from bench.errors import MachineError
from bench.files import write_together
from bench.report.page import FIGURE_MARK, report_files
from bench.results.tables import FILES, Results, table_files

LOG = "run.log"


def write_output(results: Results, folder: Path, log: str = "") -> None:
    """The tables and the report. Files of an earlier board that this one lacks are removed."""
    files = table_files(results)
    if _holds(folder, files) and _report_is_current(folder):
        _write(folder, {LOG: log.encode()}, [])
    else:
        _write(
            folder,
            files | report_files(results, {}) | {LOG: log.encode()},
            [folder / FILES["scores"], *_figures(folder)],
        )


def redraw(results: Results, folder: Path) -> None:
    """The report alone. The tables stay as the user saved them."""
    earlier = _figures(folder)
    _write(folder, report_files(results, {f"figures/{path.name}": path.read_bytes() for path in earlier}), earlier)


def _figures(folder: Path) -> list[Path]:
    files = [path for path in folder.glob("figures/*") if path.suffix in (".png", ".pdf") and path.is_file()]
    return [path for path in files if FIGURE_MARK.encode() in path.read_bytes()]


def _holds(folder: Path, files: Mapping[str, bytes]) -> bool:
    return all((folder / name).is_file() and (folder / name).read_bytes() == content for name, content in files.items())


def _report_is_current(folder: Path) -> bool:
    """Drawing would be most of a fully stored run. The tables are renamed into place before the report."""
    report = [folder / name for name in ("figures", "report.html", "leaderboard.md", "leaderboard.tex")]
    tables = (folder / "datapackage.json").stat().st_mtime_ns
    return all(path.exists() and path.stat().st_mtime_ns >= tables for path in report)


def _write(folder: Path, files: Mapping[str, bytes], earlier: list[Path]) -> None:
    paths = {folder / name: content for name, content in files.items()}
    try:
        write_together(paths)
        for path in set(earlier) - set(paths):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise MachineError(f"Cannot write to {folder}: {error}.") from None
