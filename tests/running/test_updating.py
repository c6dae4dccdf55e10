"""`--update`, and what progress says."""

import errno
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench import InputError
from bench.results.files import read_results
from tests.support import cli, count_trainings, csv_bytes, molecule_rows, run, write_molecules, write_plugin

SETTINGS = {"attacks": ["gap", "loss"], "epochs": 3, "rounds": 1, "jobs": 0}
pytestmark = pytest.mark.usefixtures("undrawn")


def idea(statement):
    return write_plugin("idea", f"class Idea(Defense):\n    name = 'idea'\n    def configure(self, r): {statement}")


def on_board():
    return set(read_results(Path("board")).leaderboard.defense)


def update(toy, **settings):
    """Without the store of any earlier run."""
    shutil.rmtree("cache", ignore_errors=True)
    return run(toy, **{"out": "board", "update": True} | settings)


def test_only_what_is_missing_or_stale_runs_and_the_board_equals_that_of_one_run(toy, monkeypatch):
    run(toy, defenses=["dropout", "idea"], plugins=[idea("return replace(r, lr=0.1)")], out="board")
    settings = {"defenses": ["dropout", "idea", "weight_decay"], "plugins": [idea("return replace(r, lr=0.2)")]}
    trained = count_trainings(monkeypatch)
    update(toy, **settings)
    assert [(recipe.lr, recipe.weight_decay) for recipe in trained] == [(0.2, 0)] * 4 + [(0.01, 0.001)] * 4
    update(toy, **settings)
    assert len(trained) == 8
    run(toy, out="whole", **settings)
    for name, content in csv_bytes("whole").items():
        assert name.endswith("gz") or sorted(content.splitlines()) == sorted(csv_bytes("board")[name].splitlines())
    costs = read_results(Path("board")).costs
    assert len(costs) == 4 and (costs.processor != "").all()


@pytest.mark.parametrize("updating", [True, False])
def test_each_entry_is_on_the_board_before_the_next_one_trains(toy, updating):
    with pytest.raises(KeyboardInterrupt):
        update(toy, defenses=["dropout", "idea"], plugins=[idea("raise KeyboardInterrupt")], update=updating)
    assert on_board() == {"none", "dropout"} and "dropout" in Path("board/report.html").read_text()


@pytest.mark.parametrize("updating", [True, False])
def test_a_large_board_gets_each_record_at_once_and_its_tables_at_the_end(toy, updating, monkeypatch):
    monkeypatch.setattr("bench.report.output.MOST_ENTRIES_TO_REDRAW", 1)
    with pytest.raises(KeyboardInterrupt):
        update(toy, defenses=["dropout", "idea"], plugins=[idea("raise KeyboardInterrupt")], update=updating)
    assert on_board() == {"none", "dropout"} and pd.read_csv("board/leaderboard.csv").defense.tolist() == ["none"]
    trained = count_trainings(monkeypatch)
    update(toy, defenses=["dropout"])
    assert len(pd.read_csv("board/leaderboard.csv")) == 2 and not trained and not Path("board/replaced").exists()


def test_an_attack_that_fails_leaves_the_earlier_rows_and_fails_the_command(toy):
    Path("s.toml").write_text(f"datasets = '{toy}'\nattacks = 'loss'\nrounds = 1\nepochs = 2")
    before = bench.run("s.toml", out="board", jobs=0).leaderboard
    plugin = write_plugin("bad", "class Bad(Attack):\n    name, access = 'bad', 'labels'\n    def run(*_): 1 / 0")
    assert cli("run", "s.toml", "--update", "--out=board", "--jobs=0", "--attack=bad", "--plugin", plugin) == 1
    assert read_results(Path("board")).leaderboard.equals(before) and "1 / 0" in Path("board/run.log").read_text()


def test_a_defense_that_fails_after_an_edit_leaves_its_earlier_row(toy):
    before = run(toy, defenses=["idea"], plugins=[idea("return replace(r, lr=0.1)")], out="board").leaderboard
    assert update(toy, defenses=["idea"], plugins=[idea("return 1 / 0")]).leaderboard.equals(before)
    assert "1 / 0" in Path("board/run.log").read_text()


