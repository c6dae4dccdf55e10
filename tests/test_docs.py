"""The manual's examples run, and its links and column names are right."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from bench.protocol.suite import BUILT_IN, Settings, load_suite
from bench.results.columns import FLAGS, TABLES
from bench.results.reading import read_results
from tests.support import ROOT, cli, run

PAGES = [ROOT / "README.md", ROOT / "leaderboards" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_path_from_an_idea_to_a_merged_board(monkeypatch):
    Path("quick.toml").write_text(
        'datasets = "DIGITS"\ndefenses = "dropout"\nattacks = "gap"\ntrain_size = 20\nepochs = 2'
    )
    monkeypatch.setitem(BUILT_IN, "quick", Path("quick.toml"))
    for line in blocks("writing-a-defense.md", "sh")[0].splitlines():
        arguments = shlex.split(line, comments=True)[1:]
        assert cli(*arguments, *["--jobs=0"] * (arguments[0] == "run")) == 0
    assert set(read_results(Path("merged")).leaderboard.defense) == {"none", "dropout", "my_idea"}


def test_a_script_can_run_its_own_model_in_workers():
    board = runpy.run_path(example("running.md", "own_model"), run_name="__main__")["results"].leaderboard
    assert board.model.tolist() == ["Net"] * 2 and board["rank"].notna().all()


def test_the_example_suite_shows_the_real_defaults():
    Path("s.toml").write_text(blocks("running.md", "toml")[0])
    assert load_suite("s.toml", {}).parts == (Settings(datasets=["DIGITS"]),)


def test_every_column_and_flag_is_documented():
    text = (ROOT / "docs" / "columns.md").read_text()
    assert set(re.findall(r"`(\w+)`(?=,| \|)", text)) >= {column for table in TABLES.values() for column in table}
    assert all(f"| `{flag}` |" in (ROOT / "docs" / "protocol.md").read_text() for flag in FLAGS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
