"""The weights of a module are read alike in whatever state training left it, and so are those of a loaded model."""

import copy
import functools
import threading

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

import bench
from bench.assessing.sources import frame_source, graph_source
from bench.attacks import gradient_sum
from bench.attacks.exact_fit import LOSSES
from bench.attacks.weights import weight_signals
from bench.models.calling import call_model
from tests.support import assay_table, cli, random_graphs

GRAPHS = random_graphs(24, classes=2, features=6)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(6, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, x: Tensor, batch: Tensor) -> Tensor:
        nodes = self.body(x).relu()
        return self.head(torch.zeros(int(batch.max()) + 1, 8, dtype=nodes.dtype).index_add(0, batch, nodes))


def new_net():
    torch.manual_seed(0)
    return Net()


def signals_of(model):
    source = graph_source(model, GRAPHS[:12], GRAPHS[12:], probabilities=False, structures=False)
    return source.target.read(weight_signals)


@pytest.fixture(scope="module")
def plain_signals():
    return signals_of(new_net())


def in_place(wrap):
    def change(net):
        net.forward = wrap(net.forward)
        return net

    return change


def holding_what_cannot_be_copied(net):
    net.losses = [call_model(net, Batch.from_data_list(GRAPHS)).sum()]
    net.lock = threading.Lock()
    net.body.register_forward_hook(lambda layer, _, output: setattr(layer, "embedding", output))
    return net


class Lit(pl.LightningModule):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.trainer = pl.Trainer(logger=False, accelerator="cpu")

    def forward(self, graphs):
        return self.net(graphs.x, graphs.batch)


STATES = {
    "compiled": lambda net: torch.compile(net, backend="eager"),
    "compiled forward": in_place(functools.partial(torch.compile, backend="eager")),
    "bare wrapper": in_place(lambda forward: lambda *args, **kwargs: forward(*args, **kwargs)),
    "partial": in_place(functools.partial),
    "autocast": in_place(torch.autocast("cpu", torch.bfloat16)),
    "no_grad": in_place(torch.no_grad()),
    "uncopyable": holding_what_cannot_be_copied,
    "parallel": nn.DataParallel,
    "lightning": Lit,
    "script": torch.jit.script,
    "frozen": lambda net: net.requires_grad_(False),
    "method": lambda net: net.forward,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("state", STATES)
def test_the_weights_give_the_signals_of_the_plain_module(state, plain_signals):
    net = new_net()
    weights = list(net.parameters())
    np.testing.assert_allclose(signals_of(STATES[state](net)), plain_signals, rtol=1e-3, atol=1e-3)
    assert all(now is before for now, before in zip(net.parameters(), weights, strict=True))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_a_normalised_last_layer_is_read_as_the_plain_one_and_left_as_it_was(normalise, plain_signals):
    net = new_net()
    normalise(net.head)
    before = net.head.weight.detach().clone()
    signals = signals_of(net)
    assert torch.equal(net.head.weight, before)
    first = 1 + len(LOSSES["classes"]) + gradient_sum.SIGNALS  # Training moves other parameters, so those differ.
    np.testing.assert_allclose(signals[:, first : first + 4], plain_signals[:, first : first + 4], atol=1e-2)


TABLE = assay_table().sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(
    ("trained_on", "assessed_on"),
    [
        (["logD", "clearance"], ["clearance", "logD"]),
        (["logD", "clearance"], None),
        (["toxic", "soluble"], ["soluble"]),
        (["soluble"], ["soluble"]),
    ],
)
def test_a_loaded_models_outputs_and_weights_are_matched_to_the_labels_by_name(trained_on, assessed_on):
    TABLE[:60].to_csv("members.csv", index=False)
    labels = [f"--label={name}" for name in trained_on]
    flags = ("--defense=none", "--epochs=3", "--holdout=0", "--out=model")
    assert cli("train", "--dataset=members.csv", *labels, *flags) == 0
    model = bench.load("model")
    settings = {"smiles": None, "numbers": False, "probabilities": None, "structures": False}
    source = frame_source(model, TABLE[:60], TABLE[60:100], label=assessed_on, **settings)
    observer = source.target
    data = source.population.data
    wanted = [list(model.card.classes).index(name) for name in data.class_names]
    expected = model(list(data.graphs.smiles))[:, wanted]
    np.testing.assert_allclose(observer.predictions, expected)

    [module], dots = observer.opened()
    batch = Batch.from_data_list([dots.data(position) for position in range(len(dots))])
    outputs = call_model(copy.deepcopy(module), batch).detach().double()
    if dots.kind == "numbers":
        rows = TABLE.iloc[source.population.kept][list(data.class_names)].astype(float).to_numpy()
        np.testing.assert_allclose(
            dots.tasks.errors(outputs.numpy()) * dots.tasks.scale, np.nan_to_num(rows - expected), atol=1e-3
        )
    else:
        probabilities = outputs.sigmoid() if dots.tasks else outputs.softmax(1)
        np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_the_gate_fails_on_weights_that_give_away_the_members_of_one_task(monkeypatch):
    monkeypatch.setattr("bench.assessing.api.analogs_of", lambda _: None)
    random = np.random.default_rng(0)
    table = TABLE[["smiles", "logD"]].assign(binding=TABLE.logD + random.normal(0, 15, len(TABLE)))
    table.loc[table.index % 3 > 0, "binding"] = np.nan
    members = table[:80]
    others = table[80:]
    members.to_csv("members.csv", index=False)
    labels = ["--label=logD", "--label=binding"]
    flags = ("--model=gine", "--defense=linear_probe", "--holdout=0", "--out=model")
    assert cli("train", "--dataset=members.csv", *labels, *flags) == 0

    result = bench.assess(bench.load("model"), members, others, attacks=["loss", "stacked_weights"], out="out")
    assert pd.read_csv("out/classes.csv").set_index("class").weights_leakage["binding"] > 0.9
    assert result.weights_worst_class_leakage > 0.9
    gate = result.gate(0.99)
    assert not gate.passed
    assert "with the weights" in str(gate)
    assert "leak in its weights" in result.verdict
