"""Read a table of SMILES and labels as graphs.

Notes and reasons go into files that are shared, so they name a row by its line and never quote its structure.
"""

import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data import limits
from bench.data.chemistry import Parser, parsing
from bench.data.label_search import PUBCHEM_LABEL, find_label_columns
from bench.data.labels import Labels, column_names_for, label_column, read_sheet_labels
from bench.data.raw import RawGraphs, TableOrigin, some_lines
from bench.data.smiles_column import smiles_column
from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.sheets import Sheet, files_in, listed, read_sheet
from bench.sheets.reading import TABLE_SUFFIXES

_TABLE_FILE = re.compile(rf"(.+)({'|'.join(map(re.escape, TABLE_SUFFIXES))})(\.gz|\.zip)?", re.IGNORECASE)
_USUAL_SMILES_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles", "smi", "mol", "structure")
_HEAVY_ATOM = re.compile(r"\[(?!\d*H\])[^][]*\]|[BCNOPSFIbcnops*]")


def table_name(path: Path) -> str | None:
    """Return a file's name without its endings if it is a table or a zip of one, and otherwise None."""
    match = _TABLE_FILE.fullmatch(path.name)
    if match:
        return match[1]
    if path.suffix.lower() == ".zip":
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            inside = files_in(archive)
            if len(inside) == 1 and _TABLE_FILE.fullmatch(inside[0]):
                return path.stem
    return None


def read_molecules(
    path: Path,
    name: str,
    *,
    label: str | Sequence[str] | None = None,
    smiles: str | None = None,
    numbers: bool = False,
    all_labels: bool = False,
) -> RawGraphs:
    """Read a table of labelled molecules.

    Args:
        path: The table.
        name: The name of the dataset.
        label: The name of each column of labels. Without it, the only column that can be a label is taken.
        smiles: The name of the column of SMILES. Without it, the column is found.
        numbers: Whether the labels are numbers, even if they are only a few whole ones.
        all_labels: Whether to take every column that can be a label, if none is named.

    Returns:
        One graph for each row that has a valid SMILES and a label.

    Raises:
        InputError: If the table cannot be read, if a column is missing or ambiguous, or if no row is usable.
    """
    label_names = [label] if isinstance(label, str) else list(label or ())
    sheet, structures = read_smiles(path, smiles, label_names)
    label_names = label_names or find_label_columns(sheet, str(structures.name), all_labels)
    column_names = [str(label_column(sheet, label_name).name) for label_name in label_names]
    if structures.name in column_names:
        raise InputError(f"{path}: the column {structures.name!r} cannot be both the SMILES and the label.")
    labels = read_sheet_labels(sheet, label_names, numbers=numbers, ignored=structures == "")
    # A row without a SMILES goes on, so that it is dropped for that reason.
    lacks_label = (labels.y < 0) & (structures != "").to_numpy()
    raw = read_structures(structures[~lacks_label], path)
    if raw is None:
        raise InputError(f"{path}: no row has both a label and a valid SMILES in the column {structures.name!r}.")

    assert raw.ids is not None and raw.rows is not None
    kept = np.flatnonzero(~lacks_label)[raw.ids]
    labels = labels.take(kept)
    unlabelled = dict.fromkeys(structures.index[lacks_label], "the label is missing or marks no result")
    found = _describe_tasks(labels.tasks) if labels.tasks else _describe_classes(labels, column_names[0])
    notes = (
        *sheet.notes,
        f"molecules are from the column {structures.name!r}, and {found}",
        *labels.notes,
        *_dropped_note(list(raw.rows.dropped), "whose SMILES cannot be parsed"),
        *_dropped_note(list(unlabelled), "without a result in the label"),
    )
    rows = raw.rows._replace(
        class_names=labels.names,
        dropped=raw.rows.dropped | unlabelled,
        every_smiles=structures.to_numpy(object),
        censoring=labels.censoring,
        assay_targets=labels.assay_targets,
    )
    return raw._replace(name=name, y=labels.y, ids=kept, notes=notes, rows=rows, tasks=labels.tasks)


