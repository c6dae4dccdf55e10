"""`train` measures the model that it writes, and keeps the evidence apart from it."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from sklearn.metrics import r2_score, roc_auc_score

import bench
from bench.deploying import shipping
from bench.deploying.card import Privacy
from bench.deploying.evidence import SearchReport
from bench.deploying.evidence_page import evidence_page
from bench.deploying.holdout import hold_out
from bench.deploying.measuring import measure
from bench.deploying.shipping import plan_folders, ship
from bench.deploying.training import train
from bench.deploying.utility import Utility, utility_on, utility_on_unseen_scaffolds
from tests.deploying.releases import release_of
from tests.report.made_up import program
from tests.support import assay_table, cli, count_trainings, molecule_rows, write_molecules

pytestmark = pytest.mark.xdist_group("evidence")  # The tests share what is slow to make.

ROWS = molecule_rows(120)
HOSTILE = "<script>alert(1)</script>" + "W" * 200


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """A model that has memorised random labels, with its evidence and the members of every training."""
    folder = tmp_path_factory.mktemp("shipped")
    labels = np.random.default_rng(0).integers(2, size=len(ROWS))
    rows = [(text, label) for (text, _), label in zip(ROWS, labels, strict=True)]
    table = write_molecules(folder / "screen.csv", rows)
    release = release_of(table, epochs=60)
    split = hold_out(release.dataset, 0.3, seed=0)
    evidence = []
    with pytest.MonkeyPatch.context() as patch:
        recipes = count_trainings(patch)
        patch.setattr(shipping, "evidence_page", lambda found: evidence.append(found) or evidence_page(found))
        assert ship(release, split, plan_folders(folder / "model", None, measured=True), seed=0)
    return SimpleNamespace(folder=folder, release=release, split=split, evidence=evidence[0], recipes=recipes)


@pytest.fixture
def ship_again(shipped, monkeypatch):
    """Ships another model to ./model, with the first one's figures in place of its own attacks."""
    monkeypatch.setattr(shipping, "measure", lambda *_: shipped.evidence.assessment)
    quick = replace(shipped.release, epochs_for=lambda _: 1)

    def again(release=quick, evidence=None, measured=True, **settings):
        return ship(release, shipped.split, plan_folders(Path("model"), evidence, measured=measured), **settings)

    return again


def summary(folder="model-evidence"):
    return json.loads(Path(folder, "assessment.json").read_text())


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


# What is measured


def test_the_evidence_names_both_files_of_the_model_which_holds_nothing_else(shipped):
    found = summary(shipped.folder / "model-evidence")
    assert found["model_sha256"] == sha256(shipped.folder / "model/weights.safetensors")
    assert found["card_sha256"] == sha256(shipped.folder / "model/card.json")
    assert (found["defense"], found["max_leakage"], found["passed"]) == ("none", None, None)
    assert visible(shipped.folder / "model") == ["card.json", "weights.safetensors"]
    page = (shipped.folder / "model-evidence/report.html").read_text()
    assert found["model_sha256"] in page and found["card_sha256"] in page and "found a leak" in page


def test_the_figures_are_those_of_the_written_model_on_the_lines_that_the_evidence_lists(shipped):
    result = bench.read_assessment(shipped.folder / "model-evidence")
    table = pd.read_csv(shipped.folder / "screen.csv").iloc[result.graphs.line - 2]
    member = result.graphs.member.to_numpy()
    y = table.active.to_numpy()
    probabilities = bench.load(shipped.folder / "model")(table.smiles)
    assert result.utility == pytest.approx(roc_auc_score(y[~member], probabilities[~member, 1]))

    margin = np.log(probabilities[:, 1] / probabilities[:, 0]) * (2 * y - 1)
    to_the_members_mix = np.where(member, 1, (np.bincount(y[member]) / np.bincount(y[~member]))[y])
    by_loss = roc_auc_score(member, margin, sample_weight=to_the_members_mix)
    assert result.attacks.set_index("attack").auc["loss"] == pytest.approx(by_loss, abs=1e-3)
    assert result.leaks and result.sound and result.classes.weights_leakage.min() > 0.6


def test_assess_says_that_a_loaded_model_did_not_train_on_its_whole_table(shipped, monkeypatch):
    monkeypatch.setattr("bench.assessing.api.analog_attacks", lambda _: [])
    table = pd.read_csv(shipped.folder / "screen.csv")
    model = bench.load(shipped.folder / "model")
    result = bench.assess(model, table[:20], table[20:40], label="active", attacks="loss")
    assert model.card.settings["holdout"] == 0.3
    assert "held_out" in result.flags and "held_out" not in shipped.evidence.assessment.flags


