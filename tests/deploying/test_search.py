"""`train --max-leakage` chooses a defense on the training rows, and tests one model on the held-out rows."""

import json
import re
import runpy
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import bench
from bench.assessing.assessment import too_few_to_assess
from bench.assessing.gate import Figure
from bench.deploying import shipping
from bench.deploying.holdout import Split, Structures
from bench.deploying.release import with_defenses
from bench.deploying.search import bisection, command, cross_validation
from bench.deploying.search.advice import too_few_advice
from bench.deploying.search.bisection import Search
from bench.deploying.search.cross_validation import FOLDS, CrossValidation, Folds
from bench.deploying.search.ladders import ladders_for
from bench.deploying.search.margin import LeakageEstimate, standard_error
from tests.deploying.releases import release_of
from tests.support import assay_table, cli, count_trainings, molecule_rows, registry, write_molecules
from tests.test_docs import blocks, example

pytestmark = pytest.mark.xdist_group("search")  # The tests share what is slow to make.

LADDER = [f"few_features(rate={rate})" for rate in (0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)]


@pytest.fixture(autouse=True)
def built_in_defenses_read_once(monkeypatch):
    for module in ("bench.protocol.plan", "bench.deploying.model", "bench.deploying.search.command"):
        monkeypatch.setattr(f"{module}.Registry", lambda _: registry())


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return release_of(write_molecules(tmp_path_factory.mktemp("table") / "screen.csv"))


def figure(leakage, group="1", with_weights=False, members=800, non_members=200):
    """A figure whose interval ends two standard errors above it."""
    high = leakage + 2 * standard_error(members, non_members)
    return Figure(leakage, 0.0, high, group, with_weights, members, non_members)


@pytest.fixture
def made_up_candidates(monkeypatch):
    """Gives each candidate of LADDER a utility and a leakage in place of training it, and lists the attacks on it."""
    attacked = []

    def set_figures(utilities, leakages, weights_leakages=None):
        def validation(candidate, _folds):
            rung = LADDER.index(candidate.stack[0].label)

            def leakage_figures(fold, attacks):
                reads_weights = any(choice.make().access == "weights" for choice in attacks)
                attacked.append((rung, fold, reads_weights))
                figures = [figure(leakages[rung])]
                if reads_weights:
                    figures.append(figure((weights_leakages or leakages)[rung], with_weights=True))
                return figures

            scatter = np.array([-0.02, -0.01, 0, 0.01, 0.02])
            return SimpleNamespace(utilities=utilities[rung] + scatter, leakage_figures=leakage_figures)

        monkeypatch.setattr(bisection, "CrossValidation", validation)
        monkeypatch.setattr(bisection, "with_defenses", lambda plan, stack: replace(plan, stack=stack))
        monkeypatch.setattr(command, "ladders_for", lambda _: [LADDER])
        return attacked

    return set_figures


FALLING = [0.9, 0.88, 0.86, 0.84, 0.82, 0.8, 0.78]


def search_of(release, limit=0.65):
    return Search(release, registry(), limit, held_out_share=0.2, seed=0)


def train(*flags):
    return cli("train", "--dataset", write_molecules(), "--out=model", "--seed=0", *flags)


def test_the_standard_error_is_that_of_random_scores():
    random = np.random.default_rng(0)
    members = random.random((4000, 40, 1))
    non_members = random.random((4000, 1, 10))
    assert standard_error(40, 10) == pytest.approx((members > non_members).mean(axis=(1, 2)).std(), rel=0.03)


def test_the_chance_to_pass_allows_for_the_interval_for_luck_and_for_every_class():
    # A fold's error is 0.02283. The gate has 1,000 members and 250 others, so its error is 0.02042, and its interval
    # tends to end at 0.58 + 0.04084. With the five folds' own error of 0.01021, the limit is 1.277 errors above that.
    one_class = LeakageEstimate.from_folds([[figure(0.58)]] * 5)
    assert one_class.chance_to_pass(0.65, 0.2) == pytest.approx(0.899, abs=0.001)
    two_classes = LeakageEstimate.from_folds([[figure(0.58), figure(0.58, group="0")]] * 5)
    assert two_classes.chance_to_pass(0.65, 0.2) == pytest.approx(0.899**2, abs=0.002)
    assert one_class.chance_to_pass(0.65, 0.02) < 0.5


