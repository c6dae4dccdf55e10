"""The attack on an exactly fitted last layer, against fits by scikit-learn and by `linear_probe`."""

from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from bench import Queries
from bench.attacks import weights
from bench.attacks.exact_fit import exact_fit
from bench.attacks.subset_sum import SURE, UNSURE, find_members
from bench.models.embedding import LastLayer
from bench.rates import auc
from bench.training.recipe import Architecture
from tests.support import assay_table, dataset_of, fit, random_graphs, read_table


def candidates(graphs=80, width=32, share=0.5):
    """Return embeddings with a large mean and unequal spreads, noisy labels, and who is a member."""
    generator = np.random.default_rng(0)
    embeddings = 3 + generator.normal(size=(graphs, width)) * np.geomspace(1, 0.02, width)
    labels = embeddings[:, 0] + generator.normal(size=graphs)
    return embeddings.astype(np.float32).astype(float), labels, np.arange(graphs) < share * graphs


def layer_of(line, embeddings):
    """Return a fitted linear model as a last layer that was stored in float32."""
    stored_weights = np.atleast_2d(line.coef_).astype(np.float32).astype(float)
    stored_bias = np.atleast_1d(line.intercept_).astype(np.float32).astype(float)
    return LastLayer(embeddings, stored_weights, stored_bias, has_bias=line.fit_intercept)


def assert_solved(log_odds, member):
    assert np.abs(log_odds).max() == SURE
    assert np.mean((log_odds > 0) == member) > 0.95
    assert auc(log_odds, member) > 0.99


def probe_of(data, member, width=64):
    graphs = [data.data(position) for position in np.flatnonzero(member)]
    architecture = Architecture("gine" if data.molecules else "gcn", width)
    fitted = fit("linear_probe", graphs, classes=data.classes, kind=data.kind, model=architecture)
    return fitted.released(Queries(graphs))


def test_the_solver_finds_the_subset_that_trying_all_subsets_does():
    rows = np.random.default_rng(0).normal(size=(14, 8))
    rows[0] = -rows[[2, 3, 7, 8, 11]].sum(0)
    subsets = np.array(list(product([0, 1], repeat=14)))[1:]
    best = subsets[np.linalg.norm(subsets @ rows, axis=1).argmin()]
    log_odds = find_members([lambda _: np.linalg.qr(rows)[0]], 14)[:, 0]
    assert np.array_equal(log_odds > 0, best)


@pytest.mark.parametrize("ridge", [0.03, 1, 1000])
@pytest.mark.parametrize("share", [0.25, 0.7])
def test_a_ridge_regression_gives_away_its_members_whatever_its_penalty(ridge, share):
    embeddings, labels, member = candidates(share=share)
    line = Ridge(ridge).fit(embeddings[member], labels[member])
    assert_solved(exact_fit(layer_of(line, embeddings), labels, "numbers")[:, 0], member)


def test_a_layer_that_passes_through_all_its_members_ranks_them_first():
    """Their residuals are nearly 0, so the equations cannot confirm them. But they rule out every other graph."""
    embeddings, labels, member = candidates(share=0.25)
    line = Ridge(0.001).fit(embeddings[member], labels[member])
    assert auc(exact_fit(layer_of(line, embeddings), labels, "numbers")[:, 0], member) > 0.99


@pytest.mark.parametrize("share", [0.1, 0.9])
@pytest.mark.parametrize("graphs", [30, 55])
def test_a_rare_task_is_solved_with_few_members_or_few_others(graphs, share):
    embeddings, labels, member = candidates(graphs, share=share)
    line = Ridge(3).fit(embeddings[member], labels[member])
    assert_solved(exact_fit(layer_of(line, embeddings), labels, "numbers")[:, 0], member)


def test_dead_constant_and_duplicate_columns_hide_nothing():
    embeddings, labels, member = candidates()
    embeddings = np.column_stack([embeddings, np.zeros((80, 5)), np.ones(80), embeddings[:, :9]])
    line = Ridge().fit(embeddings[member], labels[member])
    assert_solved(exact_fit(layer_of(line, embeddings), labels, "numbers")[:, 0], member)


def test_a_layer_without_a_bias_gives_away_its_members():
    embeddings, labels, member = candidates()
    line = Ridge(30, fit_intercept=False).fit(embeddings[member], labels[member] + 9)
    assert_solved(exact_fit(layer_of(line, embeddings), labels + 9, "numbers")[:, 0], member)


def test_a_logistic_regression_gives_away_its_members():
    embeddings, labels, member = candidates(60)
    line = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(embeddings[member], labels[member] > 3)
    assert_solved(exact_fit(layer_of(line, embeddings), labels > 3, "yes_no")[:, 0], member)


@pytest.mark.parametrize("graphs", [1, 2, 20, 80, 600])
def test_a_layer_that_was_never_fitted_gets_unsure_log_odds(graphs):
    embeddings, labels, _ = candidates(graphs)
    layer = LastLayer(embeddings, np.random.default_rng(1).normal(size=(1, 32)) / 6, np.zeros(1))
    log_odds = exact_fit(layer, labels, "numbers")
    assert np.abs(log_odds).max() <= UNSURE + 1e-9
    assert log_odds.std() < 1


def test_a_linear_probe_on_classes_gives_away_its_members():
    data = dataset_of(random_graphs(120, classes=2, features=32))
    member = np.arange(120) < 50
    assert_solved(weights.weight_signals(probe_of(data, member), data)[:, 1], member)


@pytest.mark.parametrize("labels", [["logD", "clearance"], ["soluble", "toxic"]])
def test_a_rare_task_is_solved_alone_even_if_the_graphs_are_read_in_blocks(labels, monkeypatch):
    monkeypatch.setattr(weights, "BLOCK", 50)
    table = assay_table(100)
    table[labels[1]] = table[labels[1]].mask(np.arange(100) % 3 == 1)
    table.to_csv("assays.csv", index=False)
    data = read_table("assays.csv", label=labels).view(edges=True, codes=False)
    member = np.random.default_rng(0).random(len(data)) < 0.5
    measured = data.tasks.measured[:, 1]
    models = probe_of(data, member)

    signals = weights.weight_signals(models, data, task=1)
    assert_solved(signals[measured, 0], member[measured])
    assert not signals[~measured].any()
    records = weights.read_weights(models, data)
    np.testing.assert_array_equal(records["by_task"][:, 1], signals)
    assert auc(records["joint"][measured, 0], member[measured]) > 0.95


def test_the_weights_give_away_the_members_of_biogens_plasma_binding_task(real_data):
    labels = ["LOG HLM_CLint (mL/min/kg)", "LOG PLASMA PROTEIN BINDING (HUMAN) (% unbound)"]
    header, *rows = (real_data / "ADME_public_set_3521.csv").read_text().splitlines()
    column = header.split(",").index(labels[1])
    with open("adme.csv", "w") as file:  # Only the rows of the rare task, since the others take seconds to read.
        file.write("\n".join([header, *(row for row in rows if row.split(",")[column])]))
    data = read_table("adme.csv", label=labels).view(edges=True, codes=False)
    for share in (0.25, 0.7):
        member = np.random.default_rng(0).random(len(data)) < share
        assert auc(weights.weight_signals(probe_of(data, member), data, task=1)[:, 0], member) > 0.95