@pytest.mark.parametrize("updating", [True, False])
def test_a_folder_of_a_later_format_is_refused_before_any_training(toy, monkeypatch, updating):
    Path("board").mkdir()
    Path("board/datapackage.json").write_text('{"leakboard": {"format": 3}}')
    trained = count_trainings(monkeypatch)
    with pytest.raises(InputError, match="Upgrade Leakboard"):
        update(toy, update=updating)
    assert not trained
    assert os.listdir("board") == ["datapackage.json"]


def test_a_file_system_without_locks_is_refused_before_any_training(toy, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.flock", refuse)
    trained = count_trainings(monkeypatch)
    with pytest.raises(InputError, match=r"Cannot lock the output folder board: No locks.*local disk"):
        update(toy)
    assert not trained


def test_a_traceback_in_the_log_quotes_no_molecule():
    smiles = molecule_rows()[7][0]
    failing = idea(f"raise ValueError('Cannot handle Data(smiles={smiles})')")
    run(write_molecules(), defenses=["idea"], plugins=[failing], out="board")
    log = Path("board/run.log").read_text()
    assert "ValueError: Cannot handle Data(smiles=<SMILES>)" in log
    assert smiles not in log


def test_an_entry_that_another_update_adds_meanwhile_stays(toy):
    other = f"bench.run(datasets='{toy}', defenses='dropout', out='board', update=True, **{SETTINGS})"
    meanwhile = idea(f"import bench; os.path.exists('once') or (os.mkdir('once'), {other}); return r")
    update(toy, defenses=["idea"], plugins=[meanwhile])
    assert on_board() == {"none", "dropout", "idea"}


@pytest.mark.parametrize("renames", [1, 2, 3])
def test_after_a_kill_between_any_two_renames_the_update_goes_on(toy, monkeypatch, renames):
    run(toy, out="board")
    real, left = os.replace, iter(range(renames))

    def replace(source, destination):
        if "board" in Path(destination).parts and next(left, None) is None:
            raise KeyboardInterrupt
        real(source, destination)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        run(toy, defenses=["label_only"], out="board", update=True)
    assert "none" in on_board()
    run(toy, defenses=["label_only"], out="board", update=True)
    assert on_board() == set(pd.read_csv("board/leaderboard.csv").defense) == {"none", "label_only"}


def test_a_dry_run_names_the_rows_that_would_be_replaced(toy, capsys):
    run(toy, defenses=["dropout"], out="board")
    flags = ["--dataset", toy, "--attack=gap", "--attack=loss", "--rounds=1", "--out=board", "--jobs=0", "--dry-run"]
    for more, rows in ((["--epochs=4", "--update"], 2), (["--epochs=3"], 1), (["--epochs=3", "--update"], 0)):
        assert cli("run", *flags, *more) == 0
        assert re.findall(r"replaces (\d) rows.*dropout", capsys.readouterr().out) == [str(rows)] * bool(rows)


def test_costs_are_whole_after_a_resume_and_where_weights_are_shared(toy):
    first = run(toy, epochs=100).costs
    costs = run(toy, epochs=100, defenses=["label_only"]).costs
    assert costs[:1].equals(first) and costs.training_seconds[1] > first.training_seconds[0] / 3 > 0


def test_further_attacks_make_rows_stale_and_fewer_are_refused(toy):
    run(toy, defenses=["dropout"], attacks=["gap"], out="board")
    results = update(toy, defenses=["dropout"])
    assert results.attacks.attack.tolist() == ["gap", "loss"] * 2 and not results.attacks.adaptive.any()
    assert set(results.leaderboard.protocol) == set(run(toy).leaderboard.protocol)
    with pytest.raises(InputError, match="Add each with --attack: loss"):
        update(toy, attacks=["gap"])


def test_other_settings_replace_the_rows_and_the_old_board_is_kept(toy):
    run(toy, defenses=["dropout"], out="board")
    assert update(toy, epochs=4).leaderboard.defense.tolist() == ["none"]
    assert len(read_results(Path("board/replaced/1")).leaderboard) == 2


def test_a_defense_that_hangs_fails_at_the_timeout(toy, capsys):
    run(toy)  # so that only the hanging one is left to do
    board = run(toy, defenses=["idea"], plugins=[idea("__import__('time').sleep(999)")], jobs=1, timeout=1).leaderboard
    assert board["flags"].str.contains("failed").tolist() == [False, True]
    assert "idea: training: The worker died: it was stopped at the timeout of 1 s" in capsys.readouterr().err
