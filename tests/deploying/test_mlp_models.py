"""A trained `mlp`: the pin of its features, and its rare substructures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import bench
from bench.data.vectors import vector
from bench.deploying import vector_pin
from bench.deploying.features import FEWEST_WITH_A_VALUE, valid_graphs, without_rare_values
from tests.support import molecule_rows

STORED = Path(__file__).with_name("format_1_mlp")


def copy_with_card(change):
    folder = Path(shutil.copytree(STORED, "model"))
    card = json.loads((folder / "card.json").read_text())
    change(card)
    (folder / "card.json").write_text(json.dumps(card))
    return folder


def test_a_stored_mlp_gives_the_answers_that_it_gave():
    expected = pd.read_csv(STORED.with_suffix(".csv"))
    predicted = bench.load(STORED).predict(expected.smiles)
    assert predicted.p.tolist() == pytest.approx(expected.p.tolist(), abs=1e-3)


def test_molecules_have_the_vectors_that_stored_models_were_trained_on():
    expected = pd.read_csv(STORED.with_suffix(".csv"))
    vectors = torch.cat([graph.x for graph in bench.load(STORED).graphs_for(expected.smiles)]).numpy()
    summaries = vectors @ np.cos(np.arange(vectors.shape[1]) ** 2)
    assert summaries.tolist() == pytest.approx(expected.vector_summary.tolist(), abs=0.01)


def test_a_model_is_refused_if_molecules_now_get_other_features(monkeypatch):
    monkeypatch.setattr(vector, "_FINGERPRINT_SCALE", 0.25)
    monkeypatch.setattr(vector_pin, "_summaries", vector_pin._summaries.__wrapped__)
    with pytest.raises(bench.InputError, match=r"predictions would change\. It was trained with RDKit 20"):
        bench.load(STORED)


def test_a_model_of_later_vectors_asks_for_a_newer_leakboard():
    folder = copy_with_card(lambda card: card["vectors"].update(version=2))
    with pytest.raises(bench.InputError, match="need a newer Leakboard"):
        bench.load(folder)


def test_a_card_that_names_no_features_is_refused():
    folder = copy_with_card(lambda card: card.pop("vectors"))
    with pytest.raises(bench.InputError, match="either `vectors`, or `atoms`"):
        bench.load(folder)


def test_a_column_that_few_members_have_is_trained_as_one_that_none_has():
    card = bench.load(STORED).card
    members = valid_graphs([text for text, _ in molecule_rows(40)] + ["Brc1ccc([Se]C)s1"], card)
    before = torch.cat([graph.x for graph in members])
    after = torch.cat([graph.x for graph in without_rare_values(members, card)])

    is_common = (before != 0).sum(0) >= FEWEST_WITH_A_VALUE
    assert before[-1, ~is_common].any()
    assert not after[:, ~is_common].any()
    assert torch.equal(after[:, is_common], before[:, is_common])
    assert torch.equal(torch.cat([graph.x for graph in members]), before)
