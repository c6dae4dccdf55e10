"""`assess`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def assess(
    table: Annotated[Path, Argument(metavar="FILE.csv", help="With the columns member, label, and p or p_CLASS.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("assessment"),
) -> None:
    """Say how much a trained model leaks, and about which graphs, from a table of its predictions."""
    from bench.assessing.table import assess_table

    result, notes = assess_table(table.expanduser(), out.expanduser())
    print(result, *notes, sep="\n")