def test_the_references_are_trained_like_the_model_and_the_attack_on_weights_uses_them(shipped):
    model, *references = shipped.recipes
    assert len(references) == 10 and len({recipe.seed for recipe in shipped.recipes}) == 11
    assert {(len(recipe.graphs), recipe.epochs, recipe.lr) for recipe in references} == {(84, 60, model.lr)}
    assert len(model.graphs) == 84
    attacks = shipped.evidence.assessment.attacks.set_index("attack")
    assert attacks.loc["stacked_weights", ["access", "knowledge"]].tolist() == ["weights", "reference"]


def test_the_evidence_has_no_structure_and_no_score_by_which_a_molecule_could_be_looked_up(shipped):
    folder = shipped.folder / "model-evidence"
    text = "".join(path.read_text() for path in folder.iterdir())
    assert not [smiles for smiles, _ in ROWS if len(smiles) > 8 and smiles in text]
    graphs = pd.read_csv(folder / "graphs.csv")
    assert list(graphs) == ["line", "member", "label", "left_out", "exposure"]
    assert graphs.exposure.equals(graphs.exposure.round(2))


def test_held_out_numbers_have_no_effect_on_the_model_and_are_predicted_in_their_units():
    table = assay_table(100)
    training, held_out = np.arange(70), np.arange(70, 100)
    table.to_csv("one.csv", index=False)
    table.assign(logD=table.logD.mask(table.index >= 70, table.logD * 50)).to_csv("other.csv", index=False)
    release, other = (release_of(name, label=["logD", "clearance"]) for name in ("one.csv", "other.csv"))
    model = train(release, 0, training)
    assert model.weights == train(other, 0, training).weights

    predictions = model.load(release)(table.smiles[held_out])
    each = []
    for name, predicted in zip(("logD", "clearance"), predictions.T, strict=True):
        known = table[name][held_out].notna()
        each.append(r2_score(table[name][held_out][known], predicted[known]))
    utility = utility_on(release, model, held_out)
    assert utility.value == pytest.approx(np.mean(each))
    assert utility.low < utility.value < utility.high


def test_unseen_scaffolds_are_those_of_no_member_and_a_few_of_them_give_no_figure(shipped):
    scaffolds = np.array([MurckoScaffoldSmiles(text) for text, _ in ROWS])
    is_benzene = scaffolds == "c1ccccc1"
    held_out = np.flatnonzero(is_benzene | (np.arange(120) % 10 == 0))
    split = replace(shipped.split, training=np.setdiff1d(np.arange(120), held_out), held_out=held_out)
    utility = utility_on_unseen_scaffolds(shipped.release, shipped.evidence.model, split)
    assert utility.molecules == is_benzene.sum() and np.isnan(utility.value)


def test_a_perfect_score_on_five_actives_is_not_taken_for_certain(shipped):
    y = shipped.release.dataset.y
    p = shipped.evidence.model.load(shipped.release)([text for text, _ in ROWS])[:, 1]
    order = np.argsort(p)
    rows = np.append(order[y[order] == 0][:20], order[y[order] == 1][-5:])
    utility = utility_on(shipped.release, shipped.evidence.model, rows)
    assert utility.value == 1 and utility.low == pytest.approx(0.025 ** (1 / 5))


def test_the_weights_are_attacked_without_the_defense_that_hides_the_answers(shipped):
    """`label_only` trains the same weights, and a recipient can skip its `serve`."""
    leakages = []
    for defense in ("none", "label_only"):
        release = release_of(shipped.folder / "screen.csv", defense, epochs=60)
        model = train(release, 0, shipped.split.training)
        result = measure(release, model, shipped.split, references=0, attacks=["gap", "stacked_weights"])
        assert result.sound
        leakages.append(result.attacks.set_index("attack").auc["stacked_weights"])
    assert leakages[1] == pytest.approx(leakages[0]) and leakages[0] > 0.65


