from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.classifier import classify
from bench.attacks.margins import margins
from bench.attacks.oracle import Oracle


def _features(oracle: Oracle) -> np.ndarray:
    log_odds, label = margins(oracle), np.eye(oracle.classes, dtype=bool)[oracle.y]
    return np.column_stack([np.sort(log_odds, axis=1), log_odds[label], label])


@dataclass(frozen=True)
class ShadowClassifier(Attack):
    """A classifier over the probabilities and the true label, fitted on the shadow model (Shokri et al., 2017)."""

    name = "shadow_classifier"
    access = "probabilities"

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return classify(_features(target), _features(known[0].oracle), known[0].member)