def test_the_worse_track_of_the_worst_class_counts_and_a_class_too_small_to_judge_cannot_pass():
    figures = [figure(0.5, group=None), figure(0.52, group="0"), figure(0.7, with_weights=True), figure(0.55)]
    estimate = LeakageEstimate.from_folds([figures])
    assert (estimate.worst_group, estimate.leakage) == ("1", 0.7)
    unjudged = Figure(np.nan, np.nan, 1.0, "2", False, 9, 1)
    assert LeakageEstimate.from_folds([[figure(0.5), unjudged]]).chance_to_pass(0.9, 0.2) < 0.01


def test_the_weakest_candidate_with_enough_margin_is_found_in_three_steps(release, made_up_candidates):
    made_up_candidates(FALLING, [0.9, 0.8, 0.7, 0.63, 0.56, 0.54, 0.52])
    search = search_of(release)
    assert search.best([LADDER]).spec == LADDER[4]  # 0.63 is under the limit, but its interval would not be.
    assert len(search.results) == 3


def test_a_leak_in_the_weights_alone_rules_a_candidate_out(release, made_up_candidates):
    made_up_candidates(FALLING, [0.52] * 7, [0.9] * 6 + [0.52])
    assert search_of(release).best([LADDER]).spec == LADDER[6]


def test_a_clear_leak_in_the_answers_takes_one_fold_and_no_attack_on_the_weights(release, made_up_candidates):
    attacked = made_up_candidates(FALLING, [0.9] * 6 + [0.52])
    search_of(release).best([LADDER])
    assert [attack for attack in attacked if attack[0] == 3] == [(3, 0, False)]


def test_a_weaker_candidate_that_is_less_useful_is_neither_attacked_nor_chosen(release, made_up_candidates):
    attacked = made_up_candidates([0.7, 0.7, 0.7, 0.84, 0.82, 0.8, 0.78], [0.52] * 7)
    assert search_of(release).best([LADDER]).spec == LADDER[3]
    assert {rung for rung, _, _ in attacked} == {3}


def test_a_further_ladder_whose_strongest_candidate_leaks_too_much_takes_one_step(release, made_up_candidates):
    made_up_candidates(FALLING, [0.9] * 6 + [0.52])
    search = search_of(release)
    assert search.best([LADDER[6:], LADDER[:6]]).spec == LADDER[6]
    assert list(search.results) == [LADDER[6], LADDER[5]]


def test_if_none_reaches_the_aim_the_likeliest_is_judged_by_all_attacks_and_folds(release, made_up_candidates):
    # By its answers the strongest candidate is the likeliest, but its weights leak more than the next one's.
    made_up_candidates(FALLING, [0.9] * 5 + [0.61, 0.605], [0.9] * 5 + [0.61, 0.7])
    chosen = search_of(release).best([LADDER])
    assert chosen.spec == LADDER[5] and chosen.is_complete and 0.25 < chosen.chance < 0.8


def test_a_candidate_that_does_not_suit_the_model_is_skipped_with_its_reason():
    search = search_of(release_of(write_molecules(), model="mlp(width=2)", epochs=1))
    assert search.best([LADDER[:1]]) is None
    assert "needs two hidden units" in search.results[LADDER[0]].problem


def test_a_collapsed_candidate_does_not_meet_the_limit(made_up_candidates, capsys):
    made_up_candidates([0.9, 0.9, 0.9, 0.8, 0.51, 0.51, 0.51], [0.99, 0.99, 0.99, 0.95, 0.5, 0.5, 0.5])
    assert train("--max-leakage=0.8") == 1
    assert f"The closest is {LADDER[3]}" in capsys.readouterr().out
    made_up_candidates([0.51] * 7, [0.5] * 7)
    assert train("--max-leakage=0.8") == 1
    assert "none is shown to predict better than a constant answer" in capsys.readouterr().out


def test_if_no_setting_meets_the_limit_nothing_is_tested_and_the_suggested_limit_would_do(
    release, made_up_candidates, monkeypatch, capsys
):
    made_up_candidates(FALLING, [0.99, 0.98, 0.97, 0.96, 0.95, 0.9, 0.85])
    monkeypatch.setattr(command, "ship", lambda *_, **__: pytest.fail("the held-out rows were used"))
    assert train("--max-leakage=0.8") == 1
    said = capsys.readouterr().out
    assert "No setting meets the limit of 0.8" in said and "--public FILE" in said
    assert not Path("model").exists() and not Path("model-evidence").exists()
    suggested = float(re.search(r"--max-leakage ([\d.]+\d)", said)[1])
    assert search_of(release, suggested).best([LADDER]).chance >= 0.8
    assert search_of(release, suggested - 0.01).best([LADDER]).chance < 0.8


