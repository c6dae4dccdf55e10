"""Runs on numbers and on several yes/no tasks."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.linear_model import Ridge
from torch_geometric.data import Batch

import bench
from bench.attacks.attack import Known
from bench.attacks.published import Lira
from bench.results.files import read_results
from bench.training.defense import takes_labels
from bench.training.recipe import Architecture
from tests import golden
from tests.support import assay_table, cli, count_trainings, fit, observer_of, read_table, registry, run, write_plugin

NUMBERS, YES_NO = ["logD", "clearance"], ["toxic", "soluble"]


@pytest.fixture(autouse=True)
def assays():
    assay_table().to_csv("assays.csv", index=False)


def graphs_and_settings(labels):
    data = read_table("assays.csv", label=labels).view(edges=True, codes=False)
    return [data.data(i) for i in range(60)], {"classes": 2, "kind": data.kind, "model": Architecture("gine", 16)}


@pytest.mark.parametrize(("labels", "trivial"), [(NUMBERS, 0), (YES_NO, 0.5)])
def test_a_memorising_model_leaks_to_every_default_attack_and_a_constant_to_none(labels, trivial, undrawn):
    model = {"models": "gine(width=16)", "epochs": 150, "lr": 0.02, "rounds": 3, "train_size": 30}
    results = run("assays.csv", label=labels, defenses="constant", attacks=None, out="board", **model)
    board, attacks = read_results(Path("board")).leaderboard.set_index("defense"), results.attacks
    none, constant = board.loc["none"], board.loc["constant"]
    assert none.utility > trivial + 0.1 and none.leaks
    found = attacks[attacks.defense == "none"].set_index("attack").auc
    names = ["loss", "lira", "calibrated_contrast", "stacked", "stacked_weights"]
    assert list(found.index) == [spec for name in names for spec in (name, f"{name}(each_task=True)")]
    assert found.min() > 0.52 and found[["stacked", "stacked_weights"]].min() > 0.6
    assert constant.trivial_utility == trivial and trivial - 0.1 < constant.utility <= trivial
    assert "collapsed" in constant["flags"] and not constant.leaks and constant.leakage < 0.55
    assert set(results.classes["class"]) == {*labels, *["toxic = 1", "soluble = no"] * (labels == YES_NO)}
    assert not results.at_risk.duplicated(["defense", "graph"]).any()


@pytest.mark.parametrize("labels", [NUMBERS, YES_NO])
def test_every_defense_that_takes_the_labels_answers_even_if_no_member_has_a_value_for_one_task(labels):
    graphs, settings = graphs_and_settings(labels)
    members = [graph for graph in graphs if graph.y[0, 0].isfinite()][:12]
    for graph in members:
        graph.y[0, 1] = torch.nan
    public = golden.without_labels(graphs[40:])
    names = [name for name, plugin in registry().defenses.items() if takes_labels(plugin.cls, settings["kind"])]
    assert {"weight_decay", "dp_sgd", "linear_probe", "mixup", "selena", "pate", "relax_loss"} < set(names)
    for name in names:
        if registry().defenses[name].cls.needs_vectors:
            continue
        spec = golden.SETTINGS.get(name, [name])[0]
        fitted = fit(spec, members, public=public, **settings | {"epochs": 5})
        answers = fitted.serve("test")(bench.Queries(graphs))
        assert answers.shape == (60, 1, 2) and answers.isfinite().all(), name


@pytest.mark.parametrize("labels", [NUMBERS, YES_NO])
def test_the_fast_gradients_are_those_of_torch(labels, monkeypatch):
    graphs, settings = graphs_and_settings(labels)
    fast = (fitted := fit("none", graphs, **settings)).predict(bench.Queries(graphs))
    monkeypatch.setattr("bench.training.fast_loop.can_fuse", lambda *_: False)
    assert torch.allclose(fast, fit("none", graphs, **settings).predict(bench.Queries(graphs)), atol=1e-3)
    model, loss, batch = fitted.predict.model, fitted.base.loss, Batch.from_data_list(graphs[:6])
    together, singly = (bench.per_graph_gradients(model, batch, f) for f in (loss, lambda *given: loss(*given)))
    assert all(torch.allclose(together[p], singly[p], atol=1e-6) for p in together)


def test_the_linear_probe_is_a_ridge_regression_on_each_tasks_measured_graphs():
    graphs, settings = graphs_and_settings(NUMBERS)
    model, batch = fit("linear_probe", graphs, **settings).predict.model, Batch.from_data_list(graphs)
    own = batch.y[:, 1].isfinite()
    z, y = bench.embed(model, batch)[0].detach().double()[own].numpy(), batch.y[own, 1]
    expected = Ridge(0.3 * z.var(0).sum()).fit(z, y).predict(z)
    assert bench.call_model(model, batch)[own, 1].tolist() == pytest.approx(expected, abs=1e-3)


def test_lira_adds_the_likelihood_ratios_of_the_measured_tasks():
    data = read_table("assays.csv", label=YES_NO).take(np.arange(12))
    outputs, member = np.random.default_rng(0).normal(size=(9, 12, 2)), np.add.outer(range(8), range(12)) % 4 == 0
    observers = (observer_of(lambda _, own=own: torch.tensor(own)[:, None], data) for own in outputs)
    target, *others = (bench.Oracle(observer, np.arange(12), "probabilities", 1, "") for observer in observers)
    found = Lira().run(target, [Known(oracle, member[i], i // 4) for i, oracle in enumerate(others)]).score
    expected = np.zeros(12)
    for task, own in enumerate(data.tasks.measured.T):
        for sign, side in ((1, member), (-1, ~member)):
            seen = outputs[1:, own, task].T[side[:, own].T].reshape(own.sum(), -1)
            spread = np.sqrt(seen.var(1, ddof=1).mean())
            expected[own] += sign * norm.logpdf(outputs[0, own, task], seen.mean(1), spread)
    assert found == pytest.approx(expected)


class Softmax(torch.nn.Linear):
    def forward(self, batch):
        return super().forward(batch.x[batch.ptr[:-1]]).log_softmax(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"defenses": "dropout + label_smoothing"}, "label_smoothing works on the prob.* no meaning for assays"),
        ({"attacks": "gap"}, "gap is written for one class a graph"),
        ({"defenses": "mine"}, "mine is written .* `any_label = True`"),
        ({"canaries": 0.1, "rounds": 3, "attacks": "lira"}, "A canary has a wrong class"),
        ({"utility": "roc_auc"}, "roc_auc has no meaning"),
        ({"label": YES_NO, "train_size": 5}, "Only . of the 20 molecules"),
        ({"models": lambda recipe: Softmax(recipe.features, recipe.classes)}, "ends in a softmax"),
    ],
)
def test_what_has_no_meaning_is_refused_before_any_training(settings, message, monkeypatch):
    body = """
        from defenses.dropout import Dropout
        @dataclass(frozen=True)
        class Mine(Dropout):
            name = "mine"
    """
    trainings, usual = count_trainings(monkeypatch), {"label": NUMBERS, "attacks": "loss"}
    with pytest.raises(bench.InputError, match=message):
        run("assays.csv", plugins=[write_plugin("mine", body)], **usual | settings)
    assert not trainings


def test_tune_uses_the_attacks_that_have_a_meaning_and_writes_the_labels():
    Path("s.toml").write_text(f'datasets = "assays.csv"\nlabel = {NUMBERS}\nmodels = "gine(width=8)"\nlr = 0.01')
    flags = ["--defense=weight_decay", "--trials=2", "--rounds=1", "--epochs=3", "--train-size=10", "--jobs=0"]
    assert cli("tune", "s.toml", *flags, "--out=tuned.toml") == 0
    tuned = tomllib.loads(Path("tuned.toml").read_text())
    assert tuned["label"] == NUMBERS
    assert tuned["tuning"]["method"][0]["attacks"] == [
        "stacked",
        "stacked(each_task=True)",
        "stacked_weights",
        "stacked_weights(each_task=True)",
    ]
