"""`bench.assess` on DataFrames, with a function from SMILES to predictions."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

import bench
from bench.assessing.molecules import analogs_of, population_of, smiles_of
from bench.assessing.smiles_model import Questions, SmilesModel
from bench.attacks.edits import union_of
from bench.data.labels import Labels
from bench.models.queries import Queries
from tests.support import molecule_rows
from tests.test_docs import example

TABLE = pd.DataFrame(molecule_rows(), columns=["smiles", "active"]).sample(frac=1, random_state=0)


def canonical(texts):
    return [Chem.CanonSmiles(text, useChiral=False) for text in texts]


def population(smiles):
    rows = pd.DataFrame({"member": np.arange(len(smiles)) % 2 == 0})
    y = np.arange(len(smiles)) // 2 % 2
    return population_of(rows, pd.Series(smiles), Labels(y, ("0", "1")), Path("rows"))


def test_the_manuals_forest_leaks_by_its_molecules_and_less_by_their_analogs(monkeypatch):
    monkeypatch.setattr("bench.assessing.references.DEFAULT_COUNT", 4)
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ())
    monkeypatch.setattr("bench.assessing.population.MOST_JUDGED", 40)
    TABLE.to_csv("screen.csv", index=False)
    result = runpy.run_path(example("assessing.md", "forest"))["result"]
    assert result.leaks
    assert "lira" in set(result.attacks.attack)
    assert not {"no_references", "misfit"} & set(result.flags)
    assert 0.5 <= result.analog_leakage < result.leakage
    assert "close analog" in result.verdict
    assert "smiles" not in result.graphs
    assert "c1ccccc1" not in Path("assessment/report.html").read_text()


def test_the_model_is_sent_valid_molecules_and_its_columns_are_in_the_order_of_the_sorted_labels(monkeypatch):
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ())
    monkeypatch.setattr("bench.attacks.learned.fit_classifier", lambda *_: lambda rows: rows[:, 0])
    table = TABLE[:60].assign(active=lambda t: np.where(t.smiles.str.contains("N|Cl"), "active", "inactive"))
    asked = []

    def model(smiles):
        asked.extend(smiles)
        return [[0.9, 0.1] if "N" in text or "Cl" in text else [0.2, 0.8] for text in smiles]

    result = bench.assess(model, table[:30], table[30:], label="active", structures=True)
    assert result.utility == result.member_utility == 1
    assert set(result.graphs.smiles) == set(table.smiles)
    assert len(set(canonical(asked))) > 300
    assert "glo_mia" not in " ".join(result.attacks.attack)
    with pytest.raises(bench.InputError, match="need the column 'label'"):
        bench.assess(model, table[:30], table[30:])
    with pytest.raises(bench.InputError, match=r"\(60, 12\) outputs for 60 SMILES of 2 classes"):
        bench.assess(lambda smiles: np.full((len(smiles), 12), 1 / 12), table[:30], table[30:], label="active")


def test_shared_smiles_are_those_of_each_call_whatever_a_model_does_to_its_list():
    rows = TABLE[:40].assign(member=[True, False] * 20)
    asked = []
    population = population_of(rows, rows.smiles, Labels(np.arange(40) // 2 % 2, ["a", "b"]), Path("rows"))

    def model(smiles):
        asked.append(smiles.copy())
        smiles.reverse()
        return np.full(len(smiles), 0.5)

    unions = [union_of(population.data, population.data.take(np.arange(9) + i).graphs) for i in (0, 1, 0)]
    questions = Questions(np.arange(2), True)
    for union in unions:
        SmilesModel(model, questions).observe(population).asker("test")(Queries._of_union(union))
        assert asked[-1] == smiles_of(union, canonical=False)
    assert len(questions.written) == 2


def test_a_molecule_is_written_back_as_it_was_read():
    odd = ["c1cc[nH]c1", "C[N+](C)(C)C.[Cl-]", "O=[N+]([O-])c1ccncc1", "C[C@H](N)C(=O)O", "CS(=O)(=O)C#N", "[CH3]"]
    data = population([*odd, *TABLE.smiles[:24]]).data
    assert canonical(smiles_of(union_of(data, data.graphs))) == canonical(data.graphs.smiles)


def test_an_analog_is_within_one_atom_of_its_molecule_and_is_none_of_the_molecules():
    given = population(TABLE.smiles.tolist())
    analogs = analogs_of(given)
    assert len(analogs.kept) > 100
    assert not set(canonical(analogs.data.graphs.smiles)) & set(canonical(TABLE.smiles))
    assert (np.abs(analogs.data.sizes - given.data.sizes[analogs.kept]) <= 1).all()
    assert (analogs.member == given.member[analogs.kept]).all()
    assert (analogs.data.y == given.data.y[analogs.kept]).all()
