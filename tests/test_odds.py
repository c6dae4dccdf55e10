"""Log-odds are exact for any number of classes, however sure the model is."""

import numpy as np
import pytest
from scipy.special import log_softmax

from bench.odds import log_odds
from tests.reference.plain_odds import plain_log_odds


def test_log_odds_equal_those_worked_out_by_hand():
    assert log_odds(np.log([0.5, 0.3, 0.2])) == pytest.approx(np.log([1, 3 / 7, 1 / 4]))


@pytest.mark.parametrize("classes", [2, 3, 100])
@pytest.mark.parametrize("scale", [0.01, 3, 2000])
def test_log_odds_agree_with_the_plain_twin(classes, scale):
    logits = scale * np.random.default_rng(classes).normal(size=(40, 3, classes))
    log_probs = log_softmax(logits, axis=-1)
    assert np.allclose(log_odds(log_probs), plain_log_odds(log_probs), rtol=1e-12, atol=1e-12)


def test_a_certain_answer_has_infinite_log_odds():
    half = np.log(0.5)
    answers = np.array([[0, -np.inf, -np.inf], [half, -np.inf, half]])
    assert log_odds(answers).tolist() == [[np.inf, -np.inf, -np.inf], [0, -np.inf, 0]]


def test_bare_labels_tie_exactly_whichever_class_they_name():
    odds = log_odds(np.where(np.eye(7) == 1, 0.0, -1.0))
    assert len(set(odds.diagonal())) == 1
    assert len(set(odds.ravel())) == 2
