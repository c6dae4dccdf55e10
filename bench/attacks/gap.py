from collections.abc import Sequence
from dataclasses import dataclass

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.oracle import Oracle


@dataclass(frozen=True)
class Gap(Attack):
    """A graph is a member if it is classified correctly (Yeom et al., 2018)."""

    name = "gap"
    access = "labels"

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return Verdict(target.labels() == target.y, 0.5)
