"""Calibrate a signal on the shadow model."""

from collections.abc import Callable

import numpy as np

from bench.attacks.attack import Known, Verdict
from bench.attacks.oracle import Oracle
from bench.rates import best_threshold


def by_shadow(score: Callable[[Oracle], np.ndarray], target: Oracle, shadow: Known) -> Verdict:
    return Verdict(score(target), best_threshold(score(shadow.oracle), shadow.member))
