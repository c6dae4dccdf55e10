from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.attacks.attack import Attack, Known, Verdict
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle
from bench.attacks.references import References, by_formula

_MODELS_FOR_OWN_VARIANCE = 64
_LEAST_SPREAD = 1e-3  # of the margins' own: constant or one-hot outputs can leave no variance at all


def _spread(values: np.ndarray, references: References) -> np.ndarray:
    variance = values.var(1, ddof=1)
    if len(references.values) < _MODELS_FOR_OWN_VARIANCE:
        variance = variance.mean()
    return np.maximum(np.sqrt(variance), _LEAST_SPREAD * references.values.std() + 1e-12)


@dataclass(frozen=True)
class Lira(Attack):
    """The margin's likelihood ratio with and without the graph (Carlini et al., 2022). Offline: only without."""

    name = "lira"
    access = "probabilities"
    knowledge = "reference"
    online: bool = True

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        return by_formula(self._score, true_margin, target, known)

    def _score(self, margin: np.ndarray, references: References) -> np.ndarray:
        inside, outside = references.side(True), references.side(False)
        spread_out = _spread(outside, references)
        z_out = (margin - outside.mean(1)) / spread_out
        if not self.online:
            return z_out
        spread_in = _spread(inside, references) if inside.shape[1] > 1 else spread_out
        z_in = (margin - inside.mean(1)) / spread_in
        return (z_out**2 - z_in**2) / 2 + np.log(spread_out / spread_in)
