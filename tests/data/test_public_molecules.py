"""What is read from a file of public molecules, and which of them count as being in the secret table."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

from bench import InputError
from bench.data.molecule_forms import is_form_of_any
from bench.data.public_molecules import read_public_molecules
from tests.reference import plain_molecule_forms

FORMS = [
    ("c1ccccc1CO", "OCC1=CC=CC=C1"),
    ("C[C@H](N)C(=O)O", "C[C@@H]([NH3+])C(=O)[O-]"),
    ("C/C=C/CO", "[2H]OC/C=C\\[13CH3]"),
    ("CCCCN", "[Cl-].CCCC[NH3+]"),
    ("CCCC(=O)O[Na]", "CCCC(=O)[O-].[K+]"),
    ("CCCCC(=O)O[Na]", "CCCCC(=O)O"),
    ("CCN", "CCN.Cc1ccc(cc1)S(=O)(=O)O"),
    ("Oc1ccccn1", "O=c1cccc[nH]1"),
    ("CS(C)=O", "C[S+](C)[O-]"),
    ("*CCO", "OCC*"),
]


def read(public, secret=(), name="public.csv"):
    Path(name).write_text("\n".join(["smiles", *public]))
    return read_public_molecules(Path(name), secret)


@pytest.mark.parametrize(("one", "other"), FORMS)
def test_another_form_of_a_secret_molecule_is_removed(one, other):
    for public, secret in ((one, other), (other, one)):
        found = read([public, "CCCCCCS"], [secret])
        assert (found.smiles, found.secret_count, found.invalid_count) == (["CCCCCCS"], 1, 0)


def test_a_shared_counter_ion_or_a_near_analogue_is_no_match():
    public = ["CCCCCN.Cl", "CC(C)CN", "*CCCO"]
    found = read([*public, "C1CC"], ["CCCCN.Cl", "*CCO", "", "not a molecule"])
    assert (set(found.smiles), found.secret_count, found.invalid_count) == (set(public), 0, 1)


def test_ruling_molecules_out_by_their_atoms_changes_no_match_on_real_tables(real_data):
    table = list(pd.read_csv(real_data / "BBBP.csv").smiles)
    molecules = read(table[:300]).molecules
    secret = [*table[250:500], *pd.read_csv(real_data / "clintox.csv.gz").smiles[:400]]
    expected = plain_molecule_forms.is_form_of_any(molecules.graphs.smiles, secret)
    assert 60 < sum(expected) < 200
    assert is_form_of_any(molecules, secret).tolist() == expected


def test_the_same_molecules_are_the_same_set_however_the_file_is_written():
    clean = read(["CCO", "c1ccccc1N", "CC(=O)O"])
    Path("other.smi.gz").write_bytes(gzip.compress(b"OC(C)=O acid\nNC1=CC=CC=C1 aniline\nOCC ethanol\nCCO again\n"))
    Path("labelled.tsv").write_text("active\tSMILES\n1\tc1ccccc1N\n0\tCC(=O)O\n1\tC1CC\n\tCCO\n")
    for name in ("other.smi.gz", "labelled.tsv"):
        found = read_public_molecules(Path(name), ())
        assert (found.identity, found.digest) == (clean.identity, clean.digest)
        assert found.molecules.graphs.hot.tolist() == clean.molecules.graphs.hot.tolist()
    assert clean.identity.startswith("3 molecules")
    assert read(["CCO", "c1ccccc1N", "CC(=O)N"]).identity != clean.identity


def test_the_published_identity_does_not_tell_which_molecules_are_secret():
    public = ["CCO", "c1ccccc1N", "CC(=O)O"]
    whole = read(public)
    reduced = read(public, ["CCO"])
    assert reduced.identity == whole.identity
    assert reduced.digest == read(public[1:]).digest != whole.digest


def test_a_file_that_was_edited_is_read_again():
    assert read(["CCO", "CCN"]).identity != read(["CCO", "CCS"]).identity


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "it is empty"),
        ("smiles\n", "no rows below its header"),
        ("smiles\nC1CC\nnot one\n", "has no valid SMILES"),
        ("name,price\napple,1\npear,2\n", "no column of mostly valid SMILES"),
        ("acid,amine\nCC(=O)O,CCCN\nCCC(=O)O,CCCCN\n", "Give the one to use the name smiles"),
        ("smiles,active\nOCC,1\nCCN.Cl,0\n", "Every valid molecule of bad.csv is also in the secret table"),
    ],
)
def test_a_file_without_a_usable_molecule_is_refused_with_the_reason(text, reason):
    Path("bad.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        read_public_molecules(Path("bad.csv"), ["CCO", "CCN"])
