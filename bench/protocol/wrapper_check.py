"""Find out whether a cell is *wrapped*, which means that it serves other answers than its trained model gives.

A wrapped cell gets further attacks. So this is measured, and a defense cannot declare it.
"""

import numpy as np

from bench.attacks.calls import Ask, ask_each
from bench.attacks.edits import Edit, edited_copy, kinds_for, perturbed
from bench.attacks.observer import Observer
from bench.data.dataset import Dataset

_MOST_EDITED_GRAPHS = 100
_EDIT_SIZES = (1, 4)
_PERTURBED_COPIES = 8


def answers_differ(served: Observer, released: Observer, *, on_edits: bool) -> bool:
    """Return whether the served predictor answers at random, or differently from the released weights.

    Args:
        served: Asks the model with all that its defenses put around it.
        released: Asks the released weights alone.
        on_edits: Whether to compare a sample of graphs under every kind of edit, as well as all unchanged graphs.
    """
    if served.random or _differ(served.unchanged()["log_probs"], released.unchanged()["log_probs"]):
        return True
    if not on_edits:
        return False

    data = served.graphs
    askers = [served.asker("wrapping"), released.asker("wrapping")]
    sample = np.unique(np.linspace(0, len(data) - 1, _MOST_EDITED_GRAPHS).astype(int))
    for kind in sorted(kinds_for(data)):
        for size in _EDIT_SIZES:
            served_answers, released_answers = _answers_under_edit(askers, data, sample, Edit(kind, size))
            if _differ(served_answers, released_answers):
                return True
    return False


def _answers_under_edit(askers: list[Ask], data: Dataset, sample: np.ndarray, edit: Edit) -> list[np.ndarray]:
    """Put the same edited copies of the sample to each asker."""
    if edit.kind == "perturb":
        return [ask(perturbed(data, sample, edit, 0, 0, _PERTURBED_COPIES)) for ask in askers]
    graphs = edited_copy(data, data.take(sample).graphs, edit, number=0, seed=0)
    return [ask_each(ask, data, graphs) for ask in askers]


def _differ(answers: np.ndarray, other_answers: np.ndarray) -> bool:
    return not np.allclose(answers, other_answers, rtol=1e-4, atol=1e-4)
