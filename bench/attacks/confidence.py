from collections.abc import Sequence
from dataclasses import dataclass

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import margins
from bench.attacks.oracle import Oracle
from bench.attacks.shadow import by_shadow


@dataclass(frozen=True)
class Confidence(Attack):
    """Low cross-entropy at the predicted label (Wu et al., 2021), scored as that label's log-odds."""

    name = "confidence"
    access = "probabilities"

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return by_shadow(lambda oracle: margins(oracle).max(1), target, known[0])
