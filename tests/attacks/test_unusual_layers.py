"""The weights of a model with unused or unusual layers are attacked like those of a plain model."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.nn import global_mean_pool

from bench import embed
from bench.attacks.gradient_sum import batches_of
from bench.attacks.matrices import used_matrices
from bench.attacks.weights import weight_signals
from bench.models.embedding import read_last_layer
from bench.rates import auc
from tests.support import dataset_of, random_graphs

GRAPHS = random_graphs(60, classes=2, features=24)
DATA = dataset_of(GRAPHS)
MEMBER = np.arange(60) < 30


class Net(nn.Module):
    """A layer for the nodes, a mean, and a head. Either can be replaced."""

    def __init__(self, body=None, head=None):
        super().__init__()
        self.body = nn.Linear(24, 32) if body is None else body
        self.head = nn.Linear(32, 2) if head is None else head

    def forward(self, x, batch):
        return self.head(global_mean_pool(self.body(x.to(next(self.body.parameters()).dtype)).relu(), batch))


class Calling(nn.Module):
    """Holds some layers or parameters, and calls `function(x, *them)`."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function = function
        self.parts = nn.ParameterList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def trained(model):
    batch = Batch.from_data_list(GRAPHS[:30])
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        F.cross_entropy(model(batch.x, batch.batch), batch.y).backward()
        optimiser.step()
    return model.eval()


@pytest.fixture(scope="module")
def plain():
    torch.manual_seed(0)
    return trained(Net())


@pytest.fixture(scope="module")
def plain_signals(plain):
    signals = weight_signals([plain], DATA)
    assert auc(signals[:, 0], MEMBER) > 0.8
    return signals


def test_unused_empty_lazy_and_frozen_layers_change_no_signal(plain, plain_signals):
    model = copy.deepcopy(plain)
    model.body.requires_grad_(False)
    model.unused = nn.ModuleList([nn.Linear(600, 600), nn.LazyLinear(3), nn.Conv2d(2, 2, 3), nn.Embedding(500, 8)])
    model.many = nn.ParameterList([torch.ones(40, 40) for _ in range(300)])
    model.odd = nn.ParameterList([torch.ones(shape) for shape in [(0, 4), (4, 0), (1, 9), (9, 1), (2, 0, 2)]])
    model.counts = nn.Parameter(torch.ones(3, 3, dtype=torch.int64), requires_grad=False)
    np.testing.assert_array_equal(weight_signals([model], DATA), plain_signals)


def test_a_convolution_is_read_as_the_linear_layer_that_it_equals(plain, plain_signals):
    convolution = nn.Conv1d(24, 32, 1)
    convolution.load_state_dict({"weight": plain.body.weight[..., None], "bias": plain.body.bias})
    model = Net(Calling(lambda x, layer: layer(x.T).T, convolution), plain.head)
    np.testing.assert_allclose(weight_signals([model], DATA)[:, 0], plain_signals[:, 0], atol=0.05)


def test_only_the_rows_of_a_table_that_are_looked_up_are_read():
    table = nn.Embedding(5000, 32, sparse=True)
    model = Net(Calling(lambda x, rows: rows(7 + 1000 * (x[:, 0] > 0).long()), table))
    rows = {matrix.parameter: matrix.rows.tolist() for matrix in used_matrices(model, batches_of(DATA))}
    assert rows[table.weight] == [7, 1007]
    assert np.isfinite(weight_signals([model], DATA)).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_another_precision_leaks_as_much(plain, plain_signals, dtype):
    signals = weight_signals([copy.deepcopy(plain).to(dtype)], DATA)
    assert np.isfinite(signals).all() and signals[:, -1].any()
    assert auc(signals[:, 0], MEMBER) == pytest.approx(auc(plain_signals[:, 0], MEMBER), abs=0.03)


