"""The published boards."""

import json
import tomllib

import frictionless
import pandas as pd
import pytest

from bench.protocol.suite import load_suite
from bench.results.columns import ATTACK_KEY
from bench.results.protocols import same_but_attacks
from bench.results.ranking import method_of
from bench.results.reading import read_results
from bench.running.api import Machine
from tests.support import ROOT, registry

BOARDS = sorted(path.parent for path in (ROOT / "leaderboards").glob("*/datapackage.json"))
README = (ROOT / "leaderboards" / "README.md").read_text()
each_board = pytest.mark.parametrize("folder", BOARDS, ids=lambda folder: folder.name)


@each_board
def test_the_data_package_is_valid_and_the_page_small(folder):
    package = json.loads((folder / "datapackage.json").read_text())
    package["resources"] = [table for table in package["resources"] if table["name"] != "scores"]  # never committed
    report = frictionless.Package(package, basepath=str(folder)).validate(limit_rows=5000)
    assert report.valid, report.flatten(["message"])
    assert (folder / "report.html").stat().st_size < 3_000_000


@each_board
def test_ranks_and_means_follow_from_the_runs(folder):
    results = read_results(folder)
    written = pd.read_csv(folder / "leaderboard.csv", dtype={"flags": str, "worst_class": str}).fillna({"flags": ""})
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
        assert row.defense_hash == cell.hash, f"the code of {cell.label} has changed: run it with --update"


def test_the_boards_stay_small():
    files = [path for folder in BOARDS for path in folder.glob("*.*") if path.name not in ("scores.csv.gz", "run.log")]
    assert sum(path.stat().st_size for path in files) < 14_500_000  # the rest is for the figures that pages show


@pytest.mark.parametrize("name", ["defenses", "molecules"])
def test_a_tuned_board_has_the_first_choices_of_an_equal_tuning(name):
    parts, records = load_suite(name, {}).parts, (ROOT / "leaderboards" / name).glob("tuning*.toml")
    tuned = [tomllib.loads(path.read_text()) for path in records]
    trials = [method for record in tuned for method in record["tuning"]["method"]]
    assert len({len(method["trials"]) for method in trials}) == 1
    assert {(method["dataset"], method["model"]) for method in trials} == {(*parts[0].datasets, *parts[0].models)}
    for part in parts:
        assert part.seed not in {method["seed"] for method in trials}
        for method in {method_of(spec) for spec in part.defenses if "(" in spec}:
            entered = [spec for spec in part.defenses if method_of(spec) == method]
            chosen = [spec for record in tuned for spec in record["defenses"] if method_of(spec) == method]
            assert entered == chosen[: len(entered)]


def test_a_built_in_defense_is_on_the_flagship_or_said_to_be_missing():
    missing = set(registry().defenses) - set(map(method_of, load_suite("defenses", {}).parts[0].defenses))
    assert [name for name in missing if f"`{name}`" not in README.partition("## Limits")[2]] == []
