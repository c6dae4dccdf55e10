"""The formats that commit adffe07 added still open: output folder and record 2, assessment 2 and trained model 1.

That commit made the files in the folder of its name. Never make them again.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.results.files import read_results
from tests.support import cli

PINNED = Path(__file__).with_name("adffe07")


def require_every_stored_cell(results):
    for path in (PINNED / "board").glob("*.csv*"):
        stored = pd.read_csv(path).dropna(axis=1, how="all").drop(columns="flags", errors="ignore")
        opened = getattr(results, path.name.partition(".")[0])
        assert len(opened) == len(stored), path.name
        for column in stored.select_dtypes("number").columns.drop("class", errors="ignore"):
            expected = pytest.approx(stored[column].tolist(), abs=3e-6, nan_ok=True)
            assert opened[column].astype(float).tolist() == expected, f"{path.name}: {column}"


def test_a_board_of_format_2_opens_reports_and_merges_with_its_figures(undrawn):
    shutil.copytree(PINNED / "board", "old")
    require_every_stored_cell(read_results(Path("old")))
    assert cli("report", "old") == 0
    assert cli("compare", "old", "dropout", "none") == 0
    assert cli("merge", "old", "old", "--out", "new") == 0
    require_every_stored_cell(read_results(Path("new")))


def test_an_entry_near_chance_is_collapsed_by_the_rule_of_today():
    """These are records of HIV. `dmp` has a ROC-AUC of 0.53 (0.48 to 0.57), and its record lacks the flag."""
    board = read_results(PINNED / "near_chance").leaderboard
    methods = board.defense.str.partition("(")[0]
    is_collapsed = dict(zip(methods, board["flags"].str.contains("collapsed"), strict=True))
    assert is_collapsed == {"none": False, "subsample": False, "dmp": True, "pate": True}


def test_an_assessment_of_format_2_opens_with_its_figures():
    stored = json.loads((PINNED / "assessment" / "assessment.json").read_text())
    opened = bench.read_assessment(PINNED / "assessment")
    for name in stored.keys() - {"format", "leakboard", "flags"}:
        if stored[name] is not None:
            assert getattr(opened, name) == stored[name], name
    assert list(opened.flags) == stored["flags"]
    assert opened.classes["class"].tolist() == ["logD", "clearance"]
    assert len(opened.graphs) == 160


@pytest.mark.parametrize("name", ["numbers", "private"])
def test_a_trained_model_of_format_1_gives_the_answers_that_it_gave(name):
    stored = pd.read_csv(PINNED / f"{name}.csv")
    predictions = bench.load(PINNED / name).predict(stored.smiles)
    pd.testing.assert_frame_equal(predictions, stored.drop(columns="smiles"), rtol=1e-4)