def test_a_single_logit_leaks_as_much_as_two(plain, plain_signals):
    head = nn.Linear(32, 1)
    head.load_state_dict({name: values[1:] - values[:1] for name, values in plain.head.state_dict().items()})
    signals = weight_signals([Net(plain.body, head)], DATA)
    np.testing.assert_allclose(signals[:, -10:-6], plain_signals[:, -10:-6], atol=0.05)  # Those of `last_layer_fit`.
    assert auc(signals[:, 0], MEMBER) > auc(plain_signals[:, 0], MEMBER) - 0.03


ODD_BODIES = {
    "attention": lambda: Calling(
        lambda x, layer, vector: layer(x) * (layer(x)[:, None] * vector).sum(2).sigmoid(),
        nn.Linear(24, 32),
        torch.randn(1, 1, 32) / 6,
    ),
    "row_and_column": lambda: Calling(
        lambda x, layer, row, column: layer(x) + column(row(x)), nn.Linear(24, 32), nn.Linear(24, 1), nn.Linear(1, 32)
    ),
    "tied": lambda: Calling(lambda x, layer: layer(x + layer(x).relu() @ layer.weight / 8), nn.Linear(24, 32)),
    "four_dimensions": lambda: Calling(
        lambda x, layer: layer(x.view(-1, 4, 2, 3)).flatten(1), nn.Conv2d(4, 32, (2, 3))
    ),
}


@pytest.mark.parametrize("body", ODD_BODIES)
def test_a_model_trained_with_an_unusual_layer_leaks_about_as_much(plain_signals, body):
    signals = weight_signals([trained(Net(ODD_BODIES[body](), nn.Linear(32, 2, bias=False)))], DATA)
    assert np.isfinite(signals).all()
    assert auc(signals[:, 0], MEMBER) > auc(plain_signals[:, 0], MEMBER) - 0.1


def test_a_model_that_gives_no_gradients_is_refused(plain):
    with pytest.raises(ValueError, match="no gradient leads"):
        weight_signals([Net(plain.body, Calling(lambda x, head: head(x).detach(), plain.head))], DATA)


HEADS = {
    "temperature": lambda x, head: head(x) / 3,
    "log_softmax": lambda x, head: head(x).log_softmax(1),
    "swapped": lambda x, head: head(x).flip(1),
    "called_again_for_nothing": lambda x, head: (head(x), head(x.relu() + 1))[0],
}


@pytest.mark.parametrize("head", HEADS)
def test_the_last_layer_is_found_behind_a_linear_change_of_its_outputs(plain, head):
    model = Net(plain.body, Calling(HEADS[head], plain.head))
    [batch] = batches_of(DATA)
    layer = read_last_layer(model, [batch], classes=True)
    np.testing.assert_allclose(layer.embeddings, embed(plain, batch)[0].detach())
    expected = model(batch.x, batch.batch).detach().softmax(1)
    np.testing.assert_allclose(torch.tensor(layer.outputs).softmax(1), expected, atol=1e-5)


def test_one_head_for_each_task_is_read_as_one_layer(plain):
    heads = [nn.Linear(32, 1), nn.Linear(32, 1)]
    model = Net(plain.body, Calling(lambda x, first, second: torch.cat([first(x), second(x)], 1), *heads))
    layer = read_last_layer(model, batches_of(DATA), classes=False)
    np.testing.assert_allclose(layer.weights, torch.cat([head.weight for head in heads]).detach())


def test_outputs_that_are_not_linear_in_any_layers_input_have_no_last_layer(plain):
    model = Net(plain.body, Calling(lambda x, head: head(x).tanh(), plain.head))
    assert read_last_layer(model, batches_of(DATA), classes=True) is None


def test_embed_finds_the_head_of_a_half_precision_model_that_returns_float32(plain):
    half = copy.deepcopy(plain).half()
    model = Net(half.body, Calling(lambda x, head: head(x).float().log_softmax(1), half.head))
    assert embed(model, batches_of(DATA)[0])[1] is half.head
