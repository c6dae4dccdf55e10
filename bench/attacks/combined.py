from dataclasses import dataclass

import numpy as np

from bench.attacks.calibrated_glo import CalibratedGlo
from bench.attacks.margins import true_margin
from bench.attacks.oracle import Oracle


@dataclass(frozen=True)
class Combined(CalibratedGlo):
    """One classifier over the calibrated robustness and the calibrated margin."""

    name = "combined"
    access = "probabilities"

    def signals(self, oracle: Oracle, scaler: float) -> tuple[np.ndarray, np.ndarray]:
        (details, summaries), margin = super().signals(oracle, scaler), true_margin(oracle)
        return np.column_stack([details, margin]), np.column_stack([summaries, np.arcsinh(margin)])
