"""The attacks' classifier does not compete with other work for the cores."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from bench.attacks.calibration import fit_classifier


def most_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp")


def test_the_classifier_is_fitted_on_one_thread_and_leaves_the_callers_limit(monkeypatch):
    real_fit = HistGradientBoostingClassifier.fit
    threads_in_fit = []

    def fit(self, *arguments):
        threads_in_fit.append(most_threads())
        return real_fit(self, *arguments)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", fit)
    rows = np.random.default_rng(0).normal(size=(60, 3))
    with threadpool_limits(2):
        fit_classifier(rows, rows[:, 0] > 0)(rows)
        assert threads_in_fit == [1]
        assert most_threads() == 2
