"""Scores against values worked out by hand, or by the plainest code."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from bench import Known, Oracle, Perturbation, Queries, best_threshold
from bench.attacks import observer
from bench.attacks.glo_mia import SCALERS, GloMia
from bench.attacks.published import Confidence, Lira, Loss, Mentr, Rmia
from bench.rates import auc
from tests.support import dataset_of, observer_of, oracle_of, random_graphs

HALF = np.array([True, True, False, False])


def on_itself(attack, oracle):
    return attack.run(oracle, [Known(oracle, np.arange(len(oracle)) < len(oracle) / 2, 0)])


def of_margins(margins):
    return oracle_of(log_softmax(np.column_stack([margins, np.zeros(len(margins))]), axis=1), [0] * len(margins))


def references(rows):
    """Rounds of four models on four graphs, in which model q has graph q as its member."""
    return [Known(oracle, np.arange(4) == i % 4, i // 4) for i, oracle in enumerate(rows)]


def test_probability_scores_match_their_definitions():
    oracle = oracle_of(np.log([[0.7, 0.2, 0.1], [0.7, 0.2, 0.1]]), [0, 1])
    entropies = [
        -0.3 * math.log(0.7) - 0.2 * math.log(0.8) - 0.1 * math.log(0.9),
        -0.8 * math.log(0.2) - 0.7 * math.log(0.3) - 0.1 * math.log(0.9),
    ]
    assert on_itself(Loss(), oracle).score == pytest.approx(np.log([7 / 3, 2 / 8]))
    assert on_itself(Confidence(), oracle).score == pytest.approx(np.log([7 / 3, 7 / 3]))
    assert on_itself(Mentr(), oracle).score == pytest.approx(-np.log(entropies))


@given(st.lists(st.integers(-900, 900), min_size=4, max_size=30, unique=True))
def test_loss_and_mentr_rank_two_classes_alike_at_any_margin(margins):
    margins = np.array([*margins, 41.5, 42.5, 800.5, -41.5])
    for attack in (Loss(), Mentr()):
        score = on_itself(attack, of_margins(margins)).score
        assert (np.diff(score[margins.argsort()]) > 0).all()


def test_mentr_has_a_threshold_for_each_class():
    margins, y = np.array([9, 3, 7, 1]), np.array([0, 1, 0, 1])
    verdict = on_itself(Mentr(), oracle_of(log_softmax(np.eye(2)[y] * margins[:, None], axis=1), y))
    assert (verdict.score > verdict.threshold).tolist() == HALF.tolist()


@given(st.lists(st.integers(0, 5), min_size=4, max_size=30))
def test_auc_and_threshold_agree_with_brute_force(values):
    score, member = np.array(values, float), np.arange(len(values)) % 2 == 0
    assert auc(score, member) == pytest.approx(roc_auc_score(member, score))
    if len(set(values)) > 1:
        threshold = best_threshold(score, member)
        advantage = [
            (score[member] > t).mean() - (score[~member] > t).mean() for t in (threshold, *sorted(set(values))[:-1])
        ]
        assert threshold not in score and advantage[0] == pytest.approx(max(advantage))


def test_lira_matches_a_small_case():
    # Graph g has the margins 10 + g ± 1 with it, and g ± 2 without it: pooled variances of 2 and 24 / 5.
    known = references(
        of_margins([g + (10 + sign if g == q else 2 * sign) for g in range(4)]) for sign in (1, -1) for q in range(4)
    )
    margin, g = np.array([9.0, 0, 7, 3]), np.arange(4)
    online = norm.logpdf(margin, 10 + g, math.sqrt(2)) - norm.logpdf(margin, g, math.sqrt(4.8))
    assert Lira().run(of_margins(margin), known).score == pytest.approx(online)
    assert Lira(online=False).run(of_margins(margin), known).score == pytest.approx((margin - g) / math.sqrt(4.8))


def test_rmia_matches_a_small_case():
    def of_probabilities(p):
        return oracle_of(np.log(np.column_stack([p, 1 - np.array(p)])), [0] * 4)

    inside, outside = [0.9, 0.9, 0.3, 0.7], [0.1, 0.7, 0.1, 0.5]  # weighed equally: 0.5, 0.8, 0.2 and 0.6
    known = references(of_probabilities([(inside if g == i % 4 else outside)[g] for g in range(4)]) for i in range(8))
    target = of_probabilities([0.45, 0.8, 0.5, 0.12])  # ratios of 0.9, 1, 2.5 and 0.2
    assert Rmia().run(target, known).score.tolist() == [1 / 4, 2 / 4, 3 / 4, 0]
    assert Rmia(gamma=2.6).run(target, known).score.tolist() == [1 / 4, 1 / 4, 2 / 4, 0]


def by_first_feature(queries):
    """Class 0 while the first feature is positive."""
    first = torch.stack([x[:, 0, 0] for x in queries.x]).double()
    return torch.stack([first, -first], -1).log_softmax(-1)


def label_oracle(firsts, predict=by_first_feature):
    graphs = random_graphs(len(firsts), 2)
    for graph, first in zip(graphs, firsts, strict=True):
        graph.x[0, 0], graph.x[1] = first, 0
    dataset = dataset_of(graphs).relabelled(np.zeros(len(firsts)))
    return Oracle(observer_of(predict, dataset), np.arange(len(firsts)), "labels", 1, "test")


def test_glo_mia_scores_the_share_of_copies_that_keep_a_correct_label():
    target = label_oracle([2, 0.6, 0.1, -0.1])  # noise is ±U(0.2, 1): it flips 0.6 a quarter of the time, and 0.1 half
    [verdict] = GloMia(scaler=2, perturbations=4000).run(target, [Known(label_oracle([2, 2, 0.1, 0.1]), HALF, 0)])
    assert verdict.score == pytest.approx([1, 0.75, 0.5, 0], abs=0.025)
    assert verdict.threshold == pytest.approx(0.75, abs=0.02)
    assert target.count == 4 + 3 * 4000


def test_zero_features_are_not_perturbed_and_graphs_carry_no_label():
    seen = []
    label_oracle([1, 2], lambda queries: seen.append(queries) or by_first_feature(queries)).votes(Perturbation(1, 5))
    for graph, x in zip(seen[0].graphs, seen[0].x, strict=True):
        assert ((x != graph.x) == (graph.x != 0)).all() and graph.y is None


def test_votes_do_not_depend_on_how_calls_are_cut(monkeypatch):
    whole = label_oracle([0.3, 0.2, 0.4]).votes(Perturbation(1, 50))
    monkeypatch.setattr("bench.attacks.calls._FEATURE_VALUES_A_CALL", 100)
    assert label_oracle([0.3, 0.2, 0.4]).votes(Perturbation(1, 50)).tolist() == whole.tolist()


@pytest.mark.parametrize(
    ("quality", "scaler", "note"),
    [
        ([1, 2, 2, 3, 2], 0.5, ""),  # a tie is no decline, and the first real one ends the search
        ([2, 1], 0.1, "smallest"),
        ([1], 20, "largest"),
    ],
)
def test_the_search_keeps_the_last_scaler_before_a_decline(monkeypatch, quality, scaler, note):
    def robustness(self, oracle, scaler, copies, repeat):
        asked.append(copies)
        return np.arange(8) < [*quality, *[4] * 13][SCALERS.index(scaler)]

    asked = []
    monkeypatch.setattr(GloMia, "_robustness", robustness)
    [verdict] = GloMia().run(None, [Known(SimpleNamespace(fold_of=None), np.arange(8) < 4, 0)])
    assert verdict.scaler == scaler and note in verdict.note and bool(note) == bool(verdict.note)
    assert set(asked[:-2]) == {100} and asked[-2:] == [1000, 1000]


def test_a_label_only_attack_cannot_reach_probabilities():
    oracle = label_oracle([1, -1])
    for queries in (None, Queries(oracle.graphs)):
        assert oracle.labels(queries).ravel().tolist() == [0, 1]
        with pytest.raises(PermissionError):
            oracle.log_probs(queries)
    assert not any(isinstance(value, observer.Observer) or value is by_first_feature for value in vars(oracle).values())
