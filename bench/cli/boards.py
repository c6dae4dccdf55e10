"""The subcommands that need only output folders."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Output folders of runs.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the merged board goes.")],
) -> None:
    """Rank the entries of several boards together, without running them again."""
    from bench.cli.terminal import show_board
    from bench.files import require_writable
    from bench.report.output import write_output
    from bench.results import merging
    from bench.results.reading import read_results

    results, notes = merging.merge({str(folder): read_results(folder) for folder in folders})
    require_writable(out, "the output folder")
    for note in notes + write_output(results, out):
        print(note)
    show_board(results, out)


def report(folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")]) -> None:
    """Draw the report, the figures and the Markdown and LaTeX tables again from the CSV files."""
    from bench.files import require_writable
    from bench.report.output import redraw
    from bench.results.reading import read_results

    results = read_results(folder)
    require_writable(folder, "the output folder")
    for note in redraw(results, folder):
        print(note)
    print(f"Wrote {folder / 'report.html'}.")


def compare(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")],
    first: Annotated[str, Argument(metavar="A", help="A method, such as dropout, or an entry: 'dropout(p=0.5)'.")],
    second: Annotated[str, Argument(metavar="B", help="Another.")],
) -> None:
    """Give the paired differences between two methods or entries, and say whether they are real."""
    from bench.results import comparing
    from bench.results.reading import read_results

    print(*comparing.compare(read_results(folder), first, second), sep="\n")
