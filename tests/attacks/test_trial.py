"""The attacker runs the edits that add something on its own models, and makes each copy once."""

import numpy as np
import pytest
import torch
from scipy.stats import norm

from bench import Edit
from bench.attacks import copies
from bench.attacks.edits import edited_copy, union_of
from bench.attacks.experiment import Experiment, KnownModel, run_attack
from bench.attacks.presets import CalibratedContrast
from bench.attacks.trial import gains_in_auc
from bench.rates import auc
from tests.support import dataset_of, observer_of, random_graphs, run


def test_the_gain_of_a_signal_is_that_of_the_best_rule_and_noise_gains_nothing():
    """Two independent normal signals that each move by d for members have the AUC Φ(d), and one alone has Φ(d / √2)."""
    rng = np.random.default_rng(0)
    member = np.arange(6000) % 4 == 0
    base, useful = rng.normal(size=(2, 6000, 1)) + 0.6 * member[:, None]
    gains, errors = gains_in_auc(base, [useful, rng.normal(size=(6000, 5))], member, np.arange(6000) % 3)
    assert gains[0] == pytest.approx(norm.cdf(0.6) - norm.cdf(0.6 / np.sqrt(2)), abs=2 * errors[0])
    assert 0.002 < errors[0] < 0.01
    assert gains[1] + errors[1] < 0.005


def simulated_experiment(gives_away_doubles):
    """Nine models of 400 graphs whose margins favour members. Some also answer a member's double more surely."""
    data = dataset_of(random_graphs(400, 2))
    everyone = np.arange(400)
    position_of = {data.data(i).x[0].numpy().tobytes(): i for i in everyone}
    models = []
    for number in range(9):
        rng = np.random.default_rng(number)
        member = np.random.default_rng(number // 2).permutation(400) % 2 == number % 2
        margin = rng.normal(size=400) + 1.5 * member

        def predict(queries, member=member, margin=margin):
            logits = torch.zeros(len(queries), 1, 2, dtype=torch.float64)
            for row, x in enumerate(np.split(queries._union.x, queries._union.node_ptr[1:-1])):
                graph = position_of.get(x[0].tobytes())
                if graph is not None:
                    is_double = np.array_equal(x[0], x[len(x) // 2]) and len(x) == 2 * data.sizes[graph]
                    logits[row, 0, data.y[graph]] = margin[graph] + (gives_away_doubles and is_double and member[graph])
            return logits.log_softmax(-1)

        models.append(KnownModel(observer_of(predict, data), everyone, member, number // 2))
    *known, target = models
    return Experiment(target.observer, everyone, known), target.member


def test_the_target_is_asked_about_no_copy_if_copies_add_nothing_on_the_attackers_models():
    [verdict], queries = run_attack(CalibratedContrast(), simulated_experiment(gives_away_doubles=False)[0])
    assert queries == 1
    assert "were not run" in verdict.note


def test_an_edit_that_adds_something_on_the_attackers_models_is_run_and_named():
    experiment, member = simulated_experiment(gives_away_doubles=True)
    [verdict], queries = run_attack(CalibratedContrast(), experiment)
    assert "the best ran in full: double(1)" in verdict.note
    assert 1 + 8 * 6 <= queries <= 70  # A gain this large runs the best eight edits, and 70 is the documented most.
    assert auc(verdict.score, member) > 0.99


def test_the_record_says_what_the_trial_chose(toy):
    runs = run(toy, attacks=["loss", "contrast(copies=1)", "stacked_labels"]).runs.set_index("attack")
    assert (runs.note["loss"] == "").all()
    assert runs.note.drop("loss").str.startswith("In a trial on the attacker's own models").all()


@pytest.mark.parametrize(("most_bytes", "times_made"), [(2**20, 1), (0, 3)])
def test_a_copy_is_made_once_within_the_limit_and_is_the_same_beyond_it(monkeypatch, most_bytes, times_made):
    data = dataset_of(random_graphs(seed=most_bytes))
    edit = Edit("drop_nodes", 0.5, copies=3)
    positions = np.arange(40)[::-1]
    expected = union_of(data, edited_copy(data, data.graphs.take(positions), edit, 2, seed=7))
    made = []
    monkeypatch.setattr(copies, "MOST_BYTES", most_bytes)
    monkeypatch.setattr(copies, "edited_copy", lambda *arguments: made.append(1) or edited_copy(*arguments))
    for _ in range(3):
        [union] = copies.shared_copy(data.take(np.arange(80)), positions, edit, 2, seed=7)
        assert np.array_equal(union.x, expected.x) and np.array_equal(union.edge_index, expected.edge_index)
    assert len(made) == times_made
    [other_seed] = copies.shared_copy(data, positions, edit, 2, seed=8)
    assert not np.array_equal(other_seed.x, expected.x)
