"""The attack on weights, against plain code and against models whose members are known."""

import copy

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch_geometric.nn import global_mean_pool

from bench import Oracle, Queries
from bench.attacks import gradient_sum, last_layer, weights
from bench.attacks.explaining import ProductRegression, RowRegression, regress
from bench.attacks.last_layer import last_layer_fit, rescaled_fit
from bench.attacks.matrices import used_matrices
from bench.attacks.observer import Observer
from bench.memo import no_memo
from bench.models.gnn import GNN
from bench.models.predictor import averaged
from bench.rates import auc
from tests.reference import plain
from tests.support import dataset_of, fit, random_graphs

MEMBER = np.arange(160) < 40


class Own(nn.Module):
    """It has a frozen layer, an unused one, and no last linear layer."""

    def __init__(self, width):
        super().__init__()
        self.frozen, self.unused = nn.Linear(8, width).requires_grad_(False), nn.Linear(2, 2)
        self.rest = nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width), nn.Linear(width, 3))

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.rest(self.frozen(x)), batch)


@pytest.fixture(scope="module")
def data():
    return dataset_of(random_graphs(160))


def trained(spec, data, **recipe):
    graphs = [data.data(i) for i in np.flatnonzero(MEMBER)]
    return fit(spec, graphs, classes=3, **recipe).released(Queries(graphs))[0]


def layers_of(model, data):
    return gradient_sum.layers_of(model, used_matrices(model.requires_grad_(), gradient_sum.batches_of(data)), data)


@pytest.fixture(scope="module")
def model(data):
    return trained("none", data, epochs=100)


def test_the_regression_agrees_with_leaving_out_each_row():
    rng = np.random.default_rng(0)
    rows, target, damping = rng.normal(size=(7, 12)), rng.normal(size=12), rng.uniform(0.1, 2, 7)
    expected = plain.regress(rows, target, damping)
    np.testing.assert_allclose(regress(RowRegression(rows, target), damping), expected)
    np.testing.assert_allclose(
        regress(ProductRegression(rows @ rows.T, rows @ target), damping), expected, atol=1e-5
    )  # float32


@pytest.mark.parametrize("fit", [last_layer_fit, rescaled_fit])
def test_short_rows_give_what_their_products_do(fit, monkeypatch):
    rng = np.random.default_rng(0)
    z, errors, layer = rng.normal(size=(90, 8)), rng.normal(size=(90, 3)), rng.normal(size=(3, 8))
    short = fit(z, errors - errors.mean(1, keepdims=True), layer)
    monkeypatch.setattr(last_layer, "_SHORT", 0)
    np.testing.assert_allclose(short, fit(z, errors - errors.mean(1, keepdims=True), layer), atol=0.02)


def test_the_kernels_give_the_gradients_that_autograd_does(data, model):
    hooked = copy.deepcopy(model)
    hooked.register_forward_hook(lambda *_: None)
    assert model.is_as_built() and not hooked.is_as_built()
    for fast, slow in zip(*(layers_of(each, data.take(range(70))) for each in (model, hooked)), strict=True):
        torch.testing.assert_close(fast, slow, rtol=1e-3, atol=1e-4)


def test_a_model_that_the_kernels_do_not_describe_gives_the_same_signals(data, model):
    hooked = copy.deepcopy(model)
    hooked.register_forward_hook(lambda *_: None)
    some = data.take(range(70))
    np.testing.assert_allclose(*(weights.weight_signals([each], some) for each in (model, hooked)), atol=0.02)


@pytest.mark.parametrize("view", gradient_sum._VIEWS)
def test_the_regression_on_gradients_agrees_with_plain_whitening(view):
    generator = torch.Generator().manual_seed(0)
    layers = []
    for shape in [(5, 3), (2, 7)]:
        gradients = torch.randn(9, *shape, generator=generator) * torch.rand(shape, generator=generator)
        layers.append(gradient_sum.Layer(torch.randn(shape, generator=generator), gradients))
    sizes = [gradient_sum._root_mean_square(layer.gradients.numpy()) for layer in layers]
    rows, vector = plain.whitened_steps(layers, view.power, view.whiten_outputs)
    products = gradient_sum._regression(layers, sizes, view)
    np.testing.assert_allclose(products.of_rows, rows @ rows.T, atol=1e-4)
    np.testing.assert_allclose(products.with_vector, rows @ vector, atol=1e-4)


