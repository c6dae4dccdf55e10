"""The fingerprint and the descriptors that `mlp` reads."""

import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

from bench.assessing.molecules import smiles_of
from bench.attacks.edit_choice import SIZES_FOR_MOLECULES
from bench.attacks.edits import Edit, edited_copy, kinds_for, union_of
from bench.data import dataset as dataset_module
from bench.data.chemistry import parsing
from bench.data.cleaning import every_molecule
from bench.data.molecules import read_structures
from bench.data.vectors import vector
from bench.data.vectors.atom_table import AtomTable
from bench.data.vectors.crippen import crippen_contributions
from bench.data.vectors.groups import functional_groups
from bench.data.vectors.morgan import BITS, morgan_counts
from bench.data.vectors.paths import shortest_paths
from bench.data.vectors.polar_surface import polar_areas
from tests.reference import plain_vectors

DRUGS = [
    "CC(=O)Oc1ccccc1C(=O)O",
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "CC(C)Cc1ccc(C(C)C(=O)O)cc1",
    "CN1CCC23C4Oc5c(O)ccc(CC1C2C=CC4O)c35",
    "OC(=O)c1cn(C2CC2)c2cc(N3CCNCC3)c(F)cc2c1=O",
    "NS(=O)(=O)c1cc2c(cc1Cl)NCNS2(=O)=O",
    "Cc1ncc([N+](=O)[O-])n1CCO",
    "CCCCc1nc(Cl)c(CO)n1Cc1ccc(-c2ccccc2-c2nn[nH]n2)cc1",
    "CN(C)C(=N)NC(N)=N",
    "CC(=O)Nc1ccc(O)cc1",
]
ODD = [
    "C",
    "O",
    "CC",
    "N#N",
    "[Na+].[Cl-]",
    "[H+].[Cl-].NCC",
    "[Fe+2]",
    "[U]",
    "[He]",
    "*CC",
    "[CH3]",
    "N[Pt](N)(Cl)Cl",
    "C1CO1",
    "C1CN1",
    "C12C3C4C1C5C2C3C45",
    "C1CCCCCCCCCCC1",
    "C[N+](C)(C)CC(=O)[O-]",
    "CN=[N+]=[N-]",
    "C=C=C",
    "C=Cc1ccsc1I",
    "C[Si](C)(C)c1ccc(B(O)O)cc1",
    "CCOP(=S)(OCC)SC",
]


def molecules_of(smiles):
    return every_molecule(read_structures(pd.Series(smiles, dtype=object), Path("test")))


def atoms_of(smiles):
    data = molecules_of(smiles)
    return AtomTable(data.graphs, data.node_encoding, data.edge_encoding)


def vectors_of(smiles):
    data = molecules_of(smiles).as_vectors()
    return data.features_of(data.graphs)[0]


def assert_agrees_with_rdkit(smiles):
    atoms = atoms_of(smiles)
    crippen = crippen_contributions(atoms)
    paths = shortest_paths(atoms, atoms.aromatic[:, None], np.array([0]))
    by_atom = [crippen.log_p, crippen.refractivity, polar_areas(atoms, paths.smallest_ring)]
    properties = np.column_stack([atoms.total(values) for values in by_atom])
    counts = morgan_counts(atoms)
    with parsing() as parser:
        molecules = [parser.molecule(text) for text in smiles]

    for position, (text, molecule) in enumerate(zip(smiles, molecules, strict=True)):
        assert counts[position].tolist() == plain_vectors.morgan_counts(molecule).tolist(), text
        assert properties[position] == pytest.approx(plain_vectors.properties(molecule), abs=1e-3), text
        own = atoms.molecule == position
        ring_bonds = paths.edge_in_ring[own[atoms.source]].sum() // 2
        shape = (
            paths.farthest[own].max(),
            paths.distance_sum[own].sum(),
            ring_bonds,
            Counter(paths.smallest_ring[own]),
        )
        assert shape == plain_vectors.shape(molecule), text


def test_the_fingerprint_and_the_properties_are_those_of_rdkit():
    assert_agrees_with_rdkit(DRUGS + ODD)


