"""The subcommands that need only output folders. Their docstrings are their help texts."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bench.cli.options import Structures

if TYPE_CHECKING:
    from bench.results.board import Results


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The output folders of the runs to merge.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the merged leaderboard to.")],
    structures: Structures = False,
    brief: Annotated[bool, Option("--brief", help="Leave out the large tables and most figure files.")] = False,
) -> None:
    """Merge the leaderboards of several runs.

    Their entries, each of which is one setting of a defense on one dataset and model, are ranked together. Nothing is
    trained or attacked again.
    """
    from bench.cli.terminal import show_board
    from bench.files import require_lockable
    from bench.report.output import Output
    from bench.results import merging
    from bench.results.board import Results
    from bench.results.files import read_results
    from bench.results.record import Record

    out = out.expanduser()
    folders = [folder.expanduser() for folder in folders]
    boards = {str(folder): read_results(folder) for folder in folders}
    merged, notes = merging.merge(boards)
    require_lockable(out, "the output folder")

    def change(on_board: list[Record]) -> list[Record]:
        # If the output folder is also an input, an update may have added entries to it since it was read.
        entries_now = [record.entry for record in on_board]
        changed_boards = {}
        for name, results in boards.items():
            if Path(name).samefile(out) and [record.entry for record in results.records] != entries_now:
                changed_boards[name] = Results(on_board)
        if not changed_boards:
            return merged.records
        return merging.merge(boards | changed_boards)[0].records

    results, saving_notes = Output(out, structures=structures, brief=brief).save(change)
    for note in [*notes, *saving_notes]:
        print(note)
    show_board(results, out)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")], structures: Structures = False
) -> None:
    """Draw the report, the figures and the Markdown and LaTeX tables again from a run's saved results.

    Given a folder that holds the output folders of several runs, write a front page, index.html. It shows the board
    with the most methods, and leads to the others.
    """
    from bench.files import require_lockable
    from bench.report.links import PAGE
    from bench.report.output import redraw
    from bench.results.files import read_results
    from bench.results.stored import read_board

    folder = folder.expanduser()
    if any(folder.glob(f"*/{PAGE}")) and not read_board(folder).records:
        write_index(folder, {})
        return
    results = read_results(folder)
    require_lockable(folder, "the output folder")
    print(*redraw(results, folder, structures=structures), f"Wrote {folder / PAGE}.", sep="\n")


def write_index(folder: Path, opened: Mapping[str, "Results"]) -> None:
    """Write the page that leads to several boards. Each of their pages gets a link back, and nothing else changes.

    Args:
        folder: The folder that holds the boards' folders.
        opened: Any of the boards that the caller has read already, by the names of their folders.
    """
    from bench.files import require_lockable
    from bench.report.folder import PRIVATE_SUFFIX, Folder
    from bench.report.index import NO_JEKYLL, index
    from bench.report.links import INDEX, PAGE
    from bench.report.output import link_to_front_page
    from bench.results.files import read_results

    board_folders = [page.parent for page in sorted(folder.glob(f"*/{PAGE}"))]
    boards = {path.name: opened.get(path.name) or read_results(path) for path in board_folders}
    require_lockable(folder, "the output folder")
    notes = Folder(folder).write({INDEX: index(boards).encode(), NO_JEKYLL: b""})
    for name, results in boards.items():
        link_to_front_page(folder / name)
        if any(record.has_structures for record in results.records):
            notes.append(f"Warning: {folder / name} holds structures. `leakboard report {folder / name}` removes them.")
    for private in sorted(folder.glob(f"*{PRIVATE_SUFFIX}/1")):
        notes.append(f"Warning: {private.parent} holds structures. Move it away before you share {folder}.")
    print(*notes, f"Wrote {folder / INDEX}.", sep="\n")


def compare(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")],
    first: Annotated[
        str,
        Argument(
            metavar="A",
            help="A defense with all of its settings, such as dropout, or one setting, such as 'dropout(p=0.5)'.",
        ),
    ],
    second: Annotated[str, Argument(metavar="B", help="The defense or setting to compare it with.")],
    without: Annotated[
        list[str] | None,
        Option(
            metavar="DATASET",
            help="A dataset to leave out of the comparison. Repeat it for several.",
        ),
    ] = None,
) -> None:
    """Compare two defenses of a leaderboard.

    This gives the differences A minus B, from models that were trained on the same graphs. Their 95% intervals show
    whether a difference is more than luck.
    """
    from bench.results import comparison
    from bench.results.files import read_results

    print(*comparison.compare(read_results(folder.expanduser()), first, second, without or ()), sep="\n")