def test_a_small_table_trains_on_all_rows_and_its_evidence_says_that_it_is_too_small():
    release = release_of(write_molecules(rows=ROWS[:30]), epochs=1)
    split = hold_out(release.dataset, 0.2, seed=0)
    assert ship(release, split, plan_folders(Path("model"), None, measured=True))
    result = bench.read_assessment("model-evidence")
    assert np.isnan(result.leakage) and not result.sound and not result.passes(max_leakage=1)
    assert summary()["training_molecules"] == 30 and summary()["model_sha256"] == sha256("model/weights.safetensors")
    assert "too small to tell" in Path("model-evidence/report.html").read_text()

    assert not ship(release, split, plan_folders(Path("gated"), None, measured=True), max_leakage=0.99)
    assert not Path("gated").exists() and "too few" in summary("gated-evidence")["gate"]


# The gate


def test_a_model_that_misses_the_limit_is_not_written_and_an_earlier_one_stays(ship_again, capsys):
    ship_again()
    earlier = sha256("model/weights.safetensors")
    assert not ship_again(max_leakage=0.6)
    assert sha256("model/weights.safetensors") == earlier == summary("model-evidence-earlier-1")["model_sha256"]
    assert (summary()["passed"], summary()["max_leakage"]) == (False, 0.6) and summary()["model_sha256"] != earlier
    assert "A stronger protection is needed" in Path("model-evidence/report.html").read_text()
    assert "still holds an earlier one" in capsys.readouterr().out


def safe(assessment):
    """The same assessment with every leakage from 0.45 to 0.55."""
    values = {"leakage": 0.5, "leakage_lo": 0.45, "leakage_hi": 0.55}
    columns = {track + name: value for track in ("", "weights_") for name, value in values.items()}
    worst = {name.replace("leakage", "worst_class_leakage"): value for name, value in columns.items()}
    return replace(assessment, leaks=False, classes=assessment.classes.assign(**columns), **columns, **worst)


def test_a_private_model_keeps_its_epsilon_only_if_no_gate_decides_on_it(shipped, ship_again, monkeypatch):
    monkeypatch.setattr(shipping, "measure", lambda *_: safe(shipped.evidence.assessment))
    release = release_of(shipped.folder / "screen.csv", "dp_sgd(noise_multiplier=2, epochs=1)")
    assert ship_again(release)
    privacy = bench.load("model").card.privacy
    assert summary()["epsilon"] == privacy.epsilon and "outside the guarantee" in privacy.public
    assert "the guarantee covers neither" in Path("model-evidence/report.html").read_text()

    assert ship_again(release, max_leakage=0.65)
    assert bench.load("model").card.privacy is None and summary()["epsilon"] is None
    assert summary()["passed"] is True and summary()["card_sha256"] == sha256("model/card.json")


def test_low_figures_do_not_pass_a_model_that_is_solvable_useless_or_not_attacked_by_its_weights(shipped):
    passing = replace(shipped.evidence, assessment=safe(shipped.evidence.assessment), max_leakage=0.65)
    search = SearchReport([], Utility(0.9, 0.8, 1.0, 36))
    useful = replace(passing, search=search, utility=Utility(0.7, 0.6, 0.8, 36))
    assert passing.gate and useful.gate and useful.utility_cost == pytest.approx(0.2)
    assert "constant" in replace(useful, utility=Utility(0.6, 0.49, 0.7, 36)).gate.reasons
    assert not replace(passing, is_solvable=True).gate
    assert not replace(passing, assessment=replace(passing.assessment, weights_leakage=np.nan)).gate


# The folders


@pytest.mark.parametrize(
    ("out", "evidence"),
    [
        ("model", "model"),
        ("model", "model/evidence"),
        ("model", "other/../model/a/b"),
        ("model", "link/evidence"),
        ("link", "model/evidence"),
        ("model", "MODEL/evidence"),
        ("evidence/model", "evidence"),
        ("model", "."),
    ],
)
def test_neither_folder_may_lie_in_the_other_however_it_is_spelt(out, evidence):
    Path("link").symlink_to("model")
    with pytest.raises(bench.InputError, match="must not be in"):
        plan_folders(Path(out), Path(evidence), measured=True)
    assert os.listdir() == ["link"]


def test_the_evidence_may_not_lie_in_any_other_model_s_folder(shipped):
    with pytest.raises(bench.InputError, match="would be handed on"):
        plan_folders(Path("model"), shipped.folder / "model/evidence", measured=True)


def test_the_evidence_of_the_current_folder_goes_beside_it(tmp_path):
    assert plan_folders(Path(), None, measured=True).evidence == Path(f"{tmp_path.resolve()}-evidence")


@pytest.mark.parametrize("name", ["notes.txt", "report.html", "assessment.json"])
def test_a_folder_with_the_user_s_files_is_refused_for_evidence_and_left_alone_without(name, ship_again):
    Path("model-evidence").mkdir()
    Path("model-evidence", name).write_text("mine")
    with pytest.raises(bench.InputError, match=f"holds {name}"):
        ship_again()
    assert ship_again(measured=False) and visible("model-evidence") == [name]


