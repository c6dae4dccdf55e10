"""Numbers and yes/no tasks: how they are read, and their formulas."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from bench import InputError
from bench.data.cleaning import prepare
from bench.data.label_types import TASK_TYPES
from bench.data.labels import read_labels
from bench.data.sources import read_source
from bench.data.splits import deal_quarters
from bench.data.tasks import Tasks
from tests.support import assay_table, read_table

NAN = np.nan


def read(*columns, **options):
    series = [pd.Series(cells, range(2, 2 + len(cells)), name=name) for name, cells in zip("ab", columns, strict=False)]
    return read_labels(series, "t.csv", **options)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "\u22122e-1", "", "ND", "n/a", "3"], [1.5, -0.2, NAN, NAN, NAN, 3]),
        (["0,25", "1,234", "7"], [0.25, 1.234, 7]),
        ([">10", "≤ 0.1", "~2.25", "2.5"], [10, 0.1, 2.25, 2.5]),
        ([f"{i}.5 {'uµ'[i % 2]}M" for i in range(12)], np.arange(12) + 0.5),
        (list(map(str, range(30))), range(30)),
    ],
)
def test_numbers_are_read_however_they_are_written(cells, values):
    found = read(cells)
    np.testing.assert_array_equal(found.tasks.given[:, 0], values)
    assert (found.y < 0).tolist() == np.isnan(values).tolist()
    assert found.notes == ("2 censored values of 'a' are read as their bound",) * (cells[0][0] == ">")


def test_a_few_whole_numbers_are_classes_unless_asked_for_as_numbers():
    assert read(["1", "2.0", "5"]).tasks is None
    assert read(["1", "2.0", "5"], numbers=True).tasks.given.tolist() == [[1], [2], [5]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([["1.5", "2", "inactive"]], "line 4 has 'inactive', which is no number"),
        ([["1.5", "2", "3 uM"]], "line 4 .* another unit"),
        ([["0.5", "1,200", "3"]], "line 3 .* thousands"),
        ([["950", "1,200", "3,400"]], "line 3 .* thousands"),
        ([["1", "2", "5", ">10"]], "line 5 .* --utility r2"),
        ([list(map(str, range(15)))], "15 different whole numbers.* --utility r2"),
        ([["0.5", "1.5"], ["0", "1"]], "all numbers or all yes/no, and 'b'"),
        ([["0", "1", "1"], ["0", "1", "2"]], "all numbers or all yes/no, and 'b'"),
        ([["0.5", "0.5"]], "two different"),
    ],
)
def test_a_column_with_two_readings_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        read(*columns)


def test_a_gap_keeps_its_row_and_a_repeat_fills_it():
    Path("t.csv").write_text("smiles,a,b\nCC,1.5,\nCCC,,4\nCCO,,\nC(C),9.5,2.5\nbad,1,1\nCCN,3.5,\n")
    data = read_table("t.csv", label=["a", "b"])
    np.testing.assert_array_equal(data.tasks.given, [[5.5, 2.5], [NAN, 4], [3.5, NAN]])
    np.testing.assert_array_equal(torch.cat([data.data(i).y for i in (0, 1, 2)]), [[1, -1], [NAN, 1], [-1, NAN]])
    assert data.graphs.lines.tolist() == [2, 3, 7] and "1 molecule has conflicting labels" in data.notes[-1]
    Path("t.csv").write_text(Path("t.csv").read_text().replace("3.5", "3.6"))
    assert read_table("t.csv", label=["a", "b"]).fingerprint != data.fingerprint


def test_a_set_by_name_has_its_usual_labels():
    Path("data").mkdir()
    table = assay_table(24).rename(columns={"logD": "measured log solubility in mols per litre"})
    table.to_csv("data/delaney-processed.csv", index=False)
    table.to_csv("data/tox21.csv", index=False)
    esol, tox = (prepare(read_source(n, Path("data"), Path("cache")), standardise=True) for n in ("esol", "Tox21"))
    assert (esol.name, esol.kind, esol.classes, tox.class_names) == ("ESOL", "numbers", 1, ("toxic", "soluble"))


@pytest.mark.parametrize("kind", TASK_TYPES)
def test_loss_and_utility_leave_the_gaps_out(kind):
    rng = np.random.default_rng(0)
    given = rng.normal(50, 9, (40, 2)) if kind == "numbers" else rng.integers(2, size=(40, 2)).astype(float)
    given[::3, 1], outputs = NAN, rng.normal(size=(40, 2))
    tasks, losses, utilities = Tasks(kind, ("a", "b"), given).standardised(), np.zeros(40), []
    for y, output in zip(given.T, outputs.T, strict=True):
        own = ~np.isnan(y)
        y, output = y[own], output[own]
        if kind == "numbers":
            utilities.append(r2_score(y, y.mean() + y.std() * output))
            losses[own] += ((y - y.mean()) / y.std() - output) ** 2 / 2
        else:
            utilities.append(roc_auc_score(y, output))
            losses[own] += [
                log_loss([a], [1 / (1 + np.exp(-b))], labels=[0, 1]) for a, b in zip(y, output, strict=True)
            ]
    leaf = torch.tensor(outputs, requires_grad=True)
    (found := TASK_TYPES[kind].loss(leaf, SimpleNamespace(y=torch.tensor(tasks.values)))).sum().backward()
    assert tasks.utility(outputs) == pytest.approx(np.mean(utilities))
    assert found.tolist() == pytest.approx(losses) == -tasks.fit(outputs) * np.where(np.arange(40) % 3, 2, 1)
    assert tasks.errors(outputs) == pytest.approx(-leaf.grad.numpy())


def test_rare_positives_are_dealt_evenly_and_get_a_figure_of_their_own():
    given = np.zeros((200, 2))
    given[:8, 0], given[8:20, 1], given[100:, 1] = 1, 1, NAN
    tasks = Tasks("yes_no", ("a", "b"), given, sides=(("0", "1"), ("no", "yes")))
    groups, quarters = tasks.groups(), deal_quarters(tasks.strata(), 0, 0)
    assert {name: own.sum() for name, own in groups.items()} == {"a": 200, "b": 100, "a = 1": 8, "b = yes": 12}
    assert [np.bincount(quarters[groups[name]]).tolist() for name in ("a = 1", "b = yes")] == [[2] * 4, [3] * 4]


def test_one_task_alone_keeps_its_own_values_and_scaling():
    given = np.array([[1.0, 10.0], [3.0, NAN], [NAN, 30.0]])
    second = Tasks("numbers", ("a", "b"), given).standardised().column(1)
    assert second.names == ("b",)
    np.testing.assert_array_equal(second.values, [[-1], [NAN], [1]])


def test_each_group_is_traced_to_its_task():
    given = np.array([[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]])
    tasks = Tasks("yes_no", ("a", "a = b"), given, sides=(("0", "1"), ("no", "yes")))
    assert {group: tasks.task_of(group) for group in tasks.groups()} == {
        "a": 0,
        "a = b": 1,
        "a = 1": 0,
        "a = b = no": 1,
    }
    assert list(tasks.column(1).groups()) == ["a = b", "a = b = no"]


def test_the_adme_set_has_its_six_assays_and_not_its_numeric_id(real_data):
    raw = read_source("biogen-adme", real_data, Path("cache"))
    counts = prepare(raw, standardise=True).tasks.measured.sum(0)
    table = pd.read_csv(real_data / "ADME_public_set_3521.csv").iloc[:, 4:]
    assert raw.name == "Biogen-ADME" and counts.tolist() == pytest.approx(table.count().tolist(), rel=0.01)