def test_no_second_candidate_is_tested_after_the_first_fails_the_gate(made_up_candidates, monkeypatch, capsys):
    made_up_candidates(FALLING, [0.52] * 7)
    tested = []
    monkeypatch.setattr(shipping, "measure", lambda plan, *_, **__: tested.append(plan) or too_few_to_assess())
    assert train("--max-leakage=0.8", "--epochs=1") == 1
    assert [plan.stack[0].label for plan in tested] == [LADDER[0]]
    assert not Path("model").exists()
    assert json.loads(Path("model-evidence/assessment.json").read_text())["passed"] is False
    assert "Do not simply try again" in capsys.readouterr().out


def test_too_few_held_out_rows_are_found_before_the_search_trains_anything(monkeypatch, capsys):
    monkeypatch.setattr(command, "Search", lambda *_: pytest.fail("it searched"))
    assert train("--max-leakage=0.65") == 1
    said = capsys.readouterr().out
    assert "Too few molecules are held out" in said and "a table of at least" in said
    assert not Path("model").exists()


def test_each_remedy_for_too_few_rows_is_just_enough(release):
    def advice(molecules, share, limit):
        held_out = round(molecules * share)
        rows = np.arange(molecules - held_out)
        balanced = release.dataset.take(rows % len(release.dataset)).relabelled(rows % 2)
        return " ".join(too_few_advice(replace(release, dataset=balanced), held_out, share, limit))

    # With 128 members and 32 others in a class, three standard errors are 0.172. With 112 and 48 they are 0.150.
    # Three are under 0.15 from 210 molecules in a class.
    said = advice(320, 0.2, 0.65)
    assert (
        "at least 420 molecules, with 210 for class" in said
        and "--holdout 0.3" in said
        and "--max-leakage 0.68" in said
    )
    assert not advice(420, 0.2, 0.65) and not advice(320, 0.3, 0.65) and not advice(320, 0.2, 0.68)
    assert advice(410, 0.2, 0.65) and advice(320, 0.2, 0.67)
    assert "The test needs at least 20 held-out molecules" in advice(60, 0.2, 0.99)


def test_each_molecule_is_left_out_of_one_fold_whose_utility_is_measured_on_it(release, monkeypatch):
    trained = []
    real_train = cross_validation.train

    def recording_train(plan, seed, rows, **settings):
        trained.append((rows, real_train(plan, seed, rows, **settings)))
        return trained[-1][1]

    monkeypatch.setattr(cross_validation, "train", recording_train)
    candidate = with_defenses(release, registry().stacks(LADDER[-1])[0])
    utilities = CrossValidation(candidate, Folds(release, seed=0)).utilities
    dataset = release.dataset
    left_out = [np.setdiff1d(np.arange(len(dataset)), rows) for rows, _ in trained]
    assert len(trained) == FOLDS and sorted(np.concatenate(left_out)) == list(range(len(dataset)))
    for rows, (_, model), utility in zip(left_out, trained, utilities, strict=True):
        probabilities = model.load(candidate)(list(dataset.graphs.smiles[rows]))[:, 1]
        assert utility == pytest.approx(roc_auc_score(dataset.y[rows], probabilities))


def test_a_large_table_s_sample_has_all_of_a_rare_class_and_the_other_rows_are_still_trained_on(release, monkeypatch):
    monkeypatch.setattr(cross_validation, "MOST_ATTACKED", 40)
    trained = []
    model = SimpleNamespace(load=lambda _: None)
    monkeypatch.setattr(cross_validation, "train", lambda _plan, _seed, rows, **_: trained.append(rows) or model)
    unbalanced = replace(release, dataset=release.dataset.relabelled(np.arange(160) < 30))
    folds = Folds(unbalanced, seed=0)
    assert np.bincount(folds.population.data.y).tolist() == [20, 30]
    folds.train(unbalanced, 0)
    assert len(trained[0]) == 160 - 50 // FOLDS


@pytest.mark.parametrize("label", ["soluble", "logD"])
def test_neither_the_labels_nor_the_structures_of_held_out_rows_change_the_search(label, monkeypatch):
    monkeypatch.setattr(command, "ladders_for", lambda _: [["few_features(rate=0.1)"]])
    monkeypatch.setattr(bisection, "default_attacks", lambda _: ["lira"])
    monkeypatch.setattr(command, "utility_on", lambda *_: None)
    monkeypatch.setattr(command, "ship", lambda *_, search, **__: reports.append(search) or True)
    reports = []

    def search_figures(table):
        table.to_csv("assay.csv", index=False)
        plan = release_of("assay.csv", label=[label], epochs=1)
        split = Split(np.arange(100), np.arange(100, 160), Structures(plan.dataset))
        assert command.choose_and_ship(plan, split, None, limit=0.99, share=0.375, seed=0, say=lambda _: None)
        return reports[-1].figures

    table = assay_table(160)[["smiles", label]]
    changed = table.copy()
    changed.loc[100:, "smiles"] = [f"Br{'C' * length}[Si](C)(C)C" for length in range(1, 61)]
    changed.loc[100:, label] = np.arange(300.0, 360.0) if label == "logD" else "no"
    figures = search_figures(table)
    assert figures["candidates"][0]["leakage"] >= 0.5
    assert search_figures(changed) == figures


