import subprocess
import sys
from pathlib import Path

import pytest

from tests.results.boards import board_of
from tests.support import ROOT, cli, count_trainings


def test_help_imports_no_heavy_library():
    code = """if True:
        import sys
        import typer
        from bench.cli import app
        print({"torch", "pandas", "numpy", "pydantic"} & set(sys.modules))
        for name in typer.main.get_command(app).commands:
            app([name, "--help"], standalone_mode=False)
        print({"torch", "pandas", "numpy"} & set(sys.modules))  # Typer has now loaded pydantic for itself.
    """
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT).stdout
    assert output.count("Usage:") == 12
    assert output.startswith("set()\n")
    assert output.endswith("\nset()\n")


def test_without_arguments_the_suite_quick_runs_and_its_board_is_shown(monkeypatch, capsys):
    def execute(suite, machine, out, **options):
        runs.append((suite.name, out))
        return board_of({"none": (0.6, 0.8), "odd(x='[bold]')": (0.6, 0.7)}), 0

    runs = []
    monkeypatch.setattr("bench.running.api.execute", execute)
    assert cli() == 0
    assert runs == [("quick", Path("leaderboards/local/quick"))]
    assert "1 odd(x='[bold]') 0.33 0.600 ± 0.000 0.700 (0.70 to 0.70)" in " ".join(capsys.readouterr().out.split())


def test_a_dry_run_counts_models_and_scales_a_short_trial_and_writes_nothing(toy, monkeypatch, capsys, tmp_path):
    trained = count_trainings(monkeypatch)
    monkeypatch.setattr("time.process_time", lambda: sum(recipe.epochs for recipe in trained) / 100)
    flags = ["--dataset", toy, "--rounds=2", "--epochs=1500", "--attack=loss", "--jobs=0", "--dry-run"]
    assert cli("run", "--defense=dropout", "--defense=label_only", *flags) == 0
    output = capsys.readouterr().out  # 16 models of their own, at a hundredth of a second an epoch
    assert "3 cells and 24 models, of which 0 are stored" in output and "about 0:04:00" in output
    assert cli("tune", "--defense=dropout", "--trials=2", *flags) == 0 and "about 0:06:00" in capsys.readouterr().out
    assert cli("run", "--attack=stacked_labels", *flags) == 0 and "about" in capsys.readouterr().out
    assert max(recipe.epochs for recipe in trained) < 10 and not list(tmp_path.iterdir())


def test_a_dry_run_does_not_scale_work_that_is_done_once_for_each_length_of_run(toy, monkeypatch, capsys):
    def clock():  # as DP-SGD searches for its noise: two seconds, the first time that it meets a number of epochs
        return sum(recipe.epochs for recipe in trained) / 100 + 2 * len({recipe.epochs for recipe in trained})

    trained = count_trainings(monkeypatch)
    monkeypatch.setattr("time.process_time", clock)
    assert cli("run", "--dataset", toy, "--defense=none", "--rounds=2", "--epochs=1500", "--jobs=0", "--dry-run") == 0
    assert "about 0:02:00" in capsys.readouterr().out


def test_list_shows_every_kind_with_its_parameters(capsys):
    assert cli("list") == 0
    output = capsys.readouterr().out
    assert all(
        word in output for word in ("DIGITS", "ENZYMES", "sage", "strength=0.001", "perturbations=1000", "quick")
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "quik"],
        ["run", "missing.toml"],
        ["run", "quick", "--rounds=0"],
        ["run", "quick", "--jobs=-1"],
        ["run", "quick", "--device=gpu"],
        ["run", "quick", "--plugin=missing.py"],
        ["run", "--no-such-flag"],
        ["check", "missing"],
        ["audit", "none", "--epsilon=-1"],
        ["new", "my-idea"],
        ["new", "dropout"],
        ["run", "quick", "--timeout=0"],
        ["run", "quick", "--defense=dropout(p=linear(0.1, 0.5))"],
        ["tune", "quick", "--defense=label_only"],
        ["assess", "missing.csv"],
        ["compare", "missing", "a", "b"],
        ["report", "missing"],
        ["merge", "missing", "--out=o"],
    ],
    ids=" ".join,
)
def test_bad_usage_exits_with_2_and_a_message(arguments, capsys):
    assert cli(*arguments) == 2
    assert "Error: " in capsys.readouterr().err


def test_new_writes_a_defense_that_passes_check_and_overwrites_nothing():
    assert cli("new", "my_idea") == 0
    assert cli("check", "my_idea", "--plugin", "my_idea.py") == 0
    Path("my_idea.py").write_text("my work")
    assert cli("new", "my_idea") == 2
    assert Path("my_idea.py").read_text() == "my work"
