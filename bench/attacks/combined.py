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

    def signals(self, scaler: float, oracle: Oracle) -> np.ndarray:
        margin = true_margin(oracle)
        return np.column_stack([super().signals(scaler, oracle), margin, np.arcsinh(margin)])
