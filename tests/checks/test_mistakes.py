"""A slip in a plug-in or a model gives the right figure, or none and a message."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_geometric.nn import GCNConv, LayerNorm, global_mean_pool

from bench import Defense, InputError, Queries, Step
from bench.checks.checklist import check_trained_model
from tests.support import random_graphs, run, write_plugin


def row(toy, defense, **settings):
    board = run(toy, **{"defenses": [defense], "epochs": 20} | settings).leaderboard.set_index("defense")
    return board.drop("none").iloc[0], board.loc["none"]


@pytest.mark.parametrize("home", ["kept", "Sticky.kept"])
def test_what_a_plugin_keeps_in_its_module_does_not_reach_the_next_model(toy, home):
    body = f"""
    kept = []
    class Sticky(Defense):
        name, kept = "sticky", []
        def fit(self, recipe, train):
            {home}.append(train(recipe))
            return {home}[0]
    """
    sticky, none = row(toy, "sticky", plugins=[write_plugin("sticky", body)])
    assert sticky.leakage == none.leakage > 0.65


class KeepsAPredictor(Defense):
    name, kept = "idea", {}

    def fit(self, recipe, train):
        return self.kept.setdefault("predictor", train(recipe))


class KeepsGraphs(Defense):
    name, kept = "idea", {}

    def configure(self, recipe):
        return replace(recipe, graphs=self.kept.setdefault("graphs", recipe.graphs))


class KeepsAFile(Defense):
    name = "idea"

    def fit(self, recipe, train):
        if not Path("centres.pt").exists():
            torch.save(torch.stack([graph.x.mean(0) for graph in recipe.graphs[:3]]), "centres.pt")
        centres = torch.load("centres.pt")
        return lambda queries: (torch.stack([x.mean(1) for x in queries.x]) @ centres.T).double().log_softmax(-1)


class RecordsWhileTraining(Defense):
    name = "idea"

    def fit(self, recipe, train):
        seen = []
        predict = train(replace(recipe, loss=lambda *given: seen.append(1) or recipe.loss(*given)))
        return lambda queries: (predict(queries) * bool(seen)).log_softmax(-1)


@pytest.mark.parametrize(
    ("defense", "message"),
    [
        (KeepsAPredictor, "trained for another target"),
        (KeepsGraphs, "non-members of this target"),
        (KeepsAFile, "though their members differ"),
        (RecordsWhileTraining, "restored from its stored weights"),
    ],
)
def test_a_predictor_that_does_not_follow_from_its_own_members_fails(toy, capsys, defense, message):
    idea, _ = row(toy, defense(), epochs=3)
    assert "failed" in idea["flags"] and idea[["rank", "leakage"]].isna().all()
    assert message in capsys.readouterr().err


class Reseeds(Defense):
    name = "idea"

    def serve(self, predict, generator):
        def served(queries):
            answer = predict(queries)
            return (answer + 20 * torch.randn(answer.shape, generator=generator.manual_seed(0))).log_softmax(-1)

        return served


def test_noise_that_depends_on_a_graphs_place_is_averaged_away(toy):
    idea, none = row(toy, Reseeds())
    assert idea.worst_attack == "loss" and idea.leakage > none.leakage - 0.1


class IgnoresCopies(Defense):
    name = "idea"

    def serve(self, predict, generator):
        return lambda queries: predict(Queries(queries.graphs)).expand(-1, queries.copies, -1)


def test_a_predictor_that_ignores_changed_features_is_flagged(toy):
    assert "ignores_copies" in row(toy, IgnoresCopies())[0]["flags"]


def test_a_step_that_skips_what_another_defense_set_is_refused(toy):
    body = """
    class MeanStep(Step):
        def backward(self, batch, epoch):
            self.recipe.loss(self.model(batch.x, batch.edge_index, batch.batch), batch).mean().backward()
    class Own(Defense):
        name = "own"
        def configure(self, recipe):
            return replace(recipe, step=MeanStep)
    """
    with pytest.raises(InputError, match="ignores `reduce`, which relax_loss sets"):
        run(toy, defenses=["own + relax_loss"], plugins=[write_plugin("own", body)])


class Net(nn.Module):
    def __init__(self, recipe, width=8, inputs=None, cached=False, norm=nn.Identity, last=lambda logits: logits):
        super().__init__()
        self.conv, self.norm = GCNConv(inputs or recipe.features, width, cached=cached), norm(width)
        self.head, self.last = nn.Linear(width, recipe.classes), last

    def forward(self, x, edge_index, batch):
        return self.last(self.head(self.norm(global_mean_pool(self.conv(x, edge_index).relu(), batch))))


def scores(model, **settings):
    return run(random_graphs(), models=[model], attacks=["loss"], **settings).scores.score.tolist()


def test_a_layers_cache_and_a_shared_module_change_no_result():
    assert scores(partial(Net, cached=True)) == scores(Net)
    net = Net(type("Sizes", (), {"features": 8, "classes": 3}))
    assert scores(lambda recipe: net) == scores(lambda recipe: copy.deepcopy(net))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (partial(Net, inputs=-1), {"defenses": ["dp_sgd(epochs=1)"]}),
        (partial(Net, norm=nn.BatchNorm1d), {"train_size": 17, "batch_size": 8}),
    ],
    ids=["lazy layers under DP-SGD", "a last batch of one under BatchNorm"],
)
def test_ordinary_pyg_habits_train(model, settings):
    assert run(random_graphs(), models=[model], **settings).leaderboard.leakage.notna().all()


def test_a_model_that_returns_probabilities_is_refused():
    with pytest.raises(InputError, match="softmax twice"):
        scores(partial(Net, last=lambda logits: logits.softmax(1)))


def test_models_that_differ_only_in_an_argument_have_different_protocols():
    narrow, wide = (run(random_graphs(), models=[partial(Net, width=w)], epochs=1).leaderboard for w in (2, 16))
    assert narrow.protocol[0] != wide.protocol[0]


def test_a_defense_that_the_model_never_reads_is_flagged(toy):
    assert "no_effect" in row(toy, "dropout", models=[Net], epochs=3)[0]["flags"]


class Forgets(Net):
    def forward(self, x, edge_index, batch):
        self.edges = getattr(self, "edges", edge_index)
        return super().forward(x, self.edges, batch)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (partial(Net, last=lambda logits: logits.repeat(1, 2)), "6 outputs for each graph, and there are 3 classes"),
        (partial(Net, last=torch.detach), "cannot learn"),
        (partial(Net, last=lambda logits: nn.Linear(3, 3)(logits)), "not among its parameters"),
        (Forgets, "keeps state"),
        (lambda recipe: None, "must build from a Recipe"),
    ],
)
def test_a_model_that_cannot_be_measured_is_refused_before_training(model, message):
    with pytest.raises(InputError, match=message):
        scores(model)


def test_logits_in_a_tuple_train_as_they_do_alone():
    assert scores(partial(Net, last=lambda logits: (logits.repeat(1, 2), logits))) == scores(Net)


@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        ({"norm": nn.BatchNorm1d}, set()),
        ({"last": torch.randn_like}, {"random_in_eval"}),
        ({"norm": LayerNorm}, {"mixes_graphs"}),
    ],
)
def test_a_function_gets_the_checks_of_a_model(changes, flags):
    net = Net(type("Sizes", (), {"features": 8, "classes": 3}), **changes)
    assert set(check_trained_model(lambda b: net(b.x, b.edge_index, b.batch), random_graphs(), 3)) == flags


def test_a_step_that_would_train_without_the_edge_features_is_refused():
    class Weighted(Net):
        def forward(self, x, edge_index, batch, edge_attr=None):
            return self.head(
                global_mean_pool(self.conv(x, edge_index, None if edge_attr is None else edge_attr[:, 0].abs()), batch)
            )

    class Bare(Step):
        def backward(self, batch, epoch):
            self.recipe.loss(self.model(batch.x, batch.edge_index, batch.batch), batch).mean().backward()

    class Own(Defense):
        name = "own"

        def configure(self, recipe):
            return replace(recipe, step=Bare)

    graphs = [graph.update({"edge_attr": torch.rand(graph.num_edges, 1)}) for graph in random_graphs()]
    with pytest.raises(InputError, match="leaves out the edge features"):
        run(graphs, models=[Weighted], defenses=[Own()])
