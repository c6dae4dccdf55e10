"""Assessments and trained models with numbers and several tasks, and the manual's path through them."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import bench
from tests.support import assay_table, cli
from tests.test_docs import blocks

TABLE = assay_table().sample(frac=1, random_state=0, ignore_index=True).assign(member=np.arange(160) % 2)
RING = TABLE.smiles.str.contains("c1")
NOISE = np.random.default_rng(1).normal(size=160)
HONEST = 100 + 30 * RING - 20 * TABLE.smiles.str.contains("N|O") + NOISE
"""It knows the rule, and no molecule."""


@pytest.fixture(autouse=True)
def unwritten(monkeypatch):
    """The last assessment of a table, in place of its page."""
    found = []
    monkeypatch.setattr("bench.assessing.table.write_assessment", lambda result, _: found.append(result) or [])
    return found


def gate(table, *labels, limit=0.75):
    table.drop(columns="smiles").to_csv("p.csv", index=False)
    return cli("assess", "p.csv", "--max-leakage", limit, *(f"--label={label}" for label in labels))


@pytest.mark.parametrize(
    ("prediction", "status", "flag"),
    [
        (HONEST, 0, None),
        (HONEST.mask(TABLE.member == 1, TABLE.logD + NOISE), 1, None),
        (HONEST.sample(frac=1, random_state=0).to_numpy(), 1, "misfit"),
        (HONEST.round(-1), 1, "rounded"),
    ],
    ids=["honest", "memorised", "other rows", "rounded"],
)
def test_the_gate_on_a_number(prediction, status, flag, unwritten):
    assert gate(TABLE.assign(prediction=prediction), "logD") == status
    [result] = unwritten
    others = TABLE.member == 0
    assert result.utility == pytest.approx(r2_score(TABLE.logD[others], prediction[others]))
    assert flag in result.flags if flag else result.sound and result.leaks == bool(status)


def test_the_gate_fails_on_the_positives_of_one_task(unwritten):
    rng = np.random.default_rng(0)
    y = rng.random((1200, 2)) < [0.04, 0.4]
    member = np.arange(1200) % 2
    p = 1 / (1 + np.exp(2 - 2 * y - rng.normal(size=y.shape) - 4 * (y * member[:, None] * [1, 0])))
    table = pd.DataFrame({"smiles": "", "member": member, "a": y[:, 0], "b": y[:, 1], "p_a": p[:, 0], "p_b": p[:, 1]})
    assert gate(table, "a", "b", limit=0.7) == 1
    [result] = unwritten
    assert result.sound
    assert result.leakage_hi < 0.7 < result.worst_class_leakage
    assert result.worst_class == "a = true"
    assert result.utility == pytest.approx(roc_auc_score(y[member == 0], p[member == 0]))


def test_a_function_of_smiles_is_assessed_on_two_numbers_with_gaps(monkeypatch):
    monkeypatch.setattr("bench.assessing.references.DEFAULT_COUNT", 4)
    labels = ["logD", "clearance"]

    def train(rows):
        known = rows.set_index("smiles")[labels]
        usual = rows[labels].mean()
        return lambda smiles: (0.9 * known.reindex(smiles).fillna(usual) + 0.1 * usual).to_numpy()

    members = TABLE[:40]
    others = TABLE[40:80]
    result = bench.assess(train(members), members, others, label=labels, train=train)
    assert result.leakage > 0.9
    assert result.analog_leakage < 0.7
    assert "lira" in set(result.attacks.attack)
    assert result.classes.set_index("class").members.to_dict() == members[labels].count().to_dict()
    with pytest.raises(bench.InputError, match="2 labels"):
        bench.assess(lambda smiles: np.zeros(len(smiles)), members, others, label=labels)


def test_nothing_of_the_labels_scale_reaches_a_private_model(capsys):
    TABLE.to_csv("t.csv", index=False)
    private = "dp_sgd(noise_multiplier=1, epochs=1)"
    command = ("train", "--dataset=t.csv", "--label=logD", "--model=gine(width=8)", "--defense", private, "--out=model")
    assert cli(*command) == 2
    assert "--range" in capsys.readouterr().err
    assert not Path("model/card.json").exists()
    assert cli(*command, "--range=-100:200") == 0
    card = json.loads(Path("model/card.json").read_text())
    assert (card["centre"], card["scale"]) == ([50], [50])
    assert card["privacy"]["epsilon"] > 0
    assert list(bench.load("model").predict(["CCO"])) == ["prediction"]


def test_the_manuals_board_ranks_defenses_on_a_table_with_gaps(undrawn):
    TABLE.drop(columns="member").to_csv("assays.csv", index=False)
    [command] = blocks("molecules.md", "sh")
    assert cli(*shlex.split(command)[1:], "--jobs=0", "--rounds=1", "--epochs=5", "--attack=loss") == 0
    assert pd.read_csv("board/leaderboard.csv")["rank"].notna().sum() == 3


def test_a_trained_models_predictions_of_two_numbers_pass_the_gate(undrawn, unwritten):
    TABLE.to_csv("split.csv", index=False)
    TABLE.query("member == 1").to_csv("members.csv", index=False)
    labels = ("--label=logD", "--label=clearance")
    training = ("--model=gine", "--defense=dropout", "--holdout=0", "--seed=0", "--out=model")
    assert cli("train", "--dataset=members.csv", *labels, *training) == 0
    assert cli("predict", "model", "split.csv", "--out=predictions.csv") == 0
    assert cli("assess", "predictions.csv", *labels, "--max-leakage=0.8") == 0
    predictions = pd.read_csv("predictions.csv").query("member == 0")
    each = [r2_score(*predictions[[name, f"prediction_{name}"]].dropna().T.values) for name in ("logD", "clearance")]
    assert each[0] > 0.4
    assert unwritten[0].utility == pytest.approx(np.mean(each))
