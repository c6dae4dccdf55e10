"""The default settings with which `mlp` trains. Its epochs depend on the number of molecules that it trains on."""

import math

MLP_BATCH_SIZE = 32
MLP_LEARNING_RATE = 0.001

_STEPS_FOR_1000_MOLECULES = 420
_GROWTH = 0.6
"""The steps grow with this power of the molecules. So a larger table gets more steps, but fewer epochs."""
_FEWEST_STEPS = 100


def default_epochs(rows: int) -> int:
    """Return the epochs for which `mlp` trains on this many molecules: 13 for 1,000 of them, and 3 for 33,000."""
    steps = max(_STEPS_FOR_1000_MOLECULES * (rows / 1000) ** _GROWTH, _FEWEST_STEPS)
    steps_in_an_epoch = max(math.ceil(rows / MLP_BATCH_SIZE), 1)
    return max(round(steps / steps_in_an_epoch), 1)
