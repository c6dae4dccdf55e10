"""The published boards."""

import json

import pandas as pd
import pytest

from bench.hashing import fingerprint
from bench.protocol.suite import load_suite
from bench.results.columns import ATTACK_KEY
from bench.results.ranking import leaderboard
from bench.results.reading import read_results
from bench.running.api import Machine
from tests.support import ROOT

BOARDS = sorted(path.parent for path in (ROOT / "leaderboards").glob("*/datapackage.json"))
each_board = pytest.mark.parametrize("folder", BOARDS, ids=lambda folder: folder.name)


@each_board
def test_the_files_match_their_data_package(folder):
    package = json.loads((folder / "datapackage.json").read_text())
    for resource in package["resources"]:
        if resource["name"] == "scores" and not (folder / resource["path"]).exists():
            continue  # left out of the repository above 5 MB
        frame = pd.read_csv(folder / resource["path"])
        assert list(frame) == [field["name"] for field in resource["schema"]["fields"]]
        for field in resource["schema"]["fields"]:
            values = frame[field["name"]].dropna()
            assert values.empty or values.dtype.kind in {"string": "O", "boolean": "b"}.get(field["type"], "if")
            assert "constraints" not in field or values.between(0, 1).all()
    assert set(pd.read_csv(folder / "leaderboard.csv").protocol) == set(package["leakboard"]["protocols"])


@each_board
def test_ranks_and_means_follow_from_the_runs(folder):
    results = read_results(folder)
    means = results.runs.groupby(ATTACK_KEY, sort=False)[["acc", "auc"]].mean()
    pd.testing.assert_frame_equal(means, results.attacks.set_index(ATTACK_KEY)[["acc", "auc"]], atol=1e-6, rtol=0)
    again = leaderboard(results.leaderboard, results.runs, results.attacks)
    pd.testing.assert_frame_equal(again, results.leaderboard, check_exact=True)
    assert results.leaderboard["rank"].notna().all()


@each_board
def test_a_board_holds_exactly_the_entries_that_its_suite_runs(folder, real_data):
    cells = Machine.resolve(real_data).plan(load_suite(folder.name, {})).cells
    planned = {(c.group.dataset, c.group.model_name, c.label, c.hash, fingerprint(c.group.protocol)) for c in cells}
    board = pd.read_csv(folder / "leaderboard.csv")
    published = set(board[["dataset", "model", "defense", "defense_hash", "protocol"]].itertuples(index=False))
    assert published == planned
    assert f"| `{folder.name}` | {len(published)} |" in (ROOT / "leaderboards" / "README.md").read_text()
