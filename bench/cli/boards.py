"""The subcommands that need only output folders."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli.options import Structures


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Output folders of runs.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the merged board goes.")],
    structures: Structures = False,
    brief: Annotated[bool, Option("--brief", help="Leave out the large tables and the PDF figures.")] = False,
) -> None:
    """Rank the entries of several boards together, without running them again."""
    from bench.cli.terminal import show_board
    from bench.files import require_writable
    from bench.report.output import Output
    from bench.results import merging
    from bench.results.files import read_results

    results, notes = merging.merge({str(folder): read_results(folder) for folder in folders})
    require_writable(out, "the output folder")
    for note in notes + Output(out, structures=structures, brief=brief).save(lambda _: results.records)[1]:
        print(note)
    show_board(results, out)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")], structures: Structures = False
) -> None:
    """Draw the report, the figures and the Markdown and LaTeX tables again from the folder's records.

    Given a folder of boards, write an index.html that leads to them.
    """
    from bench.files import require_writable
    from bench.report.folder import Folder
    from bench.report.index import INDEX, index
    from bench.report.output import redraw
    from bench.report.page import PAGE
    from bench.results.files import read_records, read_results

    pages = [] if read_records(folder) else sorted(folder.glob(f"*/{PAGE}"))
    boards = {path.name: read_results(path) for path in [page.parent for page in pages] or [folder]}
    require_writable(folder, "the output folder")
    if pages:
        notes = Folder(folder).write({INDEX: index(boards).encode()})
    else:
        notes = redraw(boards[folder.name], folder, structures=structures)
    print(*notes, f"Wrote {folder / (INDEX if pages else PAGE)}.", sep="\n")


def compare(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")],
    first: Annotated[str, Argument(metavar="A", help="A method, such as dropout, or an entry: 'dropout(p=0.5)'.")],
    second: Annotated[str, Argument(metavar="B", help="Another.")],
    without: Annotated[list[str] | None, Option(metavar="DATASET", help="One to leave out. Repeatable.")] = None,
) -> None:
    """Give the paired differences between two methods or entries, and say whether they are real."""
    from bench.results import comparing
    from bench.results.files import read_results

    print(*comparing.compare(read_results(folder), first, second, without or ()), sep="\n")
