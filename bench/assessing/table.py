"""`leakboard assess`: an assessment from a table of predictions, for a model that cannot be called from here."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bench.assessing.assessment import Assessment
from bench.assessing.columns import PredictionColumns, TablePredictions, label_names, unescaped
from bench.assessing.figures import assessment_of
from bench.assessing.molecules import population_of
from bench.assessing.output import passed_through, require_free, write_assessment
from bench.assessing.population import Population, distinct, dots, labelled
from bench.assessing.predictions import PredictionReader, observe_predictions, on_common_scale
from bench.assessing.probabilities import UnreadableError
from bench.assessing.subjects import AssessedModel
from bench.data import limits
from bench.data.labels import Labels, column_names_for, label_column, read_sheet_labels
from bench.data.smiles_column import find_smiles_column
from bench.errors import InputError
from bench.rates import auc
from bench.results.parsing import TRUTH
from bench.sheets import Sheet, listed, normalised_name, read_sheet

_MEMBER_WORDS = ("1.0", "1,0", "t", "member", "train", "training", "in")
_NON_MEMBER_WORDS = ("0.0", "0,0", "f", "non-member", "non_member", "nonmember", "non member", "test", "out")
_MEMBERSHIP = TRUTH | dict.fromkeys(_MEMBER_WORDS, True) | dict.fromkeys(_NON_MEMBER_WORDS, False)
_NO_SMILES = "Without a column of SMILES there are no stand-in references, and no check for repeats or a shifted split."


def assess_table(
    path: Path, out: Path, label: Sequence[str], smiles: str | None, structures: bool, numeric: bool = False
) -> tuple[Assessment, list[str]]:
    """Assess a model by a table of its predictions, and write the report.

    Args:
        path: The table. docs/assessing.md describes its columns.
        out: The folder for the report.
        label: The columns of true labels. If there are none, they are looked for.
        smiles: The column of SMILES. If it is None, one is looked for.
        structures: Whether to copy the SMILES and the other columns to the report.
        numeric: Whether labels that are a few whole numbers are numbers, and not classes.

    Returns:
        The assessment, and sentences that the user should see.

    Raises:
        InputError: If the table cannot be read in exactly one way.
    """
    require_free(out)
    expected = ("member", *column_names_for(label or ["label"]), "p", "prediction", smiles or "smiles")
    sheet = unescaped(read_sheet(path, expected=expected, most_rows=limits.TABLE_ROWS))
    sheet.load(expected)
    sides = sheet.column("member")
    molecules = sheet.column(smiles) if smiles else find_smiles_column(sheet)
    taken = [str(cells.name) for cells in (sides, molecules) if cells is not None]
    names = label_names(sheet, label, taken)
    label_headers = [str(label_column(sheet, name).name) for name in names]
    labels, predictions = _read_labels_and_predictions(sheet, names, [*taken, *label_headers], numeric)

    member = _read_membership(sheet, sides, predictions)
    labels = labels._replace(y=np.where(member.isna(), -1, labels.y))
    rows = pd.DataFrame({"line": sides.index, "member": member.eq(True).to_numpy(), "label": labels.texts()})
    if structures:
        others = sheet.cells.drop(columns=[sides.name, *label_headers, *predictions.columns])
        rows = passed_through(rows, others, None if molecules is None else molecules.name)
    population = _without_molecules(rows, labels) if molecules is None else population_of(rows, molecules, labels, path)

    values = predictions.values[population.kept]
    population = on_common_scale(population, values)
    try:
        reader = PredictionReader(population, values)
    except UnreadableError as error:
        line = sheet.lines[population.kept[error.row]]
        raise InputError(f"{path}, line {line}, in {listed(predictions.columns, 6)}: {error}.") from None
    observer = observe_predictions(population, values, reader)
    result = assessment_of(population, AssessedModel(population, observer).findings())

    notes = [
        f"The labels are from {listed(label_headers, 6)}, and the predictions from {listed(predictions.columns, 6)}."
    ]
    notes += [*sheet.notes, *labels.notes, *population.notes]
    if molecules is None:
        notes.append(_NO_SMILES)
    return result, [*notes, *write_assessment(result, out)]


def _read_labels_and_predictions(
    sheet: Sheet, names: Sequence[str], taken: Sequence[str], numeric: bool
) -> tuple[Labels, TablePredictions]:
    """Return the labels, with any class that only a column of predictions names, and the predictions for them."""
    columns = PredictionColumns(sheet, taken)
    numeric = numeric or columns.are_numbers([label_column(sheet, name) for name in names])
    labels = read_sheet_labels(sheet, names, numbers=numeric, known=columns.classes.values())
    predictions = columns.read(labels, names[0])
    if [normalised_name(name) for name in predictions.columns] == ["p"]:
        _require_positive_class(sheet, labels, predictions.values[:, 0])
    return labels._replace(names=(*labels.names, *predictions.further_classes)), predictions


def _require_positive_class(sheet: Sheet, labels: Labels, p: np.ndarray) -> None:
    """Refuse a column `p` that is clearly the probability of the first class."""
    known = ~np.isnan(p) & (labels.y >= 0)
    positive = labels.y[known] == 1
    if not positive.any() or positive.all():
        return
    standard_error = np.sqrt((len(positive) + 1) / (12 * positive.sum() * (~positive).sum()))
    if auc(p[known], positive) < 0.5 - 3 * standard_error:
        raise InputError(
            f"{sheet.path}: p is read as the probability of {labels.names[1]!r}, but is lower for those rows. "
            f"Name the column for its class: p_{labels.names[0]} or p_{labels.names[1]}."
        )


def _read_membership(sheet: Sheet, sides: pd.Series, predictions: TablePredictions) -> pd.Series:
    """Return True or False for each row, and NaN for one that has neither a side nor a prediction, such as a remark."""
    member = sides.str.casefold().map(_MEMBERSHIP)
    unreadable = member.isna() & ~np.isnan(predictions.values).all(axis=1)
    if unreadable.any():
        line = unreadable.idxmax()
        raise InputError(
            f"{sheet.path}, line {line}: {sides.name} is {sides[line]!r}, which is not 1 or 0, true or false, or train "
            "or test."
        )
    return member


def _without_molecules(rows: pd.DataFrame, labels: Labels) -> Population:
    """Return the population of a table without SMILES, in which every labelled row counts as a graph of its own."""
    usable = np.flatnonzero(labels.y >= 0)
    kept = usable[distinct(np.arange(len(usable)), rows.member.to_numpy()[usable])[0]]
    data = labelled(dots(labels.y[kept], len(labels.names)), labels, kept)
    return Population(rows, kept, False, data, np.empty((len(kept), 0)))
