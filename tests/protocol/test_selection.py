"""`--only`, and the notes that a run of some entries prints."""

from pathlib import Path

import pytest

from bench import InputError
from bench.protocol.suite import load_suite
from bench.results.files import read_results
from bench.running.machine import Machine
from tests.support import cli, molecule_rows, write_molecules

SUITE = """
models = ["gine(width=8)"]
attacks = ["loss"]
rounds = 1
epochs = 1

[[part]]
datasets = ["first.csv"]
lr = 0.5
defenses = ["dropout(p=[0.1, 0.2])", "subsample", "dropout + weight_decay"]

[[part]]
datasets = ["second.csv"]
defenses = ["weight_decay"]
"""


@pytest.fixture(autouse=True)
def suite_file():
    write_molecules("first.csv", molecule_rows(40))
    write_molecules("second.csv", molecule_rows(44))
    Path("s.toml").write_text(SUITE)


def planned(only):
    return Machine.resolve().plan(load_suite("s.toml", {}, only))


def test_only_keeps_every_entry_of_its_methods_with_the_settings_of_the_whole_suite():
    whole = {cell.identity: cell.workload.protocol for cell in planned(()).cells}
    cells = planned("Dropout").cells
    assert [(cell.workload.dataset, cell.label) for cell in cells] == [
        ("first", "none"),
        ("first", "dropout(p=0.1)"),
        ("first", "dropout(p=0.2)"),
    ]
    assert all(cell.workload.protocol == whole[cell.identity] for cell in cells)
    labels = [cell.label for cell in planned(["dropout+WEIGHT_DECAY", "weight_decay"]).cells]
    assert labels == ["none", "dropout + weight_decay", "none", "weight_decay"]


@pytest.mark.parametrize(
    ("only", "reason"),
    [
        (["subsample", "hamp"], r"Unknown method of this suite 'hamp'.*Choices: dropout, dropout \+ weight_decay"),
        ("dropout(p=0.1)", "without its parameters"),
    ],
)
def test_a_method_that_the_suite_lacks_is_refused(only, reason):
    with pytest.raises(InputError, match=reason):
        planned(only)


@pytest.mark.usefixtures("undrawn")
def test_an_update_says_nothing_of_the_datasets_on_which_it_has_no_work(capsys):
    flags = ["run", "s.toml", "--jobs=0", "--out=board", "--only=weight_decay"]
    assert cli(*flags) == 0
    printed = capsys.readouterr().err
    assert "second: " in printed and "first" not in printed.replace("the first", "")
    assert cli(*flags, "--only=subsample", "--update") == 0
    printed = capsys.readouterr().err
    assert "first: " in printed and "second" not in printed
    assert len(read_results(Path("board")).records) == 4
