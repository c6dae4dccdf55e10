"""The manual's examples run, and its links and column names are right."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bench import Recipe
from bench.attacks.edits import KINDS
from bench.protocol.suite import BUILT_IN, Settings, load_suite
from bench.results.columns import FLAGS, TABLES
from bench.results.files import read_results
from bench.results.frontier import protection
from bench.training.lightning import fit_model
from tests import columns, parameters, tutorials
from tests.support import ROOT, cli, random_graphs, registry, run

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "leaderboards" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def example(page, name):
    [code] = [block for block in blocks(page, "python") if block.startswith(f"# {name}.py")]
    Path(f"{name}.py").write_text(code)
    return f"{name}.py"


@pytest.mark.parametrize("name", ["confidence_penalty", "bagging", "rounding"])
def test_each_example_defense_passes_check_and_changes_the_answers(toy, name):
    plugin = example("writing-a-defense.md", name)
    assert cli("check", name, "--plugin", plugin) == 0
    scores = run(toy, defenses=[name], plugins=[plugin], attacks=["loss"]).scores.groupby("defense").score.apply(list)
    assert scores[name] != scores["none"]


def test_the_example_attack_finds_what_rounding_hides(toy):
    plugins = [example("writing-a-defense.md", "rounding"), example("attacks.md", "dithering")]
    attacks = run(
        toy, defenses=["rounding(steps=1)", "rounding"], plugins=plugins, attacks=["dithering"], epochs=40
    ).attacks
    assert attacks.auc.tolist()[1] == 0.5 and attacks.auc.tolist()[2] > 0.65
    assert attacks.queries_per_graph.tolist() == [32] * 3


@pytest.fixture
def brief_quick(monkeypatch, undrawn):
    Path("quick.toml").write_text(
        'datasets = "DIGITS"\ndefenses = "dropout"\nattacks = "loss"\n'
        "train_size = 40\nepochs = 60\nlr = 0.03\nrounds = 1"
    )
    monkeypatch.setitem(BUILT_IN, "quick", Path("quick.toml"))


def follow(commands):
    """The manual's defense gets another name, since a reader may have submitted one under the name in the manual."""
    for line in commands.replace("my_idea", "newcomer").splitlines():
        arguments = shlex.split(line, comments=True)[1:]
        assert cli(*arguments, *["--jobs=0"] * (arguments[0] in ("run", "tune"))) == 0


def test_the_path_from_an_idea_to_a_merged_board(brief_quick):
    follow(blocks("writing-a-defense.md", "sh")[0])
    assert set(read_results(Path("merged")).leaderboard.defense) == {"none", "dropout", "newcomer"}


def test_the_path_from_tuning_to_a_comparison_on_a_board_that_is_there(brief_quick, capsys):
    follow("leakboard new my_idea\nleakboard run quick --out board")
    follow(blocks("comparing.md", "sh")[0].replace("--trials 8", "--trials 2"))
    methods = read_results(Path("board")).methods.set_index("method")
    assert set(methods.index) == {"none", "dropout", "newcomer", "train_less", "subsample"}
    assert methods.protection.notna().all() and methods.beats_baselines.notna().all()
    assert re.search(r"newcomer less train_less, paired.*protection +[-+]", capsys.readouterr().out, re.DOTALL)


def test_the_tutorial_on_adding_a_defense_runs_and_ends_in_a_comparison(brief_quick, capsys):
    def run_commands(commands):
        follow(commands.replace("--out tuned.toml", "--out tuned.toml --trials 2"))
        return capsys.readouterr().out

    text = tutorials.followed(ROOT / "docs" / "tutorials" / "add-a-defense.md", run_commands)
    assert set(read_results(Path("ranked")).leaderboard.method) == {"none", "humble", "subsample"}
    assert "humble less subsample" in text


@pytest.mark.parametrize("page", tutorials.TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_shows_its_output(page):
    outputs = blocks(page, "text")
    assert outputs and all(outputs), "run `make tutorials`"


def test_the_example_of_protection():
    assert protection(np.array([1.0]), np.array([0.8]), np.array(0.9)) == pytest.approx(0.25)


def test_the_readme_assesses_a_model(monkeypatch):
    monkeypatch.setattr("bench.assessing.references.DEFAULT_COUNT", 4)

    def train(graphs):
        return fit_model(Recipe(graphs=graphs, classes=3, epochs=60), "cpu")[0]

    graphs = random_graphs()
    project = {"model": train(graphs[:40]), "training_graphs": graphs[:40], "test_graphs": graphs[40:], "train": train}
    monkeypatch.setitem(sys.modules, "my_project", SimpleNamespace(**project))
    result = runpy.run_path(example("../README.md", "assess"))["result"]
    assert result.leakage_lo > 0.5 and not result.flags and Path("assessment/report.html").exists()
    assert {"gap", "loss", "lira", "stacked", "stacked_weights"} < set(result.attacks.attack)


def test_a_script_can_run_its_own_model_in_workers(monkeypatch):
    monkeypatch.setattr("bench.running.machine.usable_cores", lambda: 1)  # Each worker imports torch anew.
    board = runpy.run_path(example("running.md", "own_model"), run_name="__main__")["results"].leaderboard
    assert board.model.tolist() == ["Net"] * 2 and board["rank"].notna().all()


def test_the_example_suite_shows_the_real_defaults():
    Path("s.toml").write_text(blocks("running.md", "toml")[0])
    assert [dict(part) for part in load_suite("s.toml", {}).parts] == [dict(Settings(datasets=["DIGITS"]))]


def test_the_reference_of_columns_is_that_of_the_code():
    assert (text := columns.PAGE.read_text()) == columns.page(), "run `make docs`"
    assert set(re.findall(r"`(\w+)`(?=,| \|)", text)) == {*FLAGS, *(key for table in TABLES.values() for key in table)}


def test_every_defense_attack_and_edit_is_documented():
    for page, names in (("defenses.md", registry().defenses), ("attacks.md", [*registry().attacks, *KINDS])):
        assert [name for name in names if f"`{name}`" not in (ROOT / "docs" / page).read_text()] == []


def test_the_reference_of_parameters_is_that_of_the_code():
    assert parameters.PAGE.read_text() == parameters.page(), "run `make docs`"
    assert "| `share` | `0.5` | a number, above 0, at most 1 | `log(0.04, 0.95)` | The share of" in parameters.page()


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
