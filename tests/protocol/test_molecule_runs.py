"""What a run does for molecules, categories and rare classes."""

import gzip
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import global_mean_pool

from bench import Defense
from tests.support import count_trainings, molecule_rows, random_graphs, run, write_molecules


def test_a_table_gets_its_own_defaults_and_names_the_molecules_at_risk(capsys):
    results = run(write_molecules(), defenses=["constant"], epochs=60, lr=0.01, judged=60)
    board = results.leaderboard.set_index("defense")
    assert set(board.model) == {"mlp"}
    assert set(board.utility_metric) == {"roc_auc"} and board.utility.equals(board.test_roc_auc)
    assert board.utility["none"] > 0.65 and board.utility["constant"] == board.trivial_utility["none"] == 0.5
    assert board["rank"].to_dict() == {"none": 1, "constant": 2}
    assert "trains on 40 molecules for 60 epochs" in capsys.readouterr().err
    risky = results.at_risk.query("defense == 'none'")
    assert len(risky) and risky.smiles.tolist() == [molecule_rows()[line - 2][0] for line in risky.line]


@pytest.mark.usefixtures("undrawn")
def test_no_file_holds_a_structure_unless_that_is_asked_for():
    def holding():
        files = [path for path in Path("out").rglob("*") if path.is_file()]
        texts = {p.name: gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files}
        return {name for name, text in texts.items() if any(smiles.encode() in text for smiles, _ in rows[:-1])}

    rows = [*molecule_rows(60), molecule_rows()[0]]
    run(write_molecules(rows=rows), out="out", structures=True)
    assert {"at_risk.csv", "report.html"} < holding()
    run(write_molecules(rows=rows), out="out", update=True)
    assert holding() == set() and "Line " in Path("out/report.html").read_text()


def test_judged_holds_only_the_costly_attacks_to_a_sample(toy):
    scores = run(toy, attacks=["loss", "glo_mia(perturbations=2, scaler=1)"], judged=30).scores
    by_attack = scores.groupby("attack", sort=False)
    assert by_attack.graph.nunique().tolist() == [80, 30]
    assert by_attack.weight.sum().tolist() == pytest.approx([320, 160], abs=1e-3)


def told_by_bonds():
    graphs = random_graphs(classes=2)
    for graph in graphs:
        graph.x, graph.edge_attr = torch.randn_like(graph.x), torch.eye(2)[graph.y].repeat(graph.num_edges, 1)
    return graphs


def test_edge_features_reach_gine_through_augmentations_private_steps_and_queries():
    defenses = ["drop_edge", "dp_sgd(noise_multiplier=0.01, epochs=40)", "randomized_smoothing(samples=2)"]
    graphs = [graph.update({"x": graph.x / 100}) for graph in told_by_bonds()]
    board = run(graphs, models=["gine", "gin"], defenses=defenses, epochs=40, features="raw").leaderboard
    accuracy = board.groupby("model").test_acc
    assert accuracy.min()["gine"] > 0.9 and accuracy.max()["gin"] < 0.7


def test_an_embedding_is_never_given_a_fractional_or_unknown_code():
    seen = set()

    class Net(nn.Module):
        def __init__(self, recipe):
            super().__init__()
            self.atoms = nn.Embedding(9, recipe.classes)

        def forward(self, x, edge_index, batch):
            seen.update(x[:, 0].tolist())
            return global_mean_pool(self.atoms(x[:, 0].long()), batch)

    graphs = [g.update({"x": torch.randint(6, 9, (g.num_nodes, 3))}) for g in random_graphs()]
    attacks = ["glo_mia(perturbations=5, scaler=3)", "contrast(copies=2)"]
    board = run(graphs, models=[Net], features="categories", attacks=attacks, train_size=12).leaderboard
    assert seen == {6, 7, 8} and board.leakage.notna().all()


class Remembers(Defense):
    """It knows the members of class 1, and nothing else."""

    name = "remembers"

    def fit(self, recipe, train):
        known = {float(graph.x[0, 0]) for graph in recipe.graphs if graph.y}

        def predict(queries):
            logits = torch.tensor([[0, 5 * (float(g.x[0, 0]) in known) - 2 + g.x[0, 1] / 9] for g in queries.graphs])
            return logits[:, None].double().log_softmax(-1)

        return predict


def test_a_leak_in_a_rare_class_is_never_called_no_evidence():
    edges = torch.empty(2, 0, dtype=int)
    graphs = [Data(x=torch.randn(1, 2), edge_index=edges, y=torch.tensor([int(i < 32)])) for i in range(800)]
    results = run(graphs, defenses=[Remembers()], attacks=["loss"], train_size=200, epochs=1)
    row = results.leaderboard.set_index("defense").loc["remembers"]
    assert row.leakage < 0.55 and (row.worst_class, row.worst_class_leakage, row.leaks) == ("1", 1, True)
    assert (row.rare_class, row.rare_class_leakage) == ("1", 1)


def test_public_graphs_are_unlabelled_outside_the_population_and_flag_who_reads_them(toy, monkeypatch):
    trained = count_trainings(monkeypatch)
    board = run(toy, defenses=["dmp", "dropout"], public=16).leaderboard.set_index("defense")
    assert board.index[board["flags"].str.contains("public_data")].tolist() == ["dmp"]
    members = {float(graph.x.sum()) for recipe in trained[:4] for graph in recipe.graphs}
    public = list(trained[0].public)
    assert (len(members), len(public)) == (64, 16)
    assert all(graph.y is None and float(graph.x.sum()) not in members for graph in public)


def test_a_model_spec_sets_width_depth_and_readout(toy, monkeypatch):
    trained = count_trainings(monkeypatch)
    board = run(toy, models=['GIN(layers=3, width=8, readout="SUM")', "gcn(width=64)"], epochs=1).leaderboard
    model = trained[0].model(trained[0])
    assert board.model.tolist() == ["gin(width=8, layers=3, readout='sum')", "gcn"]
    assert (len(model.convs), model.head.in_features, model.readout) == (3, 8, "sum")
