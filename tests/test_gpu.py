"""`--device cuda`."""

import copy

import pytest
import torch
from torch_geometric.data import Batch, Data

import bench
from bench.models.gnn import GNN, MODELS
from bench.models.predictor import ModelPredictor
from tests.reference import plain
from tests.support import count_trainings, random_graphs, registry, run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def with_bonds():
    return [graph.update({"edge_attr": torch.rand(graph.num_edges, 2)}) for graph in random_graphs(120)]


def crowded():
    """With so many neighbours a node that the order in which a GPU adds them shows."""
    return [
        Data(x=torch.randn(40, 8), edge_index=torch.randint(40, (2, 600)), edge_attr=torch.rand(600, 2), y=y[None])
        for y in torch.arange(80) % 3
    ]


@pytest.mark.parametrize("name", MODELS)
def test_answers_and_per_graph_gradients_are_those_of_plain_layers_on_the_cpu(name):
    graphs, model = with_bonds()[:12], GNN(name, 8, 3, edge_features=2 * (name == "gine"))
    moved = copy.deepcopy(model).cuda()
    answers = ModelPredictor(moved, "cuda")(bench.Queries(graphs))[:, 0]
    torch.testing.assert_close(answers, plain.log_probs(model, graphs), atol=1e-4, rtol=0)
    loss = bench.Recipe(graphs=graphs, classes=3).loss
    gradients = bench.per_graph_gradients(moved, Batch.from_data_list(graphs).cuda(), loss)
    for parameter, expected in zip(moved.parameters(), plain.per_graph_gradients(model, graphs), strict=True):
        torch.testing.assert_close(gradients[parameter].cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", ["gcn", "gine"])
@pytest.mark.parametrize("name", registry().defenses)
def test_each_defense_trains_and_is_attacked(name, model):
    spec = f"{name}(teachers=3, withheld=1)" if name in ("selena", "split_ai") else name
    attacks = ["loss", "glo_mia(perturbations=4, scaler=1)", "contrast(copies=1)"]
    board = run(with_bonds(), models=[model], defenses=[spec], attacks=attacks, public=20, device="cuda").leaderboard
    assert board.leakage.notna().all()


@pytest.mark.parametrize("model", MODELS)
def test_a_run_repeats_to_the_last_digit(model, tmp_path):
    graphs, defenses = crowded(), ["none", "dp_sgd(epochs=3)", "selena(teachers=3, withheld=1)"]
    first, second = (
        run(graphs, models=[model], defenses=defenses, epochs=10, device="cuda", cache=tmp_path / store).scores
        for store in ("first", "second")
    )
    assert first.defense.nunique() == 3 and first.equals(second)
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_gpus_rounding_is_not_taken_for_a_random_answer():
    graphs = crowded()
    assert "random" not in bench.assess(GNN("gcn", 8, 3).cuda(), graphs[:40], graphs[40:]).flags


def test_a_worker_finds_the_leak_that_the_cpu_finds_and_stores_its_models_apart(toy, monkeypatch):
    on_gpu = run(toy, epochs=60, rounds=3, device="cuda", jobs=1).leaderboard.iloc[0]
    trained = count_trainings(monkeypatch)
    assert run(toy, epochs=60, rounds=3, device="cuda").leaderboard.leakage[0] == on_gpu.leakage and not trained
    on_cpu = run(toy, epochs=60, rounds=3).leaderboard.iloc[0]
    assert len(trained) == 12 and on_cpu.leakage > 0.6 and on_gpu.leakage == pytest.approx(on_cpu.leakage, abs=0.03)


def test_a_model_is_assessed_where_it_is():
    graphs = random_graphs()
    model = plain.train(GNN("gcn", 8, 3), graphs[:40], 60)
    on_cpu, on_gpu = (bench.assess(model.to(device), graphs[:40], graphs[40:]) for device in ("cpu", "cuda"))
    assert model.head.weight.is_cuda and not graphs[0].x.is_cuda and on_gpu.flags == on_cpu.flags
    assert on_gpu.leakage == pytest.approx(on_cpu.leakage, abs=0.02)
