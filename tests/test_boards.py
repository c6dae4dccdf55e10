"""The published boards."""

import frictionless
import pandas as pd
import pytest

from bench.protocol.suite import load_suite
from bench.results.columns import ATTACK_KEY
from bench.results.protocols import same_but_attacks
from bench.results.reading import read_results
from bench.running.api import Machine
from tests.release.test_release import CORRECTED
from tests.support import ROOT

BOARDS = sorted(path.parent for path in (ROOT / "leaderboards").glob("*/datapackage.json"))
README = (ROOT / "leaderboards" / "README.md").read_text()
each_board = pytest.mark.parametrize("folder", BOARDS, ids=lambda folder: folder.name)


@each_board
def test_the_data_package_is_valid_and_the_page_small(folder):
    report = frictionless.validate(folder / "datapackage.json", limit_rows=5000)
    assert report.valid, report.flatten(["message"])
    assert (folder / "report.html").stat().st_size < 3_000_000


@each_board
def test_ranks_and_means_follow_from_the_runs(folder):
    results = read_results(folder)
    written = pd.read_csv(folder / "leaderboard.csv", dtype={"flags": str}).fillna({"flags": ""})
    means = results.runs.groupby(ATTACK_KEY, sort=False)[["acc", "auc"]].mean()
    pd.testing.assert_frame_equal(means, results.attacks.set_index(ATTACK_KEY)[["acc", "auc"]], atol=1e-6, rtol=0)
    filled = written.dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(results.leaderboard[filled.columns], filled, check_dtype=False, atol=1e-6, rtol=0)
    assert set(written.protocol) == set(results.about["protocols"]) and written["rank"].notna().all()


@each_board
def test_a_board_holds_the_entries_of_its_suite_and_each_matches_its_code(folder, real_data):
    cells = Machine.resolve(real_data).plan(load_suite(folder.name, {})).cells
    results = read_results(folder)
    board = results.leaderboard.set_index(["dataset", "model", "defense"])
    assert len(board) == len(cells) and f"| `{folder.name}` | {len(cells)} |" in README
    for cell in cells:
        row = board.loc[cell.group.dataset, cell.group.model_name, cell.label]
        protocol = results.about["protocols"][row.protocol]
        assert same_but_attacks(protocol, cell.group.protocol)
        assert set(protocol["attacks"]) <= set(cell.group.protocol["attacks"])
        if row.defense_hash != cell.hash:
            assert cell.stack[0].name in CORRECTED
            assert f"`{cell.label}`" in README.partition("## Rows that are out of date")[2]