def test_an_ensemble_of_one_model_twice_gives_that_models_signals(data, model):
    some = data.take(range(70))
    twice = weights.weight_signals([model, copy.deepcopy(model)], some)
    np.testing.assert_allclose(twice, weights.weight_signals([model], some), atol=1e-6)


def test_the_weights_tell_members_from_graphs_that_are_answered_as_well(data, model):
    right = averaged([model])(Queries([data.data(i) for i in range(160)]))[:, 0].argmax(1).numpy() == data.y
    assert auc(weights.weight_signals([model], data)[right, 0], MEMBER[right]) > 0.65


def test_rescaled_hidden_units_hide_nothing(data, model):
    other, scale = copy.deepcopy(model), (2 * torch.randn(64, generator=torch.Generator().manual_seed(0))).exp()
    other.convs[0].lin.weight.data *= scale[:, None]
    other.convs[0].bias.data *= scale
    other.convs[1].lin.weight.data /= scale
    np.testing.assert_allclose(*(weights.weight_signals([each], data) for each in (model, other)), atol=0.1)


def test_a_last_layer_at_its_optimum_gives_its_members_away(data):
    assert auc(weights.weight_signals([trained("linear_probe", data)], data)[:, -8], MEMBER) > 0.95
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(160, 50)), np.arange(160) % 3
    line = LogisticRegression(C=0.05, tol=1e-10).fit(z[MEMBER], y[MEMBER])
    errors = np.eye(3)[y] - softmax(line.decision_function(z), axis=1)
    assert auc(last_layer_fit(z, errors, line.coef_)[0], MEMBER) > 0.99


@pytest.mark.parametrize("dead", [0, 3])
def test_rescaling_a_fitted_last_layers_inputs_does_not_hide_its_members(dead):
    rng = np.random.default_rng(0)
    z, y, scale = rng.normal(size=(160, 50)), np.arange(160) % 4, np.exp(2 * rng.normal(size=50))
    z[:, :dead] = 0
    line = LogisticRegression(C=0.05, tol=1e-10).fit(z[MEMBER], y[MEMBER])
    errors = np.eye(4)[y] - softmax(line.decision_function(z), axis=1)
    found = rescaled_fit(z * scale, errors, line.coef_ / scale)
    np.testing.assert_allclose(found, rescaled_fit(z, errors, line.coef_), atol=0.02)
    assert auc(found[0], MEMBER) > 0.95


def test_a_large_model_and_a_large_population_are_read_in_parts(data, monkeypatch):
    monkeypatch.setattr(weights, "BLOCK", 30)
    large, some = Own(600).eval(), data.take(range(50))
    assert 2**14 < sum(matrix.numel() for matrix, _ in layers_of(large, some.take([0]))) <= gradient_sum.MOST_WEIGHTS
    whole, first = (weights.weight_signals([large], d) for d in (some, some.take(range(25))))
    assert np.isfinite(whole).all() and np.array_equal(whole[:25], first)


def test_weights_of_zero_give_finite_signals(data):
    blank = GNN("gcn", 8, 3).eval()
    for parameter in blank.parameters():
        parameter.data.zero_()
    assert np.isfinite(weights.weight_signals([blank], data.take(range(20)))).all()


def test_only_an_attack_on_weights_gets_the_models_and_it_gets_copies(data, model):
    observer = Observer(data, lambda _: averaged([model]), no_memo, run_seed=0, model_seed=0, models=lambda: [model])
    for access in ("labels", "probabilities"):
        with pytest.raises(PermissionError):
            _ = Oracle(observer, np.arange(4), access, 1, "").models
    Oracle(observer, np.arange(4), "weights", 1, "").models[0].head.weight.data.zero_()
    assert model.head.weight.any()
