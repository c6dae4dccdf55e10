"""The attacks that read molecules as vectors: the influence, and the first layer of an `mlp`."""

import copy

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from bench import Oracle
from bench.attacks import first_layer, weights
from bench.attacks.gradient_sum import half_whitener
from bench.attacks.influence import influence
from bench.attacks.vector_space import VectorSpace, surprises, vector_space
from bench.rates import auc
from bench.training.recipe import Architecture
from tests.reference import plain_first_layer
from tests.support import assay_table, fit, observer_of, read_table, write_molecules

MEMBER = np.random.default_rng(0).permutation(160) < 40


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Molecules with random classes, so that all that a model learns is about its members."""
    table = write_molecules(tmp_path_factory.mktemp("vectors") / "screen.csv")
    return read_table(table).relabelled(np.random.default_rng(1).integers(2, size=160)).as_vectors()


def trained(spec, data, epochs):
    members = [data.data(position) for position in np.flatnonzero(MEMBER)]
    return fit(spec, members, classes=2, model=Architecture("mlp", 16), epochs=epochs, lr=0.01).predict


@pytest.fixture(scope="module")
def model(data):
    return trained("none", data, epochs=100).model


def signals_of(model, data):
    return first_layer.first_layer_signals(model, data, vector_space(data), np.arange(len(data)))


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)], ids=["few molecules", "few features"])
def test_the_regressions_agree_with_those_on_all_pairs_of_molecules(shape):
    rng = np.random.default_rng(0)
    vectors = (rng.random(shape) < 0.4) * rng.random(shape[1]).astype(np.float32)
    vectors[:, 2] = 0
    values = rng.normal(size=(shape[0], 2))
    space = VectorSpace(csr_array(vectors))
    fitted, deconvolved = plain_first_layer.kernel_regression(vectors.astype(float), values, damping=0.3)
    assert space.fitted(values, 0.3) == pytest.approx(fitted, abs=1e-4)
    assert space.deconvolved(values, 0.3) == pytest.approx(deconvolved, abs=1e-4)


def test_the_influence_finds_members_of_a_smooth_model_that_the_margin_misses(data):
    oracle = Oracle(
        observer_of(trained("weight_decay(strength=0.003)", data, 100), data), np.arange(160), "weights", 1, ""
    )
    log_probs = oracle.log_probs()
    margin = (log_probs[:, 1] - log_probs[:, 0]) * (2 * data.y - 1)
    assert auc(influence(oracle)[:, 0], MEMBER) > auc(margin, MEMBER) + 0.01


def test_a_model_with_one_answer_has_no_influence(data):
    answer = torch.tensor([0.3, 0.7], dtype=torch.float64).log()
    observer = observer_of(lambda queries: answer.repeat(len(queries), 1, 1), data)
    assert not influence(Oracle(observer, np.arange(160), "probabilities", 1, "")).any()


def test_a_molecule_pulls_on_no_task_for_which_it_has_no_value():
    assay_table(40).to_csv("assays.csv", index=False)
    table = read_table("assays.csv", label=["logD", "clearance"])
    pulls = surprises(vector_space(table), table)
    assert ((pulls != 0) == table.tasks.measured).all()
    assert surprises(vector_space(table), table, task=1)[:, 0] == pytest.approx(pulls[:, 1], abs=1e-4)


def test_the_factored_regression_is_that_on_the_gradients_that_autograd_gives(model, data):
    space = vector_space(data)
    layer = first_layer.read_first_layer(model, data, space)
    block = np.arange(20)
    vectors = space.vectors[block].toarray()
    regression = first_layer.gradient_regression(layer, vectors, block, power=0)

    # The attack scales each unit's weights by a factor of its own, each gradient to a length of its own, and whitens.
    raw_weights = model.layers[0].weight.detach().numpy()
    lengths = np.linalg.norm(raw_weights, axis=1)
    gradients = plain_first_layer.first_layer_gradients(model, vectors, data.y[block])
    gradients *= (lengths * np.linalg.norm(layer.weights, axis=1))[:, None]
    gradients *= (np.linalg.norm(vectors, axis=1) / np.linalg.norm(gradients, axis=(1, 2)))[:, None, None]
    whitener = half_whitener(layer.slopes[block])
    rows = (whitener @ gradients).reshape(20, -1)
    assert regression.of_rows == pytest.approx(rows @ rows.T, rel=1e-3, abs=1e-3)
    assert regression.with_vector == pytest.approx(rows @ (whitener @ layer.weights).ravel(), rel=1e-3, abs=1e-3)


def test_a_molecule_with_a_feature_that_no_member_has_is_told_from_the_members(model, data):
    presence = vector_space(data).presence.toarray()
    has_unseen_feature = presence[:, ~presence[MEMBER].any(0)].any(1)
    compared = MEMBER | has_unseen_feature
    least_moved = signals_of(model, data)[:, 10]
    assert has_unseen_feature.sum() > 20
    assert auc(least_moved[compared], MEMBER[compared]) > 0.95


def test_rescaling_the_hidden_units_changes_no_signal_of_the_first_layer(model, data):
    rescaled = copy.deepcopy(model)
    factors = 2.0 ** torch.arange(-8, 8)
    with torch.no_grad():
        rescaled.layers[0].weight *= factors[:, None]
        rescaled.layers[0].bias *= factors
        rescaled.head.weight /= factors
    assert signals_of(rescaled, data) == pytest.approx(signals_of(model, data), abs=1e-3)


@pytest.mark.parametrize("block", [160, 60])
def test_the_weights_give_the_members_away_also_where_only_one_block_is_regressed_on(model, data, block, monkeypatch):
    monkeypatch.setattr(weights, "BLOCK", block)
    summary = weights.weight_signals([model], data)[:, 0]
    assert auc(summary, MEMBER) > 0.7


@pytest.mark.parametrize("spec", ["few_features", "weight_decay(strength=100)"])
def test_weights_that_are_nearly_all_zero_give_finite_signals(spec, data):
    assert np.isfinite(weights.weight_signals([trained(spec, data, epochs=200).model], data)).all()
