"""Molecules as rows of SMILES, and their close analogs."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.assessing.population import Population, distinct, labelled
from bench.attacks.edits import Edit, edited_copy, union_of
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
    atom_codes = union.x[:, [chemistry.ELEMENT, chemistry.CHARGE, chemistry.HYDROGENS]].astype(int).tolist()
    bond_types = Chem.BondType.values
    is_listed = union.edge_index[0] < union.edge_index[1]  # Each bond is there in both directions.
    bonds = (
        np.column_stack([union.edge_index.T, union.edge_attr[:, chemistry.BOND_TYPE]])[is_listed].astype(int).tolist()
    )
    bond_ptr = np.append(0, is_listed.cumsum())[union.edge_ptr].tolist()
    node_ptr = union.node_ptr.tolist()
    texts = []
    for graph, start in enumerate(node_ptr[:-1]):
        molecule = Chem.RWMol()
        for codes in atom_codes[start : node_ptr[graph + 1]]:
            molecule.AddAtom(_atom(*codes))
        for one, other, kind in bonds[bond_ptr[graph] : bond_ptr[graph + 1]]:
            molecule.AddBond(one - start, other - start, bond_types[kind])
        Chem.SanitizeMol(molecule, catchErrors=True)
        texts.append(Chem.MolToSmiles(molecule, canonical=canonical))
    return texts


@cache
def _atom(element: int, charge_code: int, hydrogens: int) -> Any:
    """Return RDKit's atom for these codes. A molecule takes a copy of it, so one serves all."""
    from rdkit import Chem

    atom = Chem.Atom(element)
    atom.SetFormalCharge(charge_code - chemistry.NEUTRAL)
    atom.SetNumExplicitHs(hydrogens)
    atom.SetNoImplicit(True)
    return atom


def analogs_of(population: Population) -> Population | None:
    """Return for each molecule one that differs by one atom and is none of the population's, with its labels.

    The analogs' `kept` holds the positions of their originals. If too few molecules have an analog, the result is None.
    """
    data = population.data
    originals = set(smiles_of(union_of(data, data.graphs)))
    smiles = np.full(len(data), "", object)
    # The kinds of edit take turns at being tried first. Another is tried only where the last gave nothing new.
    for attempt in range(len(_ANALOG_EDITS)):
        turn = (attempt - population.everyone) % len(_ANALOG_EDITS)
        for number, kind in enumerate(_ANALOG_EDITS):
            lacking = np.flatnonzero((smiles == "") & (turn == number))
            if len(lacking):
                copies = edited_copy(data, data.graphs.take(lacking), Edit(kind), number=0, seed=0)
                offers = smiles_of(union_of(data, copies))
                smiles[lacking] = ["" if text in originals else text for text in offers]

    rows = population.rows.iloc[population.kept]
    classes = Labels(data.y, data.class_names, data.tasks)
    try:
        analogs = population_of(rows, pd.Series(smiles, dtype=object), classes, Path("analogs"))
    except InputError:
        return None
    if population.given_numbers is None:
        return analogs
    return replace(analogs, units=population.units, given_numbers=population.given_numbers[analogs.kept])
