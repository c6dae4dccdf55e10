import pickle
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_geometric.data import InMemoryDataset
from torch_geometric.nn import GraphConv, global_add_pool

import bench
from bench import InputError
from bench.results.files import read_results
from bench.running.worker import serialise
from tests.support import cli, count_trainings, random_graphs, run, write_plugin

FAULTY = """
class Raises(Defense):
    name = "raises"
    def configure(self, recipe):
        raise KeyError("my mistake")

class Diverges(Defense):
    name = "diverges"
    def configure(self, recipe):
        return replace(recipe, reduce=lambda losses, epoch: losses.mean() * torch.nan)

class ServesNan(Defense):
    name = "serves_nan"
    def serve(self, predict, generator):
        return lambda queries: predict(queries) * torch.nan

class RefusesCopies(Defense):
    name = "refuses_copies"
    def serve(self, predict, generator):
        return lambda queries: predict(queries) if queries.copies == 1 else 1 / 0

class Exits(Defense):
    name = "exits"
    def fit(self, recipe, train):
        raise SystemExit(0)
"""


class Net(nn.Module):
    def __init__(self, recipe):
        super().__init__()
        self.conv, self.norm = GraphConv(recipe.features, recipe.classes), nn.BatchNorm1d(recipe.classes)

    def forward(self, x, edge_index, batch):
        return global_add_pool(self.norm(self.conv(x, edge_index)), batch)


def test_a_faulty_defense_fails_only_its_own_cell_and_never_shows_as_low_leakage(toy):
    names = ["raises", "diverges", "serves_nan", "refuses_copies", "exits"]
    flags = [f"--defense={name}" for name in (*names, "dropout")] + [
        "--attack=gap",
        "--attack=glo_mia(perturbations=2)",
    ]
    assert (
        cli(
            "run",
            "--dataset",
            toy,
            "--plugin",
            write_plugin("faulty", FAULTY),
            *flags,
            "--epochs=3",
            "--jobs=0",
            "--out=o",
        )
        == 1
    )
    board = read_results(Path("o")).leaderboard.set_index("defense")
    assert board["flags"].str.contains("failed").to_dict() == dict.fromkeys(names, True) | {
        "none": False,
        "dropout": False,
    }
    assert board.loc[names, ["rank", "leakage", "label_only_leakage", "gap_auc"]].isna().all().all()
    assert not board.pareto[names].any() and board["rank"][["none", "dropout"]].notna().all()
    log = Path("o/run.log").read_text()
    assert 'faulty.py", line 10' in log and "my mistake" in log and "diverged" in log


def test_an_attack_that_scores_nan_fails_its_cells(toy):
    class Broken(bench.Attack):
        name, access = "broken", "labels"

        def run(self, target, known):
            return bench.Verdict(target.y * float("nan"), 0)

    board = run(toy, attacks=["gap", Broken()]).leaderboard
    assert "failed" in board["flags"][0] and board.leakage.isna().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"defenses": ["label_smoothing + hamp"]}, "both replace"),
        ({"defenses": ["relax_loss + dp_sgd"]}, "reduce"),
        ({"defenses": ["dp_sgd"], "models": [Net]}, "mixes graphs"),
        ({"models": [nn.Identity]}, "forward"),
        ({"models": ["gcnn"]}, "Did you mean 'gcn'"),
        ({"train_size": 21}, "--train-size 20"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"out": "file/below"}, "Cannot write to the output folder"),
        ({"cache": "file"}, "Cannot write to the store"),
        ({"datasets": []}, "No dataset"),
        ({"defenses": ["dmp"]}, "needs public graphs"),
        ({"defenses": ["memguard"]}, "needs public graphs"),
        ({"public": 75}, "75 are to be public"),
        ({"label": "active"}, "no dataset is one"),
        ({"update": True}, "needs `out`"),
    ],
)
def test_bad_input_is_refused_before_any_training(toy, monkeypatch, settings, message):
    trained = count_trainings(monkeypatch)
    Path("file").touch()
    with pytest.raises(InputError, match=message):
        run(toy, **settings)
    assert not trained


def test_a_pyg_dataset_and_a_list_of_graphs_run_with_a_model_of_the_users():
    graphs = [graph.update({"edge_attr": torch.ones(graph.num_edges, 2)}) for graph in random_graphs()]
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    from_dataset, from_list = (run(None, datasets=given, models=[Net], epochs=20) for given in (dataset, graphs))
    assert from_dataset.scores.equals(from_list.scores)
    assert from_list.leaderboard.model[0] == "Net" and from_list.leaderboard.train_acc[0] > 0.6


def test_a_defense_that_replaces_the_model_is_flagged(toy):
    body = """
    from torch_geometric.nn import global_mean_pool
    class Pooled(torch.nn.Linear):
        def forward(self, x, edge_index, batch):
            return super().forward(global_mean_pool(x, batch))
    class Swap(Defense):
        name = "swap"
        def configure(self, recipe):
            return replace(recipe, model=lambda r: Pooled(r.features, r.classes))
    """
    flags = run(toy, defenses=["swap"], plugins=[write_plugin("swap", body)]).leaderboard.set_index("defense")["flags"]
    assert "own_model" in flags["swap"] and "own_model" not in flags["none"]


def test_a_notebooks_function_that_mentions_torch_and_classes_can_be_sent_to_a_worker():
    function = pickle.loads(serialise(lambda recipe: torch.zeros(recipe.classes)))
    assert len(function(bench.Recipe(graphs=[], classes=3))) == 3


def test_a_run_in_which_every_cell_fails_still_writes_a_board_that_reads_back(toy):
    run(toy, lr=1e30, defenses=["dropout"], out="out")
    assert read_results(Path("out")).leaderboard["flags"].tolist() == ["failed", "failed"]
