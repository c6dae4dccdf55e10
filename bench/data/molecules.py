"""Read a table of SMILES and labels."""

import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data import limits
from bench.data.chemistry import Parser, parsing
from bench.data.labels import MOST_CLASSES, ContinuousError, TwoReadingsError, read_classes, read_labels
from bench.data.raw import Raw, Rows, some_lines
from bench.data.smiles_column import holds_smiles, smiles_column
from bench.data.tasks import WORDS
from bench.errors import InputError
from bench.sheets import Sheet, files_in, folded, listed, read_sheet

_TABLE = re.compile(r"(.+)\.(csv|tsv|tab|txt|smi|sdf|xlsx|parquet)(\.gz|\.zip)?", re.IGNORECASE)
_USUAL_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles", "smi", "mol", "structure")
_PUBCHEM_LABEL = "PUBCHEM_ACTIVITY_OUTCOME"
_SPLIT_NAME = re.compile(r"(.* )?(splits?|folds?|subset|partition)( .*)?|set|(is )?(member|train|training|test)")
_SPLIT_VALUE = r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|hold[-_ ]?out)([-_ ]?set)?"
_ATOM = re.compile(r"\[(?!\d*H\])[^][]*\]|[BCNOPSFIbcnops*]")
_COLUMNS_AT_ONCE = 32
_MEASURED = "numbers"


def table_name(path: Path) -> str | None:
    """The file's name without its endings, if it is a table or a zip of one."""
    if found := _TABLE.fullmatch(path.name):
        return found[1]
    if path.suffix.lower() == ".zip":
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if len(inside := files_in(archive)) == 1 and _TABLE.fullmatch(inside[0]):
                return path.stem
    return None


def read_molecules(
    path: Path,
    name: str,
    *,
    label: str | Sequence[str] | None = None,
    smiles: str | None = None,
    numbers: bool = False,
    every: bool = False,
) -> Raw:
    """A column that is not named is found, if only one can be meant, or `every` one that can be a label is taken.

    Rows without a molecule or any label are left out.
    Notes and reasons go into files that are shared, so they name a row by its line and quote none of its cells.
    """
    named = [label] if isinstance(label, str) else label or ()
    sheet, structures = read_smiles(path, smiles, named)
    labels = list(map(sheet.column, named or _label_columns(sheet, str(structures.name), every)))
    if any(cells.name == structures.name for cells in labels):
        raise InputError(f"{path}: the column {structures.name!r} cannot be both the SMILES and the label.")
    classes = read_labels(labels, str(path), numbers=numbers)
    lacking = classes.y < 0
    raw = read_structures(structures[~lacking], path)
    if raw is None:
        raise InputError(f"{path}: no row has both a label and a valid SMILES in the column {structures.name!r}.")
    assert raw.ids is not None and raw.rows is not None
    kept, unreadable = np.flatnonzero(~lacking)[raw.ids], raw.rows.dropped
    unlabelled = dict.fromkeys(structures.index[lacking], "the label is missing or marks no result")
    found = f"the classes {listed([classes.names[c] for c in np.unique(classes.y[kept])], 10)} from {labels[0].name!r}"
    if tasks := classes.tasks and classes.tasks.take(kept):
        found = f"{WORDS[tasks.kind]} from {listed(tasks.names)}, with {(~tasks.measured).sum():,} gaps"
    notes = [f"molecules are from the column {structures.name!r}, and {found}", *classes.notes]
    for lines, what in ((unreadable, "whose SMILES cannot be parsed"), (unlabelled, "without a result in the label")):
        if lines:
            notes.append(f"dropped {len(lines)} row{'s' * (len(lines) > 1)} {what} ({some_lines(list(lines))})")
    rows = raw.rows._replace(class_names=classes.names, dropped=unreadable | unlabelled)
    return raw._replace(name=name, y=classes.y[kept], ids=kept, notes=tuple(notes), rows=rows, tasks=tasks)


def read_smiles(
    path: Path, smiles: str | None, labels: Sequence[str] = (), *, as_is: bool = False
) -> tuple[Sheet, pd.Series]:
    """The table, with a header or without, and its column of SMILES."""
    with parsing() as parser:
        expected = [*_USUAL_NAMES, _PUBCHEM_LABEL, *filter(None, [*labels, smiles])]
        sheet = read_sheet(path, expected=expected, most_rows=limits.TABLE_ROWS, as_is=as_is)
        alone = sheet.sample.empty and as_is and any(map(parser.written, sheet.names))
        if sheet.sample.empty and not alone:
            raise InputError(f"{path} has no rows below its header.")
        if not any(map(sheet.has, expected)) and (alone or any(map(parser.written, _molecule_columns(sheet, parser)))):
            sheet = read_sheet(path, most_rows=limits.TABLE_ROWS, named=False, as_is=as_is)
        return sheet, sheet.column(smiles) if smiles else smiles_column(sheet)


def is_too_large(smiles: str) -> bool:
    return len(_ATOM.findall(smiles)) > limits.ATOMS_IN_A_MOLECULE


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
                unreadable[line] = str(error) if text else "the SMILES is missing"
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


def _molecule_columns(sheet: Sheet, parser: Parser) -> list[str]:
    return [name for name, cells in sheet.sample.items() if holds_smiles(cells, parser)]


def _label_columns(sheet: Sheet, smiles: str, every: bool) -> list[str]:
    """Classes come before numbers, of which a table often has some that are no label."""
    if sheet.has(_PUBCHEM_LABEL):
        return [_PUBCHEM_LABEL]
    places = [i for i, name in enumerate(sheet.names) if name not in (smiles, "")]
    faults, found = dict[int, str | None](), list[str]()
    for start in range(0, len(places), _COLUMNS_AT_ONCE):
        # The sample is enough to rule out names and measurements, which would take the most memory.
        columns = {i: sheet.sample.iloc[:, i] for i in places[start : start + _COLUMNS_AT_ONCE]}
        few = [i for i, cells in columns.items() if cells.nunique() <= MOST_CLASSES + 20]
        faults |= {
            i: _why_no_label(cells) for i, cells in (columns | dict(zip(few, sheet.at(few), strict=True))).items()
        }
        if len(found := [sheet.names[i] for i, fault in faults.items() if not fault]) > 1 and not every:
            break
    found = found or [sheet.names[i] for i, fault in faults.items() if fault == _MEASURED]
    if len(found) > 1 and not every:
        raise InputError(
            f"{sheet.path} has several columns that could be the label, such as {listed(found)}. "
            "Name one with --label, or give that flag once for each task."
        )
    if not found:
        reasons = map(str, list(faults.values())[:20])
        raise InputError("\n".join([f"{sheet.path} has no column of classes or numbers to use as --label.", *reasons]))
    return found


def _why_no_label(cells: pd.Series) -> str | None:
    values = pd.Series(cells[cells != ""].unique(), dtype=object)
    if _SPLIT_NAME.fullmatch(folded(str(cells.name))) or values.str.fullmatch(_SPLIT_VALUE, case=False).sum() > 1:
        return f"{cells.name!r} says how the rows are split."
    try:
        y = read_classes(cells, repr(cells.name)).y
    except TwoReadingsError:
        return None
    except ContinuousError:
        ids = cells.is_unique and cells.str.fullmatch(r"\d+").all()
        return f"{cells.name!r} may only number the rows." if ids else _MEASURED
    except InputError as error:
        return str(error)
    return None if y.max() + 1 < (y >= 0).sum() else f"{cells.name!r} names the rows."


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
