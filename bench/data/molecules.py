"""Read a table of SMILES and labels."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data import limits
from bench.data.chemistry import Parser, parsing
from bench.data.labels import read_classes
from bench.data.raw import Raw, Rows, some_lines
from bench.errors import InputError
from bench.sheets import Sheet, listed, read_sheet

_TABLE = re.compile(r"(.+)\.(csv|tsv|tab|txt)(\.gz)?", re.IGNORECASE)
_USUAL_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles", "smi", "mol", "structure")
_ATOM = re.compile(r"\[(?!\d*H\])[^][]*\]|[BCNOPSFIbcnops*]")
_SAMPLE_ROWS = 100


def table_name(path: Path) -> str | None:
    """The file's name without its endings, if they are a table's."""
    found = _TABLE.fullmatch(path.name)
    return found[1] if found else None


def read_molecules(path: Path, name: str, *, label: str | None = None, smiles: str | None = None) -> Raw:
    """A column that is not named is found, if only one can be meant. Rows without a molecule or label are left out."""
    with parsing() as parser:
        expected = [*_USUAL_NAMES, *filter(None, [label, smiles])]
        sheet = read_sheet(path, expected=expected, most_rows=limits.TABLE_ROWS)
        if sheet.cells.empty:
            raise InputError(f"{path} has no rows below its header.")
        if headless := [text for text in sheet.names if _is_data(text, sheet, parser) and text != smiles]:
            raise InputError(f"{path} has no header: its first row holds {headless[0]!r}. Name the columns above it.")
        structures = sheet.column(smiles or _smiles_column(sheet, parser))
        labels = sheet.column(label or _label_column(sheet, str(structures.name)))
        if labels.name == structures.name:
            raise InputError(f"{path}: the column {labels.name!r} cannot be both the SMILES and the label.")
        classes = read_classes(labels, f"{path}: the label {labels.name!r}")
    lacking = classes.y < 0
    raw = read_structures(structures[~lacking], path)
    if raw is None:
        raise InputError(f"{path}: no row has both a label and a valid SMILES in the column {structures.name!r}.")
    assert raw.ids is not None and raw.rows is not None
    kept, unreadable = np.flatnonzero(~lacking)[raw.ids], raw.rows.dropped
    unlabelled = dict.fromkeys(structures.index[lacking], "the label is missing")
    notes = (
        [] if label and smiles else [f"molecules are from the column {structures.name!r}, labels from {labels.name!r}"]
    )
    for lines, what in ((unreadable, "whose SMILES cannot be parsed"), (unlabelled, "whose label is missing")):
        if lines:
            notes.append(f"dropped {len(lines)} row{'s' * (len(lines) > 1)} {what} ({some_lines(list(lines))})")
    rows = raw.rows._replace(class_names=classes.names, dropped=unreadable | unlabelled)
    return raw._replace(name=name, y=classes.y[kept], ids=kept, notes=tuple(notes), rows=rows)


def read_structures(structures: pd.Series, path: Path) -> Raw | None:
    """The molecules of a column whose index is the line, all of class 0. None if no SMILES is valid."""
    parts, kept, unreadable = [], [], {}
    with parsing() as parser:
        _require_size(structures, parser, path)
        for row, (line, text) in enumerate(structures.items()):
            try:
                parts.append(parser.parts(parser.molecule(text)))
                kept.append(row)
            except ValueError as error:
                reason = " ".join(str(error).split())
                unreadable[line] = f"cannot parse {text[:200]!r}: {reason}" if text else "the SMILES is missing"
        if not parts:
            return None
        atoms, edges, bonds = parser.codes(parts)
    return Raw(
        path.stem,
        graph_of=np.repeat(np.arange(len(kept)), [len(own) for own, _ in parts]),
        edges=edges,
        y=np.zeros(len(kept), np.int64),
        attributes=np.empty((len(atoms), 0)),
        labels=atoms,
        edge_labels=bonds,
        ids=np.array(kept),
        rows=Rows(structures.to_numpy(object)[kept], structures.index.to_numpy()[kept], (), unreadable),
    )


def _holds_molecules(cells: pd.Series, parser: Parser) -> bool:
    """Most of a sample parses. Labels such as N and P are SMILES too, but few different ones."""
    filled = cells[cells != ""]
    sample = filled.iloc[:: max(len(filled) // _SAMPLE_ROWS, 1)].tolist()
    valid = [text for text in sample if parser.written(text) is not None]
    return 2 * len(valid) > len(sample) and any(len(text) > 2 for text in valid)


def _is_data(name: str, sheet: Sheet, parser: Parser) -> bool:
    """Whether a column's name is a molecule, as the cells below it are."""
    return parser.written(name) is not None and _holds_molecules(sheet.cells.iloc[:, sheet.names.index(name)], parser)


def _smiles_column(sheet: Sheet, parser: Parser) -> str:
    found = [name for name, cells in sheet.cells.items() if _holds_molecules(cells, parser)]
    if len(found) > 1:
        raise InputError(f"{sheet.path} has several columns of SMILES: {listed(found)}. Name one with --smiles.")
    if not found and not sheet.has("smiles"):
        raise InputError(
            f"{sheet.path} has no column of mostly valid SMILES among {listed(sheet.names)}. Name it with --smiles."
        )
    return found[0] if found else "smiles"


def _label_column(sheet: Sheet, smiles: str) -> str:
    found, refusals = [], []
    for name, cells in sheet.cells.items():
        if name not in (smiles, ""):
            try:
                y = read_classes(cells, repr(name)).y
            except InputError as error:
                refusals.append(str(error))
            else:
                if y.max() + 1 < (y >= 0).sum():  # else it names the rows
                    found.append(name)
    if len(found) > 1:
        raise InputError(
            f"{sheet.path} has several columns that could be the label: {listed(found)}. "
            "One column is one task: name it with --label."
        )
    if not found:
        raise InputError("\n".join([f"{sheet.path} has no column of classes to use as --label.", *refusals[:20]]))
    return found[0]


def _require_size(structures: pd.Series, parser: Parser, path: Path) -> None:
    """Atoms are counted in the text, because perceiving the rings of a huge molecule is slow."""
    lengths = structures.str.len()
    for line, text in structures[lengths > limits.ATOMS_IN_A_MOLECULE].items():
        if parser.written(text) is not None:
            where = f"{path}, line {line}: atoms in one molecule"
            limits.require_at_most(len(_ATOM.findall(text)), limits.ATOMS_IN_A_MOLECULE, where, "Remove that row.")
    if lengths.sum() > limits.ATOMS:
        atoms = 0
        for line, text in structures.items():
            atoms += len(_ATOM.findall(text))
            limits.require_at_most(atoms, limits.ATOMS, f"Atoms in {path} up to line {line}", "Use a sample of it.")
