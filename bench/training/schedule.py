"""How long `mlp` trains by default. It depends on the number of molecules that it trains on."""

import math

MLP_BATCH_SIZE = 32
MLP_LEARNING_RATE = 0.002


def default_epochs(rows: int) -> int:
    """Return the epochs for which `mlp` trains on this many molecules, in batches of `MLP_BATCH_SIZE`."""
    steps = 300 * math.sqrt(max(rows, 1) / 1000)
    return max(round(steps / math.ceil(max(rows, 1) / MLP_BATCH_SIZE)), 1)
