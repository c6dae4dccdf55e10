from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle
from bench.attacks.references import References, by_formula

_MODELS_FOR_OWN_VARIANCE = 64
_LEAST_SPREAD = 1e-3  # of the margins' own: constant or one-hot outputs can leave no variance at all


def _spread(references: References, member: bool) -> np.ndarray:
    """NaN where a side has one model, and so no variance."""
    centred = references.values - references.values.mean()
    count = {side: references.count(side) for side in (True, False)}
    first, second = ({side: references.total(centred**power, side) for side in count} for power in (1, 2))

    def pooled(sums: dict[bool, np.ndarray]) -> np.ndarray:
        return (sums[True] + sums[False]).sum(-1, keepdims=True)

    overall = pooled(second) / pooled(count) - (pooled(first) / pooled(count)) ** 2
    freedom = count[member] - 1
    squares = np.maximum(second[member] - first[member] ** 2 / count[member], 0) * (freedom > 0)
    with np.errstate(invalid="ignore"):
        shared = squares.sum(-1, keepdims=True) / freedom.sum(-1, keepdims=True)
        variance = np.where(count[True] + count[False] < _MODELS_FOR_OWN_VARIANCE, shared, squares / freedom)
    return np.maximum(np.sqrt(variance), _LEAST_SPREAD * np.sqrt(np.maximum(overall, 0)) + 1e-12)


@dataclass(frozen=True)
class Lira(Attack):
    """The margin's likelihood ratio with and without the graph (Carlini et al., 2022). Offline: only without."""

    name = "lira"
    access = "probabilities"
    knowledge = "reference"
    #: Whether it also uses the reference models that trained on the graph.
    online: bool = True

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return by_formula(self._score, true_margin, target, known)

    def _score(self, margin: np.ndarray, references: References) -> np.ndarray:
        spread_in, spread_out = _spread(references, True), _spread(references, False)
        spread_out = np.nan_to_num(np.where(np.isnan(spread_out), spread_in, spread_out), nan=1)
        z_out = (margin - references.mean(False)) / spread_out
        if not self.online:
            return z_out
        spread_in = np.where(np.isnan(spread_in), spread_out, spread_in)
        z_in = (margin - references.mean(True)) / spread_in
        return (z_out**2 - z_in**2) / 2 + np.log(spread_out / spread_in)
