from collections.abc import Sequence
from dataclasses import dataclass

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle
from bench.attacks.shadow import by_shadow


@dataclass(frozen=True)
class Loss(Attack):
    """Low cross-entropy at the true label (Yeom et al., 2018), scored as that label's log-odds."""

    name = "loss"
    access = "probabilities"

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return by_shadow(true_margin, target, known[0])