def test_earlier_evidence_is_also_found_beside_the_folder_that_a_link_leads_to(shipped, ship_again):
    shutil.copytree(shipped.folder / "model", "v1")
    shutil.copytree(shipped.folder / "model-evidence", "v1-evidence")
    Path("model").symlink_to("v1")
    assert ship_again() and visible("v1-evidence") == []
    assert summary()["model_sha256"] == sha256("v1/weights.safetensors")


@pytest.mark.parametrize("settings", [{}, {"measured": False}, {"evidence": Path("elsewhere")}])
def test_earlier_evidence_is_kept_and_never_left_beside_a_new_model(settings, shipped, ship_again):
    for name in ("model", "model-evidence"):
        shutil.copytree(shipped.folder / name, name)
    assert ship_again(**settings)
    assert summary("model-evidence-earlier-1")["model_sha256"] == sha256("model-earlier-1/weights.safetensors")
    if settings:
        assert visible("model-evidence") == []
    else:
        assert summary()["model_sha256"] == sha256("model/weights.safetensors")


def test_a_model_that_cannot_be_written_leaves_no_evidence(ship_again, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("bench.deploying.model_folder.write_together", disk_full)
    with pytest.raises(bench.errors.MachineError):
        ship_again()
    assert set(os.listdir("model-evidence") + os.listdir("model")) <= {".lock"}


def test_predictions_may_not_be_written_into_a_model_s_folder(shipped, capsys):
    model = shipped.folder / "model"
    assert cli("predict", model, shipped.folder / "screen.csv", "--out", model / "p.csv") == 2
    assert "would be handed on" in capsys.readouterr().err and visible(model) == ["card.json", "weights.safetensors"]


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_a_share_that_leaves_one_side_too_small_is_refused_where_the_usual_one_would_do(shipped, share):
    with pytest.raises(bench.InputError, match="each side needs"):
        hold_out(shipped.release.dataset, share, seed=0)


# The page


def page_with(shipped, max_leakage=None, **figures):
    assessment = replace(safe(shipped.evidence.assessment), **figures)
    return evidence_page(replace(shipped.evidence, assessment=assessment, max_leakage=max_leakage)).decode()


def test_a_leak_of_the_weights_alone_heads_the_page(shipped):
    assert "no clear sign of a leak" in page_with(shipped)
    page = page_with(shipped, weights_leakage=0.62, weights_leakage_lo=0.58, weights_leakage_hi=0.66)
    assert "The test found a leak" in page


def test_the_page_claims_no_attack_on_the_weights_that_did_not_run(shipped):
    page = page_with(shipped, weights_leakage=np.nan)
    assert "could not be run" in page and "who is given a copy" not in page


def test_a_range_that_ends_just_under_the_limit_is_not_shown_to_reach_it(shipped):
    page = page_with(shipped, max_leakage=0.65, leakage_hi=0.6412)
    assert "meets the limit" in page and "to 0.642)" in page


def test_the_fullest_page_prints_on_one_sheet_and_keeps_the_user_s_text_as_text(shipped):
    evidence = shipped.evidence
    classes = evidence.assessment.classes.sample(12, replace=True, random_state=0)
    classes["class"] = [f"{number}{HOSTILE}" for number in range(12)]
    classes["weights_leakage"] = 0.99
    privacy = Privacy(epsilon=8, delta=1e-5, unit="", public="")
    fullest = replace(
        evidence,
        assessment=replace(evidence.assessment, classes=classes, flags=("shifted",)),
        model=evidence.model._replace(
            card=evidence.model.card.model_copy(update={"privacy": privacy, "model": HOSTILE})
        ),
        search=SearchReport(
            ["Leakboard tried many protections on the training molecules alone."] * 20, evidence.utility
        ),
        max_leakage=0.6,
        is_solvable=True,
    )
    Path("page.html").write_bytes(evidence_page(fullest))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))
        page = browser.new_page(offline=True)
        page.goto(Path("page.html").resolve().as_uri())
        assert page.locator("script").count() == 0 and "<script>alert(1)" in page.inner_text("table")
        assert "the other 8" in page.inner_text("main")
        pdf = page.pdf(prefer_css_page_size=True)
    assert len(re.findall(rb"/Type\s*/Page\b", pdf)) == 1
