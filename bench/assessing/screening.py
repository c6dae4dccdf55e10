"""The screening: a small trial of edited copies on the reference models, before the attacks' own trial.

That trial asks every reference about every edit of every graph, which can cost more than all the rest of an assessment,
because a user's model is slow to ask. The screening tries one size of each kind of edit on a few graphs. So it notices
only a large gain. The target is not asked, and its membership plays no part.
"""

from collections.abc import Sequence

import numpy as np

from bench.assessing.references import Reference
from bench.attacks import signals
from bench.attacks.attack import Known
from bench.attacks.edit_choice import contrast_edits, signal_of
from bench.attacks.edits import Edit
from bench.attacks.gradient_balance import gradient_balance
from bench.attacks.oracle import Oracle
from bench.attacks.trial import hold_trial

_QUERIES_AN_EDIT = 800
"""These are shared out among the reference models."""
_LEAST_GRAPHS = 30

_LEAST_GAIN = 0.01
_LEAST_STANDARD_ERRORS = 2.5
"""About a dozen gains are measured, so one of two standard errors would often be luck."""


def clear_gain_of_edits(references: Sequence[Reference]) -> float:
    """Return the most AUC that an edit clearly adds against the reference models, or 0 if none does."""
    graphs = len(references[0].member)
    everyone = np.arange(graphs)
    few = everyone[: max(_QUERIES_AN_EDIT // len(references), _LEAST_GRAPHS)]  # The graphs are in a random order.
    on_all = [_known(reference, everyone) for reference in references]
    on_few = [_known(reference, few) for reference in references]

    # The cheap signals cost no query, and are stronger where they are worked out over all graphs.
    balance = (signals.movement_towards_labels if on_all[0].oracle.tasks else gradient_balance)(on_all)
    cheap_signals = {}
    for whole, part in zip(on_all, on_few, strict=True):
        cheap_signals[part.oracle] = np.hstack([signals.confidence(whole.oracle), balance(whole.oracle)])[few]

    edits = _one_edit_of_each_kind(on_few[0].oracle)
    candidates = [signal_of(signals.contrasts, (edit,)) for edit in edits]
    candidates.append(lambda oracle: signals.contrasts(oracle, edits)[:, :1])
    result = hold_trial(lambda oracle: cheap_signals[oracle], candidates, on_few)
    is_clear = result.gains >= np.maximum(_LEAST_GAIN, _LEAST_STANDARD_ERRORS * result.errors)
    return float(result.gains[is_clear].max(initial=0))


def _known(reference: Reference, positions: np.ndarray) -> Known:
    oracle = Oracle(reference.observer, positions, "probabilities", 1, "screening")
    return Known(oracle, reference.member[positions], reference.round)


def _one_edit_of_each_kind(oracle: Oracle) -> tuple[Edit, ...]:
    """Return each kind's middle size, or the lesser of two. The kinds that a plain model ignores are left out."""
    by_kind: dict[str, list[Edit]] = {}
    for edit in contrast_edits(oracle, copies=1):
        if edit.kind not in ("renumber", "double"):
            by_kind.setdefault(edit.kind, []).append(edit)
    return tuple(edits[(len(edits) - 1) // 2] for edits in by_kind.values())
