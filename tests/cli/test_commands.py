import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.report.folder import Folder
from bench.results.files import board_files
from tests.results.boards import board_of
from tests.support import ROOT, cli, molecule_rows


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
    assert output.count("Usage:") == 13
    assert output.startswith("set()\n")
    assert output.endswith("\nset()\n")


def test_without_arguments_the_suite_quick_runs_and_its_board_is_shown(monkeypatch, capsys):
    def execute(suite, machine, out, **options):
        runs.append((suite.name, out))
        return board_of({"none": (0.6, 0.8), "odd(x='[bold]')": (0.6, 0.7)}), 0, ["odd"]

    runs = []
    monkeypatch.setattr("bench.running.api.execute", execute)
    assert cli() == 0
    assert runs == [("quick", Path("leaderboards/local/quick"))]
    assert "1 odd(x='[bold]') 0.60±0.00 0.70±0.00 0.14 0.33" in " ".join(capsys.readouterr().out.split())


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
    assert cli("new", "a_newcomer") == 0
    assert cli("check", "a_newcomer", "--plugin", "a_newcomer.py") == 0
    Path("a_newcomer.py").write_text("my work")
    assert cli("new", "a_newcomer") == 2
    assert Path("a_newcomer.py").read_text() == "my work"


def test_a_tilde_in_the_folder_of_a_board_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("bench.report.output.report_files", lambda *_, **__: {"report.html": b"page"})
    board = board_of({"none": (0.6, 0.8), "mine": (0.6, 0.7)})
    Folder(tmp_path / "home" / "a").write(board_files(board, False))
    assert cli("merge", "~/a", "--out=~/b") == 0
    assert cli("report", "~/b") == 0
    assert cli("compare", "~/b", "mine", "none") == 0
    assert (tmp_path / "home" / "b" / "leaderboard.csv").exists()
    assert not Path("~").exists()


def test_an_audit_reads_the_columns_that_are_named(monkeypatch):
    def audit(stack, population, *_):
        class_names.append(population.class_names)
        return SimpleNamespace(passed=True)

    class_names = []
    monkeypatch.setattr("bench.checks.audit.audit", audit)
    rows = [f"{text},{text},{y},{('no', 'yes')[y]}" for text, y in molecule_rows(24)]
    Path("a.csv").write_text("\n".join(["parent,salt,active,toxic", *rows]))
    assert cli("audit", "none", "--epsilon=1", "--dataset=a.csv", "--label=toxic", "--smiles=parent") == 0
    assert class_names == [("no", "yes")]