def test_they_are_those_of_rdkit_on_real_molecules(real_data):
    assert_agrees_with_rdkit(pd.read_csv(Path(real_data, "Lipophilicity.csv")).smiles[::10].tolist())


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("CC(=O)Oc1ccccc1C(=O)O", {"acid": 1, "ester": 1, "base": 0, "donor": 1, "acceptor": 4, "ether": 0}),
        ("CC(=O)[O-].[Na+]", {"acid": 1, "anion": 1, "cation": 1, "donor": 0}),
        ("CC(=O)Nc1ccc(O)cc1", {"amide": 1, "amide NH": 1, "phenol": 1, "aniline": 0, "base": 0, "acid": 0}),
        ("CN1CCN(c2ccccc2)CC1", {"base": 1, "tertiary amine": 1, "aniline": 1}),
        ("CC[NH3+]", {"base": 1, "primary amine": 1}),
        ("Cc1nn[nH]n1", {"acid": 1}),
        ("Cc1nnn[nH]1", {"acid": 1}),
        ("Cc1nnnn1C", {"acid": 0}),
        ("c1nc[nH]n1", {"acid": 0, "pyrrole NH": 1, "pyridine nitrogen": 2}),
        ("FC(F)(F)c1ccc(S(N)(=O)=O)cc1C#N", {"trihalomethyl": 1, "sulfonamide": 1, "nitrile": 1, "halogen": 3}),
        ("CCOCC(C)=O", {"ether": 1, "ketone or aldehyde": 1, "ester": 0}),
    ],
)
def test_functional_groups_are_counted_as_their_names_say(smiles, expected):
    groups = functional_groups(atoms_of([smiles]))
    assert {name: groups[name].sum() for name in expected} == expected


def test_pairs_of_roles_are_counted_by_their_distance():
    atoms = atoms_of(["NCCCO"])  # The nitrogen is 1, 2 and 3 bonds from the carbons, and 4 from the oxygen.
    roles = np.column_stack([atoms.element == 7, atoms.element == 6, atoms.element == 8])
    [pairs] = shortest_paths(atoms, roles, np.array([0, 0, 1, 2])).pairs
    assert pairs[0].tolist() == [[0, 0, 0], [2, 1, 0], [0, 0, 1]]


def test_a_vector_depends_neither_on_the_spelling_nor_on_the_other_molecules(monkeypatch):
    monkeypatch.setattr(vector, "_MOLECULES_AT_ONCE", 4)
    together = vectors_of(ODD + DRUGS)[len(ODD) :]
    for text, expected in zip(DRUGS, together, strict=True):
        molecule = Chem.MolFromSmiles(text)
        spellings = Chem.MolToRandomSmilesVect(molecule, 2, randomSeed=1)
        spellings.append(Chem.MolToSmiles(Chem.AddHs(molecule), kekuleSmiles=True))
        assert (vectors_of(spellings) == expected).all(), text


def test_odd_and_huge_molecules_get_finite_vectors_of_a_usual_size():
    vectors = vectors_of([*ODD, "C" * 1000, "OC(=O)C(N)" * 160, ".".join(["[Na+]"] * 300)])
    assert vectors.shape[1] == vector.WIDTH
    assert np.abs(vectors).max() < 10
    assert (vectors[:, :BITS] >= 0).all()
    assert len(np.unique(vectors, axis=0)) == len(vectors)


def test_vectors_are_computed_once_and_travel_with_the_molecules(monkeypatch):
    data = molecules_of(DRUGS).as_vectors()
    expected = data.data(7).x
    monkeypatch.setattr(dataset_module, "compute_vectors", None)
    sent = pickle.loads(pickle.dumps(data.take([2, 7]).relabelled([1, 0])))
    graph = sent.as_vectors().data(-1)
    assert graph.x.equal(expected)
    assert graph.edge_index.shape == (2, 0)


@pytest.mark.parametrize("kind", SIZES_FOR_MOLECULES)
def test_an_edited_copy_has_the_vector_that_its_smiles_would_get(kind):
    data = molecules_of(DRUGS).as_vectors()
    copies = edited_copy(data, data.graphs, Edit(kind, SIZES_FOR_MOLECULES[kind][0]), 0, seed=0)
    asked = union_of(data, copies).x
    smiles = smiles_of(union_of(data.view(edges=True, codes=True), copies), canonical=False)
    assert (asked == vectors_of(smiles)).all()
    assert (asked != union_of(data, data.graphs).x).any(axis=1).mean() >= 0.5


def test_every_edit_that_is_offered_changes_some_vector():
    data = molecules_of(DRUGS).as_vectors()
    unchanged = union_of(data, data.graphs).x
    for kind in kinds_for(data) - {"perturb"}:
        assert (union_of(data, edited_copy(data, data.graphs, Edit(kind), 0, seed=0)).x != unchanged).any(), kind


def test_the_marks_of_an_audit_are_further_columns_of_the_vector():
    data = molecules_of(DRUGS[:3]).as_vectors()
    marked = data.marked(np.array([0, 2, 1]))
    x = union_of(marked, marked.graphs).x
    assert (x[:, : vector.WIDTH] == union_of(data, data.graphs).x).all()
    assert x[:, vector.WIDTH :].tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_a_terminal_shows_the_progress_of_a_large_table(monkeypatch, capsys):
    expected = vectors_of(DRUGS)
    monkeypatch.setattr(vector, "_MOLECULES_AT_ONCE", 4)
    monkeypatch.setattr(vector, "_FEWEST_WITH_PROGRESS", len(DRUGS))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert (vectors_of(DRUGS) == expected).all()
    assert "Describing 10 molecules" in capsys.readouterr().err
