"""What released commits stored still opens. Each made the files in the folder of its name: never make them again."""

import gzip
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.protocol.suite import load_suite
from bench.results.columns import CELL_KEY, TABLES
from bench.results.files import read_results
from tests.support import cli

HERE = Path(__file__).parent
each_release = pytest.mark.parametrize("release", ["399499e", "e06c264"])
pytestmark = pytest.mark.usefixtures("undrawn")


def require_the_published_figures(folder, results):
    """All but `rank`, which now follows protection, and the first release's rule of thumb for `leaks`."""
    for path in folder.glob("*.csv*"):
        name = path.name.partition(".")[0]
        keys = [key for key in (*CELL_KEY, "method") if key in pd.read_csv(path, nrows=0)]
        written, now = (f.sort_values(keys, kind="stable") for f in (pd.read_csv(path), getattr(results, name)))
        written = written.drop(columns=["rank", "flags"], errors="ignore").dropna(axis=1, how="all")
        for column in written.select_dtypes(["number", "bool"]):
            if TABLES[name][column].type != "string":
                assert now[column].astype(float).tolist() == pytest.approx(
                    written[column].astype(float).tolist(), abs=1e-4 if name == "methods" else 3e-6, nan_ok=True
                ), f"{name}: {column}"


@each_release
def test_a_released_board_opens_reports_compares_and_merges_with_its_figures(release, capsys):
    shutil.copytree(HERE / release / "board", "old")
    require_the_published_figures(HERE / release / "board", results := read_results(Path("old")))
    assert set(results.leaderboard.protocol_version) == {1} and set(results.leaderboard.version) == {"0.1.0"}
    assert cli("report", "old") == 0 and "A graph is a member if" in Path("old/report.html").read_text()
    assert cli("compare", "old", results.records[1].entry["defense"], "none") == 0
    assert "paired by target" in capsys.readouterr().out
    assert cli("merge", "old", "old", "--out", "new") == 0
    require_the_published_figures(HERE / release / "board", read_results(Path("new")))


def test_a_file_of_the_users_under_a_later_tables_name_is_not_read():
    shutil.copytree(HERE / "399499e" / "board", "old")
    Path("old/costs.csv").write_text("item,euros\nthe user's own,3\n")
    assert read_results(Path("old")).costs.empty


@pytest.mark.parametrize("flags", [[], ["--structures"]])
def test_merging_an_old_board_passes_its_structures_on_only_if_asked(flags):
    smiles = pd.read_csv(HERE / "e06c264" / "board" / "at_risk.csv").smiles[0].encode()
    assert cli("merge", HERE / "e06c264" / "board", "--out", "new", *flags) == 0
    files = [path for path in Path("new").rglob("*") if path.is_file()]
    contents = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files)
    assert any(smiles in content for content in contents) == bool(flags)


def test_old_rows_are_never_ranked_with_new_ones_and_an_update_keeps_the_old_board(capsys, undrawn):
    shutil.copytree(HERE / "399499e" / "board", "old")
    settings = {"suite": HERE / "399499e" / "suite.toml", "jobs": 0}
    bench.run(out="new", **settings)
    assert cli("merge", "old", "new", "--out", "both") == 2
    assert "`version` is 1 in the first and 3 in the second" in capsys.readouterr().err
    assert bench.run(out="old", update=True, **settings).leaderboard.protocol_version.tolist() == [3] * 3
    assert [path.name for path in Path("old/replaced").iterdir()] == ["1"]
    require_the_published_figures(HERE / "399499e" / "board", read_results(Path("old/replaced/1")))


def test_a_released_tuned_suite_opens_and_tune_leaves_it_alone():
    [part] = load_suite(tuned := HERE / "e06c264" / "tuned.toml", {}).parts
    assert part.defenses == pd.read_csv(HERE / "e06c264" / "board" / "costs.csv").defense.tolist()
    assert (part.rounds, part.lr, Path(part.datasets[0]).name) == (3, 0.01, "screen.csv")
    assert cli("tune", tuned, "--defense", "dropout", "--out", shutil.copy(tuned, "tuned.toml")) == 2