@pytest.mark.parametrize("model", ["mlp(width=8)", "gine(width=8)"])
def test_every_candidate_takes_any_label_and_none_is_private_or_changes_only_the_answers(model):
    assay_table(24)[["smiles", "logD"]].to_csv("assay.csv", index=False)
    plan = release_of("assay.csv", model=model, label=["logD"], epochs=1)
    with_public = replace(plan, recipe=replace(plan.recipe, public=plan.recipe.graphs))
    assert len(ladders_for(with_public)) > len(ladders_for(plan))
    for ladder in ladders_for(with_public):
        stacks = [registry().stacks(spec)[0] for spec in ladder]
        strongest = with_defenses(with_public, stacks[-1])
        assert not strongest.behaviour.is_private and not strongest.behaviour.fits_last_layer_alone
        assert not strongest.card.changes_answers


def test_the_manual_s_walk_leads_from_a_table_to_predictions_and_says_what_the_limit_cost(
    made_up_candidates, monkeypatch, capsys
):
    made_up_candidates(FALLING, [0.99] * 6 + [0.5])
    monkeypatch.setattr(shipping, "measure", partial(shipping.measure, attacks=["lira", "stacked_weights"]))
    rows = [(text, int("N" in text or "Cl" in text)) for text, _ in molecule_rows()]
    pd.DataFrame(rows, columns=["smiles", "Class"]).to_csv("bace.csv", index=False)
    write_molecules("new.csv")
    training, predicting = (shlex.split(line)[1:] for line in blocks("deploying.md", "sh")[0].splitlines())
    assert cli(*training, "--max-leakage=0.95", "--seed=0") == 0  # The table is far smaller than the manual's.
    assert cli(*predicting) == 0
    assert len(pd.read_csv("predictions.csv")) == 160
    found = runpy.run_path(example("deploying.md", "ask"))
    assert found["table"].p.tolist() == pytest.approx([found["probabilities"][0, 1], np.nan], nan_ok=True)

    evidence = json.loads(Path("model-evidence/assessment.json").read_text())
    search = evidence["search"]
    assert evidence["passed"] and evidence["defense"] == search["chosen"] == LADDER[6]
    assert search["utility_cost"] == pytest.approx(search["undefended_utility"] - evidence["utility"])
    said = capsys.readouterr().out
    assert f"a model without a defense has {search['undefended_utility']:.2f}." in said
    for row in pd.read_csv("model-evidence/classes.csv").to_dict("records"):
        [line] = [line for line in said.splitlines() if line.startswith(f"  Class = {row['class']} ")]
        answers, _, weights, upper_end = map(float, re.findall(r"[01]\.\d{3}", line))
        assert (answers, weights) == pytest.approx((row["leakage"], row["weights_leakage"]), abs=6e-4)
        assert upper_end > row["weights_leakage_hi"] - 6e-4
    card = bench.load("model").card
    assert card.privacy is None and card.weights_sha256 == evidence["model_sha256"]
    assert card.settings["epochs"] is None and "0.95" not in card.model_dump_json()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], ["--max-leakage", "--defense"]),
        (["--max-leakage=0.5"], ["above 0.5"]),
        (["--max-leakage=65"], ["at most 1"]),
        (["--max-leakage=nan"], ["above 0.5"]),
        (["--max-leakage=0.7", "--holdout=0"], ["--holdout 0"]),
        (["--defense=none", "--holdout=0", "--evidence=report"], ["--evidence", "--holdout 0"]),
        (["--defense=none", "--holdout=20"], ["share of the rows"]),
        (["--max-leakage=0.7", "--evidence=model/report"], ["must not be in the model's folder"]),
    ],
)
def test_flags_that_do_not_go_together_are_refused_before_any_training(flags, words, monkeypatch, capsys):
    recipes = count_trainings(monkeypatch)
    assert train(*flags) == 2
    error = capsys.readouterr().err
    assert all(word in error for word in words) and not recipes
