import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.nn import global_mean_pool

import bench
from bench import InputError
from bench.assessing.references import subsets
from tests.support import cli, molecule_rows, random_graphs

GRAPHS = random_graphs(100, classes=2, features=24)
MEMBERS, OTHERS = GRAPHS[:40], GRAPHS[40:]


class Net(nn.Module):
    def __init__(self, outputs=2):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(24, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, outputs))

    def forward(self, x, edge_index, batch):
        return self.layers(global_mean_pool(x, batch))


def train(graphs):
    model, batch = Net(), Batch.from_data_list(graphs)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(bench.call_model(model, batch), batch.y).backward()
        optimizer.step()
    return model


@pytest.fixture
def model():
    return train(MEMBERS)


@pytest.fixture
def few_attacks(monkeypatch):
    monkeypatch.setattr("bench.assessing.attacking._ALONE", ("gap", "loss"))
    monkeypatch.setattr("bench.assessing.attacking._WITH_REFERENCES", ("lira",))


def test_every_attack_runs_on_the_graphs_as_given_and_the_model_is_left_as_it_was(model, capsys):
    before, sizes = copy.deepcopy(model.state_dict()), []
    result = bench.assess(model, MEMBERS, OTHERS, train=lambda g: sizes.append(len(g)) or train(g), out="out")
    assert model.training and all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert sizes == [40] * 18 and "This takes 18 trainings" in capsys.readouterr().err
    assert len(result.attacks) == 16 and result.flags == () and 0.5 < result.leakage_lo < result.leakage

    batch = Batch.from_data_list(GRAPHS)
    losses = nn.functional.cross_entropy(bench.call_model(model.eval(), batch).double(), batch.y, reduction="none")
    expected = roc_auc_score(np.arange(100) < 40, -losses.detach())
    assert result.attacks.set_index("attack").auc["loss"] == pytest.approx(expected)
    assert len(result.graphs) == 100 and result.graphs.exposure.is_monotonic_decreasing
    assert result.graphs.member[:10].mean() >= 0.9
    assert "This model leaks" in Path("out/report.html").read_text() and len(pd.read_csv("out/graphs.csv")) == 100


def test_fitted_attacks_find_nothing_between_two_halves_of_unseen_graphs(model):
    unseen = random_graphs(300, classes=2, features=24, seed=1)
    result = bench.assess(model, unseen[:140], unseen[140:])
    assert result.leakage < 0.6 and result.leakage_lo <= 0.5 and result.flags == ("no_references",)
    assert "no evidence" in result.verdict


@pytest.mark.usefixtures("few_attacks")
class TestWithFewAttacks:
    def test_functions_single_logits_and_declared_probabilities_give_the_modules_result(self, model):
        def logits(batch):
            return bench.call_model(model.eval(), batch).double()

        expected = bench.assess(model, MEMBERS, OTHERS).attacks
        for function, declared in (
            (lambda batch: logits(batch).diff()[:, 0], None),
            (lambda batch: logits(batch).softmax(1), True),
        ):
            pd.testing.assert_frame_equal(
                bench.assess(function, MEMBERS, OTHERS, probabilities=declared).attacks, expected
            )
        with pytest.raises(InputError, match="look like probabilities"):
            bench.assess(lambda batch: logits(batch).softmax(1), MEMBERS, OTHERS)

    def test_a_shift_is_flagged_and_a_graph_on_both_sides_is_left_out(self, model):
        moved = [graph.clone().update({"x": graph.x + 1}) for graph in OTHERS]
        result = bench.assess(model, MEMBERS, [*moved, MEMBERS[3]])
        assert result.flags[:2] == ("shifted", "overlap") and "not the model's alone" in str(result)
        assert sorted(result.graphs[result.graphs.left_out]["index"]) == [3, 60]

    @pytest.mark.parametrize(
        ("loop", "message"),
        [
            (lambda model: lambda graphs: None, "must return the trained model"),
            (lambda model: lambda graphs: model, "returned the model under assessment"),
            (
                lambda model: lambda graphs: model.apply(lambda m: getattr(m, "reset_parameters", int)()),
                "changed a model",
            ),
        ],
    )
    def test_a_loop_that_trains_no_new_model_is_refused(self, model, loop, message):
        with pytest.raises(InputError, match=message):
            bench.assess(model, MEMBERS, OTHERS, train=loop(model))


@pytest.mark.parametrize("size", [10, 50, 85])
def test_in_every_round_each_graph_is_in_some_reference_models_and_out_of_some(size):
    masks, rounds = map(np.array, zip(*subsets(np.arange(100) % 3, size), strict=True))
    assert (masks.sum(1) == size).all() and rounds.max() >= 1
    assert all(masks[rounds == r].any(0).all() and not masks[rounds == r].all(0).any() for r in rounds)


def predictions():
    rng, (smiles, y) = np.random.default_rng(0), map(np.array, zip(*molecule_rows(), strict=True))
    member = rng.random(len(y)) < 0.5
    right = np.where(member, rng.uniform(0.7, 1, len(y)), rng.uniform(0.2, 1, len(y))).round(4)
    table = pd.DataFrame(
        {"smiles": smiles, "member": member.astype(int), "label": y, "p": np.where(y, right, 1 - right)}
    )
    return table.assign(note="=1+1").round(4), roc_auc_score(member, right)


def test_a_table_of_predictions_is_read_as_people_save_it():
    table, expected = predictions()
    table.to_csv("clean.csv", index=False)
    words = {"member": np.where(table.member, "Train", "Test"), "label": np.where(table.label, "toxic", "safe")}
    other = table.assign(**words, P_toxic=table.p, P_safe=(1 - table.p).round(4)).drop(columns="p")
    Path("other.csv").write_text(
        "Predictions\n\n" + other.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    )
    for name in ("clean", "other"):
        assert cli("assess", f"{name}.csv", "--out", name) == 0
        assert pd.read_csv(f"{name}/attacks.csv", index_col="attack").auc["loss"] == pytest.approx(expected, abs=1e-3)
        assert "shifted" not in json.loads(Path(name, "assessment.json").read_text())["flags"]
    assert set(pd.read_csv("clean/graphs.csv").note) == {"'=1+1"}


def test_smiles_feed_the_blind_baseline(capsys):
    table = predictions()[0]
    table.assign(member=table.smiles.str.contains("c1|C=C")).to_csv("scaffolds.csv", index=False)
    assert cli("assess", "scaffolds.csv") == 0 and "shifted:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(p=table.p * 3), "not a probability"),
        (lambda table: table.assign(p=1 - table.p), "Name the column for its class"),
        (lambda table: table.assign(member="maybe"), "line 2: member is 'maybe'"),
        (lambda table: table.assign(member=1), "0 distinct non-members"),
        (lambda table: table.drop(columns="p"), "needs the columns 'p_0', 'p_1'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(capsys, change, message):
    change(predictions()[0]).to_csv("table.csv", index=False)
    assert cli("assess", "table.csv") == 2 and message in capsys.readouterr().err
