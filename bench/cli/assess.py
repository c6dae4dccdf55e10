"""The command `assess`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from bench.cli.options import Smiles, Structures
from bench.errors import InputError


def assess(
    table: Annotated[
        Path,
        Argument(
            metavar="FILE.csv",
            help="A table with a row for each graph. Its column member says whether the model trained on the graph, "
            "label has the true label, and p or prediction has the model's answer.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the report to.")] = Path("assessment"),
    label: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="The column of true labels. Repeat it for several tasks. The default is the column named label.",
        ),
    ] = None,
    smiles: Smiles = None,
    utility: Annotated[
        Literal["r2"] | None,
        Option(
            help="Read the labels as quantities, even if they are a few whole numbers that look like classes.",
        ),
    ] = None,
    structures: Structures = False,
    max_leakage: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Exit with the status 1 unless the leakage is shown to be under X, overall and in each class or "
            "task. Leakage is the AUC of the strongest attack: 0.5 is guessing, and 1 is certainty.",
        ),
    ] = None,
    max_tpr: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Exit with the status 1 unless the share of the training graphs that an attack finds, while it "
            "wrongly accuses 1% of the other graphs, is shown to be under X. An example is 0.05.",
        ),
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
