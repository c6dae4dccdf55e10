"""The influence: a signal of how far the answers about all molecules bear the mark of one of them.

It finds the members of smooth models, such as those with weight decay, which fit a member hardly better than its
neighbours do. It needs nothing but the answers about the molecules in question.
"""

import numpy as np

from bench.attacks.margins import centred
from bench.attacks.oracle import Oracle, once_per_model
from bench.attacks.vector_space import standardised, surprises, vector_space

_DAMPINGS = (0.03, 0.3, 3.0)


@once_per_model
def influence(oracle: Oracle) -> np.ndarray:
    """Return how far each molecule's deconvolved outputs point towards its label.

    Each damping gives two columns: one weighted by how hard the molecule would pull, and one by the direction alone.
    Two more do the same for the part of the outputs that no linear function of the vectors explains. The first column
    sums them up.
    """
    data = oracle._data()
    space = vector_space(data)
    pulls = surprises(space, data, oracle.task)
    directions = pulls / (np.linalg.norm(pulls, axis=1, keepdims=True) + 1e-12)

    outputs = standardised(oracle.log_probs() if oracle.tasks else centred(oracle.log_probs()))
    parts = [space.deconvolved(outputs, damping) for damping in _DAMPINGS]
    parts.append(outputs - space.fitted(outputs, _DAMPINGS[0]))

    columns = []
    for part in map(standardised, parts):
        columns += [(part * pulls).sum(1) / (pulls.std() + 1e-12), (part * directions).sum(1)]
    signals = np.arcsinh(np.column_stack(columns))
    return np.column_stack([signals.mean(1), signals]).round(4)
