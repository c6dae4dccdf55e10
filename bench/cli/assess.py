"""The command `assess`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from bench.cli.options import Smiles, Structures
from bench.errors import InputError


def assess(
    table: Annotated[Path, Argument(metavar="FILE.csv", help="With the columns member, label, and p or prediction.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("assessment"),
    label: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="True labels. Default: label. Repeatable.")
    ] = None,
    smiles: Smiles = None,
    utility: Annotated[Literal["r2"] | None, Option(help="Read a few whole numbers as numbers, not classes.")] = None,
    structures: Structures = False,
    max_leakage: Annotated[
        float | None,
        Option(metavar="X", help="Exit with 1 unless the leakage is surely under X, in each class or task."),
    ] = None,
    max_tpr: Annotated[
        float | None,
        Option(metavar="X", help="The same for the share of members found at 1% false positives, such as 0.05."),
    ] = None,
) -> None:
    """Say how much a trained model leaks, and about which graphs, from a table of its predictions."""
    if max_leakage is not None and not 0.5 < max_leakage <= 1:
        raise InputError(f"--max-leakage is an AUC, so it must be above 0.5 and at most 1, not {max_leakage}.")
    if max_tpr is not None and not 0.01 < max_tpr <= 1:
        raise InputError(
            f"--max-tpr is a share of the members, so it must be above 0.01, which guessing finds, and at most 1, "
            f"not {max_tpr}."
        )
    from bench.assessing.table import assess_table

    result, notes = assess_table(table.expanduser(), out.expanduser(), label or [], smiles, structures, utility == "r2")
    print(result, *notes, sep="\n")
    if max_leakage is not None or max_tpr is not None:
        gate = result.gate(max_leakage, max_tpr)
        print(gate)
        raise Exit(0 if gate.passed else 1)
