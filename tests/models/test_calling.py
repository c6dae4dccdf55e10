"""The adapter calls a model of any usual form rightly, and leaves it as it was."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from opacus import GradSampleModule
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import MLP, GCNConv, global_mean_pool

from bench import InputError, call_model, embed
from bench.models.calling import evaluating, reads_edges
from bench.models.gnn import GNN
from tests.support import random_graphs


@pytest.fixture
def batch():
    extras = lambda g: {"edge_attr": torch.rand(g.num_edges, 2), "charge": torch.rand(1, 1)}  # noqa: E731
    return Batch.from_data_list([graph.update(extras(graph)) for graph in random_graphs(5)])


def answer(*arguments):
    answer.got = arguments
    return torch.zeros(5, 3)


@pytest.mark.parametrize(
    ("function", "fields"),
    [
        (lambda h, edges, owner: answer(h, edges, owner), "x edge_index batch"),
        (
            lambda h, edges, edge_attr=None, owner=None: answer(h, edges, edge_attr, owner),
            "x edge_index edge_attr batch",
        ),
        (lambda x, edge_index, edge_weight=None, batch=None: answer(edge_weight, batch), "edge_weight batch"),
        (lambda x, batch, mask=None, *, charge=None: answer(x, batch, mask, charge), "x batch nothing charge"),
        (lambda x, edge_index, batch, y=None: answer(y), "nothing"),
        (lambda x, edge_index, **more: answer(more["batch"]), "batch"),
        (lambda *given: answer(*given), "x edge_index batch"),
        (lambda data, verbose=False, mask=None: answer(data.charge), "charge"),
        (partial(lambda scale, x, edge_index, batch: answer(x, batch), 2), "x batch"),
    ],
)
def test_every_field_that_a_forward_names_reaches_it(batch, function, fields):
    call_model(function, batch)
    assert all(got is getattr(batch, field, None) for got, field in zip(answer.got, fields.split(), strict=True))


def test_a_field_that_the_graphs_lack_is_named(batch):
    with pytest.raises(TypeError, match="takes `mass`, and the graphs have only batch, charge"):
        call_model(lambda x, edge_index, batch, mass: None, batch)


class Bonds(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 3)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor, edge_attr: Tensor | None = None):
        pooled = torch.zeros(5, 2)
        return self.head(pooled if edge_attr is None else pooled.index_add(0, batch[edge_index[0]], edge_attr))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [GradSampleModule, nn.DataParallel, torch.jit.script, partial, lambda net: lambda *a, **k: net(*a, **k)],
    ids=["opacus", "parallel", "script", "partial", "function"],
)
def test_an_optional_field_reaches_a_wrapped_module(batch, wrap):
    net = Bonds()
    expected = net(batch.x, batch.edge_index, batch.batch, batch.edge_attr)
    assert reads_edges(wrapped := wrap(net)) and torch.equal(call_model(wrapped, batch), expected)


LOGITS = torch.arange(15.0).view(5, 3).sin()


@pytest.mark.parametrize(
    "returned",
    [
        (torch.ones(5, 16), LOGITS),
        (torch.tensor(0.3), LOGITS, torch.ones(5, 1), torch.ones(17, 3), None),
        [LOGITS.softmax(1), LOGITS, LOGITS.log_softmax(1), LOGITS.argmax(1)],
        {"hidden": torch.ones(5, 3), "logits": LOGITS},
        LOGITS.numpy(),
    ],
)
@pytest.mark.parametrize("classes", [None, 3])
def test_the_logits_are_found_among_what_is_returned(batch, returned, classes):
    assert torch.equal(call_model(lambda _: returned, batch, classes), LOGITS)


def test_one_logit_for_two_classes_is_told_from_an_embedding(batch):
    assert torch.equal(call_model(lambda _: (torch.ones(5, 16), LOGITS[:, 0]), batch, 2), LOGITS[:, :1])


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (torch.ones(5, 12), "12 outputs for each graph, and there are 3 classes"),
        ((LOGITS, -LOGITS), "several tensors"),
        (torch.ones(17, 3), "for each of 5 graphs"),
    ],
)
def test_outputs_that_are_not_the_logits_are_refused(batch, returned, message):
    with pytest.raises(InputError, match=message):
        call_model(lambda _: returned, batch, 3)


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = GCNConv(8, 4, cached=True), MLP([4, 4, 3])

    def forward(self, x, edge_index, batch):
        x = self.conv(F.dropout(x, 0.5, self.training), edge_index)
        return self.head(global_mean_pool(x, batch)).log_softmax(1)


@pytest.mark.parametrize(
    "function_of",
    [
        lambda net: net,
        lambda net: net.forward,
        lambda net: lambda b: net.forward(b.x, b.edge_index, b.batch),
        lambda net: lambda b: net.eval()(b.x, b.edge_index, b.batch),
        lambda net: partial(lambda b, own: own.net.forward(b.x, b.edge_index, b.batch), own=SimpleNamespace(net=net)),
        lambda net: (lambda hidden: lambda b: next(hidden)(b.x, b.edge_index, b.batch))(iter([net])),
    ],
)
def test_any_module_that_a_function_calls_is_in_eval_mode_and_left_as_found(batch, function_of):
    net = Noisy()
    expected = call_model(copy.deepcopy(net).eval(), batch)
    net.head.lins.eval()
    net.conv(torch.ones(2, 8), torch.tensor([[0], [1]]))
    before, modes = copy.deepcopy(net.state_dict()), [part.training for part in net.modules()]
    with evaluating(function := function_of(net)):
        assert torch.equal(call_model(function, batch), expected)
    assert [part.training for part in net.modules()] == modes and net.conv._cached_edge_index[0].shape == (2, 3)
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items())


def test_the_embeddings_are_what_the_last_layer_is_given(batch):
    built_in, own = GNN("gin", 8, 3), Noisy().eval()
    for model, last in ((built_in, built_in.head), (own, own.head.lins[-1])):
        embeddings, head = embed(model, batch)
        assert head is last and embeddings.requires_grad
        torch.testing.assert_close(head(embeddings).softmax(1), call_model(model, batch).softmax(1))
    with pytest.raises(InputError, match="linear layer after its readout"):
        embed(lambda b: call_model(built_in, b).tanh(), batch)


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda model: lambda data: call_model(model, data), id="closure"),
        pytest.param(lambda model: lambda data, net=model: call_model(net, data), id="default"),
    ],
)
def test_calling_a_function_does_not_keep_its_model_alive(wrap):
    model = GNN("gcn", 8, 3)
    reference = weakref.ref(model)
    call_model(wrap(model), Batch.from_data_list(random_graphs(2)))
    del model
    gc.collect()
    assert reference() is None


def test_evaluating_leaves_alone_a_module_that_another_thread_trains():
    other = nn.Dropout()
    with evaluating(nn.Linear(1, 1)), ThreadPoolExecutor(1) as pool:
        pool.submit(other, torch.ones(1)).result()
        assert other.training
