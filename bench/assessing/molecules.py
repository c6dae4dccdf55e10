"""Molecules as rows of SMILES, and their close analogs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.assessing.population import Population, distinct, labelled
from bench.attacks.edits import Edit, edited, union_of
from bench.data import chemistry
from bench.data.cleaning import every_molecule, first_duplicate_in_source
from bench.data.labels import Labels
from bench.data.molecules import read_structures
from bench.data.replicates import combine_labels
from bench.errors import InputError
from bench.models.union import Union

_ANALOG_EDITS = ("add_atom", "replace_atom", "remove_atom")


def population_of(rows: pd.DataFrame, smiles: pd.Series, classes: Labels, where: Path) -> Population:
    """Return the population of a table's molecules. Rows without a label or a valid SMILES are left out.

    Args:
        rows: One for each row of the table, with the column `member`.
        smiles: Each row's SMILES, with its line as the index.
        classes: Each row's labels.
        where: What an error's message calls the table.

    Raises:
        InputError: If too few usable molecules are left.
    """
    usable = np.flatnonzero(classes.y >= 0)
    raw = read_structures(smiles.iloc[usable], where)
    if raw is None or raw.rows is None:
        raise InputError(f"{where}: no row has both a label and a valid SMILES in the column {smiles.name!r}.")
    valid = usable[raw.ids]
    first = first_duplicate_in_source(raw._replace(ids=None))
    # A model learns from all replicates of a molecule, so its error is measured against their combined label.
    labels = combine_labels(classes.take(valid), first)
    has_label = labels.y >= 0
    kept, overlap = distinct(first, rows.member.to_numpy(bool)[valid], has_label)
    data = labelled(every_molecule(raw._replace(ids=None)).view(edges=True, codes=True).take(kept), labels, kept)
    return Population(rows, valid[kept], overlap, data, _fingerprints(data.graphs.smiles))


def _fingerprints(smiles: np.ndarray) -> np.ndarray:
    """Return Morgan fingerprints, [molecules, bits]."""
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    with chemistry.parsing() as parser:
        generator = GetMorganGenerator(radius=2, fpSize=2048)
        return np.array([generator.GetFingerprintAsNumPy(parser.molecule(text)) for text in smiles], bool)


def smiles_of(union: Union, *, canonical: bool = True) -> list[str]:
    """Return a SMILES for each graph, from the codes of its atoms and bonds, which hold no stereochemistry."""
    from rdkit import Chem

    assert union.edge_attr is not None
    atoms = union.x.astype(int).tolist()
    bonds = np.column_stack([union.edge_index.T, union.edge_attr[:, chemistry.BOND_TYPE]]).astype(int).tolist()
    texts = []
    for graph, start in enumerate(union.node_ptr[:-1].tolist()):
        molecule = Chem.RWMol()
        for codes in atoms[start : union.node_ptr[graph + 1]]:
            atom = molecule.GetAtomWithIdx(molecule.AddAtom(Chem.Atom(codes[chemistry.ELEMENT])))
            atom.SetFormalCharge(codes[chemistry.CHARGE] - chemistry.NEUTRAL)
            atom.SetNumExplicitHs(codes[chemistry.HYDROGENS])
            atom.SetNoImplicit(True)
        for one, other, kind in bonds[union.edge_ptr[graph] : union.edge_ptr[graph + 1]]:
            if one < other:
                molecule.AddBond(one - start, other - start, Chem.BondType.values[kind])
        Chem.SanitizeMol(molecule, catchErrors=True)
        texts.append(Chem.MolToSmiles(molecule, canonical=canonical))
    return texts


def analogs_of(population: Population) -> Population | None:
    """Return for each molecule one that differs by one atom and is none of the population's, with its labels.

    The analogs' `kept` holds the positions of their originals. If too few molecules have an analog, the result is None.
    """
    data = population.data
    originals = set(smiles_of(union_of(data, data.graphs)))
    by_edit = []
    for kind in _ANALOG_EDITS:
        by_edit += [smiles_of(union_of(data, graphs)) for graphs in edited(data, data.graphs, Edit(kind), 0)]

    smiles = []
    for position, offers in enumerate(zip(*by_edit, strict=True)):
        # The kinds of edit take turns at being tried first.
        new = [str(text) for text in np.roll(offers, position) if text not in originals]
        smiles.append(new[0] if new else "")

    rows = population.rows.iloc[population.kept]
    classes = Labels(data.y, data.class_names, data.tasks)
    try:
        analogs = population_of(rows, pd.Series(smiles, dtype=object), classes, Path("analogs"))
    except InputError:
        return None
    if population.given_numbers is None:
        return analogs
    return replace(analogs, units=population.units, given_numbers=population.given_numbers[analogs.kept])