def read_smiles(
    path: Path, smiles: str | None, labels: Sequence[str] = (), *, keep_empty_rows: bool = False
) -> tuple[Sheet, pd.Series]:
    """Open a table of molecules, with a header or without.

    Args:
        path: The table.
        smiles: The name of the column of SMILES, or None to find it.
        labels: The names of the labels, which help to find the header.
        keep_empty_rows: Whether empty rows are kept and a single column is allowed, as in `read_sheet`.

    Returns:
        The table, and its column of SMILES.

    Raises:
        InputError: If the table cannot be read or has no rows, or if its column of SMILES is missing or ambiguous.
    """
    expected = [*_USUAL_SMILES_NAMES, PUBCHEM_LABEL, *column_names_for(labels)]
    if smiles:
        expected.append(smiles)
    with parsing():  # without RDKit, this says what to install
        sheet = read_sheet(path, expected=expected, most_rows=limits.TABLE_ROWS, keep_empty_rows=keep_empty_rows)
    if sheet.sample.empty:
        raise InputError(f"{path} has no rows below its header.")
    return sheet, sheet.column(smiles) if smiles else smiles_column(sheet)


def is_too_large(smiles: str) -> bool:
    """Return whether a SMILES has more atoms than one molecule may have."""
    return _count_atoms(smiles) > limits.ATOMS_IN_A_MOLECULE


def read_structures(structures: pd.Series, path: Path) -> RawGraphs | None:
    """Turn a column of SMILES into graphs.

    Args:
        structures: The SMILES. The index is the line.
        path: The table that they are from, for messages.

    Returns:
        One graph of class 0 for each valid SMILES, whose `ids` are their positions in the column. None if no SMILES
        is valid.

    Raises:
        InputError: If a molecule, or all of them together, have too many atoms.
    """
    parts = []
    kept = []
    unreadable = {}
    with parsing() as parser:
        _require_size(structures, parser, path)
        for position, (line, text) in enumerate(structures.items()):
            try:
                parts.append(parser.atoms_and_bonds(parser.molecule(text)))
                kept.append(position)
            except ValueError as error:
                unreadable[line] = str(error) if text else "the SMILES is missing"
        if not parts:
            return None
        atom_codes, edges, bond_codes = parser.codes(parts)
    every_smiles = structures.to_numpy(object)
    return RawGraphs(
        path.stem,
        graph_of=np.repeat(np.arange(len(kept)), [len(atoms) for atoms, _ in parts]),
        edges=edges,
        y=np.zeros(len(kept), np.int64),
        attributes=np.empty((len(atom_codes), 0)),
        node_categories=atom_codes,
        edge_categories=bond_codes,
        ids=np.array(kept),
        rows=TableOrigin(every_smiles[kept], structures.index.to_numpy()[kept], (), unreadable, every_smiles),
    )


def _describe_tasks(tasks: Tasks) -> str:
    """Return the words of a note that say which tasks were found."""
    return f"{tasks.label_type.description} from {listed(tasks.names)}, with {(~tasks.measured).sum():,} gaps"


def _describe_classes(labels: Labels, column: str) -> str:
    """Return the words of a note that say which classes were found."""
    names = [labels.names[number] for number in np.unique(labels.y)]
    return f"the classes {listed(names, 10)} from {column!r}"


def _dropped_note(lines: list[int], reason: str) -> list[str]:
    """Return a note on the rows that are dropped for one reason, or no note if there are none."""
    if not lines:
        return []
    noun = "rows" if len(lines) > 1 else "row"
    return [f"dropped {len(lines)} {noun} {reason} ({some_lines(lines)})"]


def _count_atoms(smiles: str) -> int:
    """Count the atoms other than hydrogen in the text, because perceiving the rings of a huge molecule is slow."""
    return len(_HEAVY_ATOM.findall(smiles))


def _require_size(structures: pd.Series, parser: Parser, path: Path) -> None:
    """Raise an InputError if a molecule, or all of them together, have too many atoms."""
    lengths = structures.str.len()
    for line, text in structures[lengths > limits.ATOMS_IN_A_MOLECULE].items():
        if parser.parse_unchecked(text) is not None:
            where = f"{path}, line {line}: atoms in one molecule"
            limits.require_at_most(_count_atoms(text), limits.ATOMS_IN_A_MOLECULE, where, "Remove that row.")
    if lengths.sum() > limits.ATOMS:
        atoms = 0
        for line, text in structures.items():
            atoms += _count_atoms(text)
            limits.require_at_most(atoms, limits.ATOMS, f"Atoms in {path} up to line {line}", "Use a sample of it.")
