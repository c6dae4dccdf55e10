"""`bench.assess` on PyG graphs."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from sklearn.metrics import roc_auc_score
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.nn import global_mean_pool

import bench
from bench import InputError
from bench.assessing.references import subsets
from tests.support import random_graphs

GRAPHS = random_graphs(100, classes=2, features=24)
MEMBERS = GRAPHS[:40]
OTHERS = GRAPHS[40:]


class Net(nn.Module):
    def __init__(self, outputs=2):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(24, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, outputs)
        )

    def forward(self, x, edge_index, batch):
        return self.layers(global_mean_pool(x, batch))


def train(graphs):
    model = Net()
    batch = Batch.from_data_list(graphs)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(25):
        optimizer.zero_grad()
        nn.functional.cross_entropy(bench.call_model(model, batch), batch.y).backward()
        optimizer.step()
    return model


def auc_of(result, attack="loss"):
    return result.attacks.set_index("attack").auc[attack]


def loss_auc(model):
    batch = Batch.from_data_list(GRAPHS)
    logits = bench.call_model(copy.deepcopy(model).eval(), batch).detach().double()
    return roc_auc_score(np.arange(100) < 40, logits.diff()[:, 0] * (2 * batch.y - 1))


@pytest.fixture
def model():
    return train(MEMBERS)


def test_references_and_weights_are_used_and_the_model_is_left_as_it_was(model, capsys, monkeypatch):
    cheap = ("loss", "lira", "rmia", "stacked", "stacked_weights")
    monkeypatch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: cheap)
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ())
    before = copy.deepcopy(model.state_dict())
    sizes = []
    named = [graph.clone().update({"smiles": "SECRET"}) for graph in MEMBERS]
    others = [graph.clone().update({"smiles": "SECRET"}) for graph in OTHERS]
    result = bench.assess(model, named, others, train=lambda g: sizes.append(len(g)) or train(g), out="out")
    assert model.training
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert sizes == [40] * 18
    assert "This takes 18 trainings" in capsys.readouterr().err
    assert set(cheap) < set(result.attacks.attack)
    assert result.attacks.attack.is_unique
    assert result.flags == ()
    assert result.leaks
    assert 0.5 < result.leakage_lo < result.leakage < result.leakage_hi
    assert result.weights_leakage >= result.leakage
    assert result.weights_leakage_hi >= result.leakage_hi
    assert result.weights_leakage_lo > 0.5
    assert result.member_utility == 1 > result.utility
    assert auc_of(result) == pytest.approx(loss_auc(model))
    assert len(result.graphs) == 100
    assert result.graphs.exposure.is_monotonic_decreasing
    assert result.graphs.member[:20].mean() >= 0.7
    assert "The measured leak in this model" in Path("out/report.html").read_text()
    assert not any(b"SECRET" in path.read_bytes() for path in Path("out").rglob("*.*"))
    again = bench.read_assessment("out")
    assert (str(again), again.weights_leakage, len(again.graphs)) == (str(result), result.weights_leakage, 100)


def test_nothing_is_found_between_unseen_graphs_with_another_mix_of_classes_and_repeats(model):
    unseen = random_graphs(400, classes=2, features=24, seed=1)
    even = unseen[::2]
    odd = unseen[1::2]
    result = bench.assess(model, [*even[:30], *odd[:130], *odd[:10] * 20], [*even[30:160], *odd[130:160]])
    assert not result.leaks
    assert result.leakage < 0.6
    assert result.leakage_lo <= 0.5
    assert result.weights_leakage_lo <= 0.5
    assert result.flags == ("no_references",)
    assert "answers is very small" in result.verdict
    assert result.graphs.left_out.sum() == 200


def test_probabilities_that_are_noise_hide_nothing_from_the_attacks_on_labels(model, monkeypatch):
    def masked(batch):
        noise = torch.sin(5 * global_mean_pool(batch.x, batch.batch)[:, :2])
        return 3 * nn.functional.one_hot(bench.call_model(model, batch).argmax(1), 2) + noise

    def on_labels(model, **settings):
        attacks = bench.assess(model, MEMBERS, OTHERS, **settings).attacks
        return attacks[attacks.access == "labels"].set_index("attack")[["auc", "queries_per_graph"]].sort_index()

    found = on_labels(masked)
    assert {"gap", "stacked_labels", "label_contrast"} < set(found.index)
    monkeypatch.delattr("bench.assessing.observers.ModelObserver.votes")  # Each fold then asks for itself.
    assert found.equals(on_labels(lambda batch: bench.call_model(model, batch), attacks=list(found.index)))


@pytest.fixture
def few_attacks(monkeypatch):
    monkeypatch.setattr("bench.assessing.attack_choice.default_attacks", lambda _: ("loss", "stacked_weights"))
    monkeypatch.setattr("bench.assessing.attack_choice.adaptive_attacks", lambda _: ())
    monkeypatch.setattr("bench.attacks.learned.fit_classifier", lambda *_: lambda rows: rows[:, 0])
    monkeypatch.setattr("bench.assessing.stand_ins.StandIns.margins", lambda self, _: np.empty((len(self._data), 0)))


class Dosed(nn.Module):
    """It needs a field that no attack makes, is frozen, and returns one logit beside an embedding."""

    def __init__(self, net):
        super().__init__()
        self.net = net.requires_grad_(False)

    def forward(self, x, batch, dose):
        return global_mean_pool(x, batch), self.net(x, None, batch).diff() * dose


@pytest.mark.usefixtures("few_attacks")
class TestWithFewAttacks:
    def test_a_function_around_a_model_in_training_mode_gets_its_true_figure_and_changes_nothing(self, model):
        def probabilities(batch):
            return bench.call_model(model, batch).double().softmax(1)

        before = model.layers[1].running_mean.clone()
        result = bench.assess(probabilities, MEMBERS, OTHERS, probabilities=True)
        assert auc_of(result) == pytest.approx(loss_auc(model))
        assert np.isnan(result.weights_leakage)
        assert model.training
        assert torch.equal(model.layers[1].running_mean, before)
        with pytest.raises(InputError, match="look like probabilities"):
            bench.assess(probabilities, MEMBERS, OTHERS)

    def test_the_weights_are_read_whatever_the_module_takes_and_returns(self, model):
        dosed = [graph.clone().update({"dose": torch.ones(1, 1)}) for graph in GRAPHS]
        result = bench.assess(Dosed(model), dosed[:40], dosed[40:], structures=True)
        assert auc_of(result) == pytest.approx(loss_auc(model))
        assert result.weights_leakage > 0.6
        assert result.flags == ("no_references", "unchanged_only")
        assert not model.layers[0].weight.requires_grad

    def test_the_weights_are_read_through_the_wrapper_of_opacus(self):
        net = Net()
        net.layers[1] = nn.Identity()
        assert "stacked_weights" in set(bench.assess(GradSampleModule(net), MEMBERS, OTHERS).attacks.attack)

    def test_more_outputs_than_classes_are_refused_with_both_counts(self):
        with pytest.raises(InputError, match=r"12 outputs.* 2 classes"):
            bench.assess(Net(outputs=12), MEMBERS, OTHERS)

    def test_a_shift_is_flagged_and_a_graph_on_both_sides_is_left_out(self, model):
        moved = [graph.clone().update({"x": graph.x + 1}) for graph in OTHERS]
        result = bench.assess(model, MEMBERS, [*moved, MEMBERS[3]])
        assert result.flags[:2] == ("shifted", "overlap")
        assert "No verdict" in str(result)
        assert not result.passes(1)
        assert sorted(result.graphs[result.graphs.left_out]["index"]) == [3, 60]

    @pytest.mark.parametrize(
        ("loop", "message"),
        [
            (lambda model, graphs: None, "must return the trained model"),
            (lambda model, graphs: model, "ignore its argument"),
            (lambda model, graphs: train(MEMBERS), "answers exactly as an earlier one"),
            (lambda model, graphs: torch.manual_seed(int(graphs[9].x.sum() * 1e4) ** 2) and train(MEMBERS), "do not"),
            (lambda model, graphs: model.apply(lambda m: getattr(m, "reset_parameters", int)()), "changed a model"),
        ],
    )
    def test_a_loop_that_trains_no_new_model_on_its_argument_is_refused(self, model, loop, message):
        with pytest.raises(InputError, match=message):
            bench.assess(model, MEMBERS, OTHERS, train=lambda graphs: loop(model, graphs))


@pytest.mark.parametrize(
    ("size", "asked_for", "count"), [(10, None, 20), (50, None, 16), (85, None, 21), (50, 7, 7), (70, 11, 11)]
)
def test_in_every_round_each_graph_is_in_some_reference_models_and_out_of_some(size, asked_for, count):
    planned = subsets(np.arange(100) % 3, size, asked_for)
    masks = np.array([subset.member for subset in planned])
    rounds = np.array([subset.round for subset in planned])
    assert masks.sum(1).tolist() == [size] * count
    assert rounds.max() >= 1
    for round_ in np.unique(rounds):
        assert masks[rounds == round_].any(0).all()
        assert not masks[rounds == round_].all(0).any()
