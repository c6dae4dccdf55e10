"""Decide whether a stack of defenses has an epsilon, and add it up over the stack's training runs.

An epsilon holds if each run is private, is the teacher of a private run, or learns from public graphs alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bench.memo import Memo, Stored
from bench.training.accounting import epsilon_spent
from bench.training.provenance import Trained

Refit = Callable[[Memo], object]
"""Fits the same stack again with other graphs as its members, getting each run's weights through the given memo."""


@dataclass(frozen=True)
class Run:
    """One training run that a stack of defenses asked for."""

    stored: Stored
    """The weights. If the run's step was private, `info["account"]` holds its history and its delta."""
    predict: Trained
    """The predictor that the run gave to the defense."""
    on_public: bool
    """Whether all its graphs are public ones. A member may still have reached it, through a label or a loss."""


def composed(runs: Sequence[Run], without_members: Refit) -> tuple[float, float] | None:
    """Return the guarantee of all the runs together, for one member replaced by another graph.

    The number of members and the public graphs are taken to be known.

    Args:
        runs: Every run of the stack, in the order in which they were trained.
        without_members: Fits the stack again on other members, to show that a run on public graphs needs none.

    Returns:
        Epsilon and delta, or None if no run is private or some run learns from the members without noise.
    """
    accounts = []
    unaccounted = []
    for run in runs:
        account = run.stored.info["account"]
        if account:
            accounts.append(account)
        elif not run.predict.spent:  # a spent predictor is a teacher, which its student's account pays for
            unaccounted.append(run)

    history = [steps for account in accounts for steps in account["history"]]
    if not history or any(noise == 0 for noise, _, _ in history):
        return None
    if not all(run.on_public for run in unaccounted):
        return None
    if unaccounted and not _need_no_members(unaccounted, runs, without_members):
        return None
    delta = min(account["delta"] for account in accounts)
    return epsilon_spent(history, delta), delta


def _need_no_members(public_runs: Sequence[Run], all_runs: Sequence[Run], without_members: Refit) -> bool:
    """Return whether the runs on public graphs owe nothing to the members.

    The stack is fitted again with other members, and with the weights of all its other runs set to zero. The public
    runs must then end with exactly the weights that they had.
    """
    remaining_runs = iter(all_runs)
    unchanged = []

    def retrain_if_public(key: str, compute: Callable[[], Stored]) -> Stored:
        run = next(remaining_runs)
        weights, info = run.stored
        if not any(run is public_run for public_run in public_runs):
            zeros = {name: np.zeros_like(value) for name, value in weights.items()}
            return Stored(zeros, info)
        retrained = compute()
        unchanged.append(all(np.array_equal(retrained.arrays[name], value) for name, value in weights.items()))
        return retrained

    try:
        without_members(retrain_if_public)
    except Exception:
        return False  # a stack that cannot be fitted without its members has not shown that it needs none
    return sum(unchanged) == len(public_runs)
