"""What commit 399499e stored still opens. The files in its folder were made by that commit: never make them again."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.hashing import fingerprint
from bench.protocol.suite import load_suite
from bench.results.reading import read_results
from bench.running.api import Machine
from tests.release.golden import verdict_of
from tests.support import cli, count_trainings, registry

RELEASED = Path(__file__).with_name("399499e")
KEYS = json.loads((RELEASED / "keys.json").read_text())
SCORES = json.loads((RELEASED / "scores.json").read_text())
CORRECTED = {"hamp", "relax_loss"}


@pytest.fixture
def released_libraries(monkeypatch):
    """Keys cover the versions of the libraries, which may be newer here."""
    monkeypatch.setattr("bench.protocol.cell.library_versions", lambda: KEYS["libraries"])


@pytest.mark.parametrize("run", KEYS["runs"])
def test_labels_fingerprints_and_store_keys_are_the_released_ones(run, released_libraries):
    cells = Machine.resolve().plan(load_suite(None, run["settings"])).cells
    assert run["cells"] == [
        {
            "cell": str(cell),
            "params": cell.params,
            "defense_hash": cell.hash,
            "protocol": fingerprint(cell.group.protocol),
            "folders": [list(cell.models(pool)[-1].folders) for pool in cell.group.pools],
        }
        for cell in cells
    ]


def test_only_a_corrected_defense_has_another_hash():
    changed = {name for name, old in KEYS["sources"].items() if registry().defenses[name].source.hash != old}
    assert changed == CORRECTED


@pytest.mark.parametrize("spec", SCORES)
def test_a_released_attack_gives_its_released_scores(spec):
    verdict = verdict_of(registry().attack_choices(spec)[0].make())
    assert verdict["score"] == pytest.approx(SCORES[spec]["score"], abs=1e-5)
    assert verdict["threshold"] == pytest.approx(SCORES[spec]["threshold"], abs=1e-5)


def test_the_released_store_answers_the_released_suite_without_training(released_libraries, monkeypatch):
    with tarfile.open(RELEASED / "store-v1.tar.gz") as archive:
        archive.extractall("cache", filter="data")
    trained = count_trainings(monkeypatch)
    again = bench.run(RELEASED / "suite.toml", jobs=0).leaderboard
    released = pd.read_csv(RELEASED / "board" / "leaderboard.csv").dropna(axis=1, how="all").fillna({"flags": ""})
    assert not trained
    pd.testing.assert_frame_equal(again[released.columns], released, check_dtype=False, atol=1e-6)


def test_the_released_folder_opens_whole_and_merges_with_a_new_run():
    shutil.copytree(RELEASED / "board", "old")
    Path("old/costs.csv").write_text("item,euros\nthe user's own,3\n")
    for name in ("leaderboard", "attacks", "runs", "roc"):
        written = pd.read_csv(f"old/{name}.csv").dropna(axis=1, how="all").select_dtypes("number").astype(float)
        pd.testing.assert_frame_equal(getattr(read_results(Path("old")), name)[written.columns].astype(float), written)
    bench.run(RELEASED / "suite.toml", defenses=["dropout"], jobs=0, out="new")
    assert cli("merge", "old", "new", "--out", "merged") == 0
    old, merged = (pd.read_csv(f"{name}/leaderboard.csv", index_col="defense") for name in ("old", "merged"))
    assert set(merged.index) == {*old.index, "dropout"} and merged["rank"].notna().all()
    kept = ["test_acc", "leakage", "epsilon", "defense_hash", "protocol"]
    pd.testing.assert_frame_equal(merged.loc[old.index, kept], old[kept])
