"""The learner behind the attacks that learn."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from bench.attacks.attack import Verdict
from bench.attacks.reuse import reused


@reused
def _trees(known: np.ndarray, member: np.ndarray) -> HistGradientBoostingClassifier:
    learner = HistGradientBoostingClassifier(
        max_depth=3,
        learning_rate=0.05,
        max_iter=100 if len(known) < 2000 else 200,
        early_stopping=False,
        random_state=0,
    )
    return learner.fit(known, member)


def classify(target: np.ndarray, known: np.ndarray, member: np.ndarray) -> Verdict:
    """Learn membership from the rows of `known`, and score those of `target` by their log-odds at even prior odds."""
    prior = np.log(member.sum() / (~member).sum())
    return Verdict(_trees(known, member).decision_function(target) - prior, 0.0)
