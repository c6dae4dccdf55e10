"""Which public molecules count as being in the secret table."""

from pathlib import Path

import pytest

from bench.deploying.public_molecules import read_public_molecules


def read(public, secret):
    Path("public.csv").write_text("\n".join(["smiles", *public]))
    return read_public_molecules(Path("public.csv"), secret)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("c1ccccc1CO", "OCC1=CC=CC=C1"),
        ("C[C@H](N)C(=O)O", "C[C@@H]([NH3+])C(=O)[O-]"),
        ("C/C=C/CO", "[2H]OC/C=C\\[13CH3]"),
        ("CCCCN", "[Cl-].CCCC[NH3+]"),
        ("CCCC(=O)O[Na]", "CCCC(=O)[O-].[K+]"),
        ("CCN", "CCN.Cc1ccc(cc1)S(=O)(=O)O"),
        ("Oc1ccccn1", "O=c1cccc[nH]1"),
        ("*CCO", "OCC*"),
    ],
)
def test_another_form_of_a_secret_molecule_is_removed(one, other):
    assert read([one, "CCCCCCS"], [other]) == read([other, "CCCCCCS"], [one]) == (["CCCCCCS"], 1, 0)


def test_a_shared_counter_ion_or_a_near_analogue_is_no_match():
    public = ["CCCCCN.Cl", "CC(C)CN", "*CCCO"]
    assert read([*public, "C1CC"], ["CCCCN.Cl", "*CCO", "", "not a molecule"]) == (public, 0, 1)
