"""`leakboard assess` on a table of predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from bench import read_assessment
from tests.support import cli, molecule_rows


@pytest.fixture(autouse=True)
def few_attacks(monkeypatch):
    monkeypatch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: ("loss",))
    monkeypatch.setattr("bench.attacks.learned.fit_classifier", lambda *_: lambda rows: rows[:, 0])
    monkeypatch.setattr("bench.assessing.stand_ins.StandIns.margins", lambda self, _: np.empty((len(self._data), 0)))


def predictions(count=160, lead=1.0, usual=2.0):
    """Margins are normal, so the true AUC is Φ(lead / √2)."""
    member = np.arange(count) // 2 % 2
    y = np.arange(count) % 2
    margin = np.random.default_rng(0).normal(usual + lead * member)
    return pd.DataFrame({"member": member, "label": y, "p": special.expit(margin * (2 * y - 1))})


def with_molecules(table):
    smiles = np.random.default_rng(0).permutation([text for text, _ in molecule_rows()])
    return table.assign(smiles=smiles, name="SECRET", note="=1+1")


def assessed(table, *flags, status=0):
    table.to_csv("table.csv", index=False)
    assert cli("assess", "table.csv", *flags) == status
    return read_assessment("assessment")


def test_a_table_is_read_as_people_save_it_and_its_columns_are_copied_only_when_asked():
    table = with_molecules(predictions())
    expected = roc_auc_score(table.member, np.where(table.label, table.p, 1 - table.p))
    result = assessed(table)
    assert result.attacks.set_index("attack").auc["loss"] == pytest.approx(expected, abs=1e-6)
    assert result.sound
    assert result.utility == pytest.approx(roc_auc_score(*table[table.member == 0][["label", "p"]].T.to_numpy()))
    for path in Path("assessment").rglob("*.*"):
        assert not any(text.encode() in path.read_bytes() for text in ("SECRET", "=1+1", *table.smiles)), path

    words = {"member": np.where(table.member, "Train", "Test"), "tox": np.where(table.label, "toxic", "safe")}
    other = table.assign(**words, P_toxic=table.p, P_safe=1 - table.p).drop(columns=["p", "label"])
    text = other.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    Path("other.csv").write_text(f"Predictions\n\n{text}")
    Path("assessment/graphs.csv").chmod(0o600)
    assert cli("assess", "other.csv", "--label", "tox", "--structures") == 0
    again = read_assessment("assessment")
    assert again.leakage == result.leakage
    assert Path("assessment/graphs.csv").stat().st_mode & 0o777 == 0o600
    assert set(again.graphs.NOTE) == {"'=1+1"}
    assert set(again.graphs.smiles) == set(table.smiles)


def test_smiles_show_a_shift_and_rows_that_cannot_be_used_are_counted(capsys):
    table = with_molecules(predictions(lead=0))
    table["member"] = table.smiles.str.contains("c1|C=C")
    table = table.astype({"p": object})
    table.loc[0, "smiles"] = "C("
    table.loc[1, "p"] = "NA"
    table.loc[2, "label"] = np.nan
    result = assessed(table, "--max-leakage", 1, status=1)
    assert "shifted" in result.flags
    assert "Left out 2 of the 160" in capsys.readouterr().out
    assert sorted(result.graphs.line[result.graphs.left_out]) == [2, 4]
    assert "abstains" in result.flags


def test_the_interval_holds_the_true_figure_and_the_gate_reads_its_upper_ends():
    result = assessed(table := predictions(2000, lead=0.5), "--max-leakage", 0.75)
    assert result.leaks
    assert result.leakage_lo < stats.norm.cdf(0.5 / np.sqrt(2)) < result.leakage_hi
    assert result.leakage_hi - result.leakage_lo == pytest.approx(2 * 1.96 * 0.0123, abs=0.004)  # Hanley and McNeil
    assert result.leakage_hi < result.worst_class_leakage_hi
    assert not result.passes(result.worst_class_leakage_hi)
    lone = pd.DataFrame({"member": [1], "label": [2], "p_2": [1.0], "p_0": [0], "p_1": [0]})
    three = pd.concat([table.assign(p_0=1 - table.p, p_1=table.p, p_2=0).drop(columns="p"), lone])
    assert "too small to tell" in assessed(three, "--max-leakage", 0.99, status=1).verdict


def test_a_leak_in_the_rare_class_alone_is_found_and_named():
    table = predictions(2000, lead=0)
    rare = predictions(160, lead=2.5, usual=0.75).query("label == 1")
    result = assessed(pd.concat([table[table.label == 0], rare]), "--max-leakage", 0.7, status=1)
    assert result.leaks
    assert result.leakage_hi < 0.7
    assert result.rare_class == result.worst_class == "1"
    assert result.worst_class_leakage_lo > 0.7
    assert f"rarest class, 1, the AUC is {result.rare_class_leakage:.2f}" in str(result)


def test_of_equal_classes_the_verdict_gives_the_worst_and_calls_none_rare():
    safe = predictions(600, lead=0).query("label == 0")
    leaky = predictions(600, lead=2.5).query("label == 1")
    result = assessed(pd.concat([safe, leaky]))
    assert f"worst class, 1, the AUC is {result.worst_class_leakage:.2f}" in result.verdict
    assert "rare" not in result.verdict


def test_a_score_that_depends_on_the_class_alone_reads_one_half_whatever_the_mix():
    label = np.r_[np.arange(200) < 150, np.arange(200) < 30].astype(int)
    result = assessed(pd.DataFrame({"member": [1] * 200 + [0] * 200, "label": label, "p": 0.123456789}))
    assert result.leakage == 0.5 == result.attacks.auc.max()
    assert not result.leaks


@pytest.mark.parametrize(
    ("flag", "table"),
    [
        ("misfit", predictions().assign(p=lambda table: np.random.default_rng(0).permutation(table.p))),
        ("rounded", predictions(lead=3, usual=9).round(2)),
    ],
)
def test_a_bad_join_and_rounding_get_no_safe_verdict(flag, table):
    result = assessed(table.rename(columns={"p": "p_1"}), "--max-leakage", 1, status=1)
    assert flag in result.flags
    assert result.verdict.startswith("No verdict")
    assert json.loads(Path("assessment/assessment.json").read_text())["sound"] is False


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(p=table.p * 3), "not a probability"),
        (lambda table: table.assign(p=1 - table.p), "Name the column for its class"),
        (lambda table: table.assign(member="maybe"), "line 2: member is 'maybe'"),
        (lambda table: table.assign(member=1), "0 distinct non-members"),
        (lambda table: table.assign(member=table.label), "No class has both"),
        (lambda table: table.drop(columns="p"), "needs the columns 'p_0', 'p_1'"),
        (lambda table: pd.concat([table, table.sum().to_frame().T]), "Only line 162 has the label '80'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(capsys, change, message):
    change(predictions()).to_csv("table.csv", index=False)
    assert cli("assess", "table.csv") == 2
    assert message in capsys.readouterr().err
