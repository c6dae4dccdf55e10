"""Predictions in another form than the expected one give the same figure, or a refusal that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import r2_score, roc_auc_score

import bench
from bench.assessing.table import assess_table
from bench.assessing.units import Units, choose_units, fit_conversion
from bench.spreadsheet_text import escape_frame
from tests.support import molecule_rows

ROWS = 400
RANDOM = np.random.default_rng(0)
MEMBER = np.arange(ROWS) % 2
LOG_NM = RANDOM.uniform(-1, 5, ROWS)
PREDICTED = LOG_NM + RANDOM.normal(0, np.where(MEMBER, 0.05, 0.5))
NUMBER_AUC = roc_auc_score(MEMBER, -np.abs(PREDICTED - LOG_NM))
CLASS = np.arange(ROWS) // 2 % 2
MARGIN = RANDOM.normal(1 + 1.5 * MEMBER, 1.5)
P = expit(MARGIN * (2 * CLASS - 1))
CLASS_AUC = roc_auc_score(MEMBER, MARGIN)


@pytest.fixture(autouse=True)
def only_the_loss_and_no_page(monkeypatch):
    monkeypatch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: ("loss",))
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ())
    monkeypatch.setattr("bench.assessing.attack_choice._WITH_STAND_INS", ())
    monkeypatch.setattr("bench.assessing.table.write_assessment", lambda *_: [])


def assessed(columns, *labels):
    table = pd.DataFrame(columns)
    table.insert(0, "member", MEMBER[: len(table)])
    escape_frame(table).to_csv("table.csv", index=False)
    return assess_table(Path("table.csv"), Path("out"), labels, None, False)[0]


def auc_of(result, attack="loss"):
    return result.attacks.set_index("attack").auc[attack]


UNITS = {
    "standardised": (LOG_NM, (PREDICTED - 2) / 1.7),
    "both in nM": (10**LOG_NM, 10**PREDICTED),
    "nM against uM": (10**LOG_NM, 10**PREDICTED / 1000),
    "pIC50 against nM": (9 - LOG_NM, 10**PREDICTED),
    "nM against pIC50": (10**LOG_NM, 9 - PREDICTED),
    "natural logarithms": (10**LOG_NM, PREDICTED * np.log(10)),
}


@pytest.mark.parametrize("case", UNITS)
def test_the_errors_are_recovered_from_other_units(case):
    labels, predictions = UNITS[case]
    units = choose_units(labels, predictions)
    scaled = units.scale_labels(labels)
    errors = scaled - fit_conversion(units, scaled, predictions).apply(predictions)
    assert roc_auc_score(MEMBER, -np.abs(errors)) == pytest.approx(NUMBER_AUC, abs=0.01)


def test_predictions_in_the_labels_units_or_for_other_rows_are_left_alone():
    assert choose_units(LOG_NM, PREDICTED) == Units()
    assert choose_units(LOG_NM + 5, PREDICTED + 5) == Units()
    assert choose_units(10**LOG_NM, PREDICTED[::-1]) == Units()


def test_each_task_gets_its_own_units_and_only_a_task_in_other_units_its_rescaled_utility():
    shrunk = 2 + 0.6 * (PREDICTED[::-1] - 2)
    result = assessed({"a": 10**LOG_NM, "prediction_a": 9 - PREDICTED, "b": LOG_NM[::-1], "prediction_b": shrunk})
    assert result.sound
    assert "rescaled" in result.flags
    assert result.classes.leakage.tolist() == pytest.approx([NUMBER_AUC, NUMBER_AUC], abs=0.03)
    others = MEMBER == 0
    each = [r2_score(LOG_NM[others], PREDICTED[others]), r2_score(LOG_NM[::-1][others], shrunk[others])]
    assert result.utility == pytest.approx(np.mean(each), abs=0.01)


def test_a_scale_that_no_conversion_knows_hides_nothing_from_the_ranks():
    result = assessed({"label": LOG_NM, "prediction": np.tanh(PREDICTED - 2)})
    assert result.leakage == pytest.approx(NUMBER_AUC, abs=0.04)


def test_swapped_columns_of_related_tasks_are_unsound():
    related = LOG_NM + np.random.default_rng(1).normal(size=ROWS)
    result = assessed(
        {"a": LOG_NM, "b": related, "prediction_a": related + PREDICTED - LOG_NM, "prediction_b": PREDICTED}
    )
    assert "misfit" in result.flags


def test_swapped_columns_of_two_among_five_classes_are_unsound():
    label = np.arange(ROWS) // 2 % 5
    p = softmax(np.random.default_rng(1).normal(3 * np.eye(5)[label]), axis=1)
    assert assessed({"label": label, **{f"p_{c}": p[:, c] for c in range(5)}}).sound
    swapped = {f"p_{c}": p[:, column] for c, column in enumerate([1, 0, 2, 3, 4])}
    assert "misfit" in assessed({"label": label, **swapped}).flags


FORMS = {
    "percent": {"p": 100 * P},
    "percent sign": {"p": [f"{100 * p}%" for p in P]},
    "logit": {"p": logit(P)},
    "logit of the first class": {"p_0": -logit(P)},
    "logarithm": {"p": np.log(P)},
    "percentages": {"p_0": 100 - 100 * P, "p_1": 100 * P},
    "logits": {"p_0": -logit(P) / 2, "p_1": logit(P) / 2},
    "named after the label": {"p_label": P},
    "two sets that agree": {"p": P, "p_0": 1 - P, "p_1": P},
    "after an earlier prediction": {"given_p": P[::-1], "p": P},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_classifiers_predictions_gives_the_same_figure(form):
    assert auc_of(assessed({"label": CLASS, **FORMS[form]})) == pytest.approx(CLASS_AUC, abs=1e-4)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": CLASS, "p": P, "p_0": P[::-1], "p_1": 1 - P[::-1]}, "two sets .* 'p_1', 'p'"),
        ({"label": CLASS, "p": P, "p_0": P[::-1]}, "two sets .* 'p', 'p_0'"),
        ({"label": CLASS, "p": P, "p.1": P[::-1]}, r"two sets .* 'p', 'p\.1'"),
        ({"label": CLASS, "p_1": P, "P_1.0": P[::-1]}, "two sets"),
        ({"label": LOG_NM, "prediction": PREDICTED, "prediction_label": LOG_NM}, "two sets .* 'prediction_label'"),
        ({"label": CLASS, "p": np.where(MEMBER, P, -1)}, "-1 is not a probability"),
        ({"a": CLASS, "b": CLASS, "p": P}, "--label"),
    ],
)
def test_what_has_two_readings_is_refused_by_name(columns, message):
    with pytest.raises(bench.InputError, match=message):
        assessed(columns)


def test_what_predict_writes_is_read_with_its_apostrophes():
    labels = np.where(np.arange(ROWS) % 9, np.where(CLASS, "yes", "no"), "-")
    result = assessed({"+ve": labels, "p": P}, "+ve")
    assert result.graphs.left_out.sum() == (labels == "-").sum()
    assert result.sound


def test_a_model_that_answers_mostly_for_members_leaks_by_that_and_by_its_answers():
    answered = (MEMBER == 1) | (np.random.default_rng(1).random(ROWS) < 0.3)
    result = assessed({"label": CLASS, "p": np.where(answered, P, np.nan)})
    assert "abstains" in result.flags
    assert auc_of(result, "answered") == pytest.approx(roc_auc_score(MEMBER, answered))
    assert result.leakage == pytest.approx(roc_auc_score(MEMBER, np.where(answered, MARGIN, -99)), abs=0.02)


def test_a_model_that_answers_only_for_members_leaks_fully():
    result = assessed({"label": CLASS, "p": np.where(MEMBER, P, np.nan)})
    assert result.leakage == 1
    assert result.tpr_at_1pct_fpr == 1


def test_predictions_that_are_missing_at_random_do_not_dilute_the_leak():
    answered = np.random.default_rng(1).random(ROWS) < 0.5
    result = assessed({"label": LOG_NM, "prediction": np.where(answered, PREDICTED, np.nan)})
    assert result.leakage == pytest.approx(NUMBER_AUC, abs=0.04)


def test_abstaining_in_one_task_shows_in_that_task():
    noise = np.random.default_rng(1).normal(size=(2, ROWS))
    answered = (MEMBER == 1) | (np.arange(ROWS) % 10 == 0)
    columns = {"a": LOG_NM, "prediction_a": LOG_NM + noise[0], "b": LOG_NM[::-1]}
    result = assessed({**columns, "prediction_b": np.where(answered, LOG_NM[::-1] + noise[1], np.nan)})
    leakage = result.classes.set_index("class").leakage
    assert leakage["b"] == pytest.approx(0.9, abs=0.03)


SMILES = np.random.default_rng(0).permutation([text for text, _ in molecule_rows()])


@pytest.mark.parametrize("case", ["pIC50 against nM", "percentages with None"])
def test_a_function_of_smiles_is_read_as_a_table_is(case, monkeypatch):
    monkeypatch.setattr("bench.assessing.figures.blind_baseline", lambda _: (0.5, False))
    count = len(SMILES)
    if case == "pIC50 against nM":
        labels = 10**LOG_NM
        answers = list(9 - PREDICTED)
        score = -np.abs(PREDICTED - LOG_NM)
    else:
        silent = (MEMBER == 0) & (np.arange(ROWS) % 3 > 0)
        labels = CLASS
        answers = list(np.where(silent, None, 100 * P))
        score = np.where(silent, -99, MARGIN)
    table = pd.DataFrame({"canonical_smiles": SMILES, "label": labels[:count]})
    known = dict(zip(SMILES, answers, strict=False))

    result = bench.assess(lambda smiles: [known.get(text) for text in smiles], table[1::2], table[::2])
    assert result.leakage == pytest.approx(roc_auc_score(MEMBER[:count], score[:count]), abs=0.04)
    assert "The weights were not attacked" in result.verdict


def test_replicates_are_judged_by_their_median_and_smiles_are_found_under_any_name():
    count = len(SMILES)
    rows = np.tile(np.arange(count), 2)
    labels = LOG_NM[rows] + np.repeat([1, -1], count)
    result = assessed({"Structure": SMILES[rows], "label": labels, "prediction": PREDICTED[rows]})
    expected = roc_auc_score(MEMBER[:count], -np.abs(PREDICTED - LOG_NM)[:count])
    assert auc_of(result) == pytest.approx(expected, abs=0.02)
    assert not np.isnan(result.blind_auc)
