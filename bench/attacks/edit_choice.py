"""Which edited copies the learned attack asks about. Every choice rests on the attacker's own models alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.attacks.attack import Known
from bench.attacks.calibration import Signal
from bench.attacks.edits import MIRRORED, Edit, Perturbation
from bench.attacks.oracle import Oracle, once_per_model
from bench.attacks.signals import robustness
from bench.attacks.trial import hold_trial
from bench.rates import auc

SIZES = {
    "drop_nodes": (1, 0.2, 0.5),
    "add_nodes": (0.3,),
    "drop_edges": (0.5,),
    "add_edges": (0.3,),
    "shift": (0.1, 0.2, 0.6),
    "blend": (0.1, 0.2, 0.4, 0.7),
    "jitter": (1,),
    "shuffle": (0.5,),
    "swap": (0.2,),
    "substitute": (0.6, 0.99),
    "join": (0.3, 0.95),
}
"""The sizes at which each kind of edit is tried. docs/attacks.md says what a size means for each kind."""

SIZES_FOR_MOLECULES = {
    "add_atom": (1, 3),
    "remove_atom": (1, 3),
    "replace_atom": (1, 3),
    "edit_atoms": (3, 6),
    "join_molecule": (0.3, 0.95),
}
"""Molecules get only these edits, because a service that takes SMILES sees nothing but valid molecules."""

LADDER = (1 / 8, 1 / 4, 1 / 2, 1)
"""The four sizes of perturbation, as shares of the largest."""

_HARMLESS_KINDS = ("renumber", "double")
"""These edits leave what a plain model computes as it is, or nearly so."""

LEAST_GAIN_OF_AN_EDIT = 0.005
"""Edits run in full if, in a trial, the first copy of one may add this much AUC. All of its copies then add more."""

LEAST_GAIN_OF_MORE_COPIES = 0.012
"""All perturbed copies run if a fifth of them may give this much more AUC than a twentieth. The rest then add less."""

_EDITS_IN_FULL = 4
"""How many edits get all of their copies after a trial."""

_LARGE_GAIN = 0.03
_EDITS_IN_FULL_AFTER_A_LARGE_GAIN = 8
"""A large gain points to a defense that recognises its members. The evidence against such a one is spread over many
edits, so more of them run in full, and the classifier also gets the trial's copies of all others."""

_REVEALING_EDITS = 2
"""How many edits get further copies."""

# A pilot asks about a few copies of a few graphs at many scalers, to find the size of perturbation that suits the data.
_PILOT_SCALERS = 2.0 ** np.arange(-7, 13)
_PILOT_GRAPHS = 24
_PILOT_COPIES = 8

EditSignal = Callable[[Oracle, tuple[Edit, ...]], np.ndarray]
"""Reads the signal of some edits from a model, [graphs, columns]. Its first column sums up all of those edits."""


class ChosenEdits(NamedTuple):
    """The edits to ask about, which may be none, and a sentence for the record that says why."""

    edits: tuple[Edit, ...]
    note: str


def contrast_edits(oracle: Oracle, copies: int) -> tuple[Edit, ...]:
    """Return every edit that suits the oracle's data, at each of its sizes, with `copies` copies of each graph."""
    sizes_by_kind = SIZES_FOR_MOLECULES if "add_atom" in oracle.edits else SIZES
    edits = [edit for edit in (Edit("renumber", copies=copies), Edit("double")) if edit.kind in oracle.edits]
    for kind, sizes in sizes_by_kind.items():
        if kind in oracle.edits:
            edits += [Edit(kind, size, copies) for size in sizes]
    return tuple(edits)


def edits_after_trial(
    edits: Sequence[Edit], further: int, read: EditSignal, base: Signal, known: Sequence[Known]
) -> ChosenEdits:
    """Try the first copies of every edit on the attacker's own models, and keep the few edits that add most, if any.

    Args:
        edits: The edits, each with its full number of copies.
        further: The further copies for each of the two best edits.
        read: Gives the signal of some edits.
        base: The signal that the attacker has without any of them.
        known: The attacker's own models.
    """
    tried = tuple(replace(edit, copies=min(edit.copies, 2 if edit.kind in MIRRORED else 1)) for edit in edits)
    each_alone = [signal_of(read, (edit,)) for edit in tried]
    # Many edits may each add too little to notice, so their sum is tried as well.
    result = hold_trial(base, [*each_alone, lambda oracle: read(oracle, tried)[:, :1]], known)
    finding = f"In a trial on the attacker's own models, edited copies added {result.best_gain:.3f} of AUC"
    if not result.may_reach(LEAST_GAIN_OF_AN_EDIT):
        return ChosenEdits((), f"{finding}, so they were not run.")

    ranking = np.argsort(-result.gains[: len(edits)], kind="stable")
    relies_on_edits = result.best_gain >= _LARGE_GAIN
    chosen = []
    for place, index in enumerate(ranking[: _EDITS_IN_FULL_AFTER_A_LARGE_GAIN if relies_on_edits else _EDITS_IN_FULL]):
        extra_copies = further if place < _REVEALING_EDITS else 0
        chosen.append(replace(edits[index], copies=edits[index].copies + extra_copies))
    names = ", ".join(f"{edit.kind}({edit.size:g})" for edit in chosen)
    if relies_on_edits:
        chosen += [tried[index] for index in ranking[len(chosen) :]]
    return ChosenEdits(tuple(chosen), f"{finding}, so the best ran in full: {names}.")


def perturbations_after_trial(known: Sequence[Known], copies: int, *, trial: bool) -> ChosenEdits:
    """Choose the queries of `stacked_labels`: perturbations of four sizes, and joining each graph to another one.

    A fifth of the perturbed copies is always asked about. The rest are asked about only if, on the attacker's own
    models, that fifth gives a higher AUC than a twentieth does. If it does not, more copies would hardly help either.

    Args:
        known: The attacker's own models.
        copies: The full number of perturbed copies of each graph.
        trial: If False, all copies run without a trial.
    """
    ladder = perturbation_ladder(known, copies // 5)
    first = (*ladder, Edit("join", 0.5, 8))
    rest = tuple(replace(edit, copies=4 * edit.copies, stream=edit.stream + 1000) for edit in ladder)
    if not trial:
        return ChosenEdits(first + rest, "All perturbed copies ran, without a trial.")

    quarter = max(ladder[0].copies // 4, 1)
    result = hold_trial(lambda oracle: robustness(oracle, first, quarter), [signal_of(robustness, first)], known)
    finding = f"In a trial on the attacker's own models, four times the copies added {result.best_gain:.3f} of AUC"
    if result.may_reach(LEAST_GAIN_OF_MORE_COPIES):
        return ChosenEdits(first + rest, f"{finding}, so all {copies} perturbed copies ran.")
    return ChosenEdits(first, f"{finding}, so only {copies // 5} perturbed copies ran.")


def signal_of(read: EditSignal, edits: tuple[Edit, ...]) -> Signal:
    """Return the signal of these edits, as a function of the oracle alone."""
    return lambda oracle: read(oracle, edits)


def most_revealing_edits(edits: Sequence[Edit], known: Sequence[Known], copies: int) -> tuple[Edit, ...]:
    """Pick the edits whose labels best tell the members of the attacker's own models from their non-members.

    One label says little, so an attack on labels spends further queries on these edits.

    Args:
        edits: The edits to pick from.
        known: The attacker's own models.
        copies: The number of further copies of each graph.

    Returns:
        The two best edits, set to make that many new copies.
    """
    candidates = tuple(edit for edit in edits if edit.kind not in _HARMLESS_KINDS)
    # After its first column, which sums them up, `robustness` has one column of log-odds for each edit.
    odds = np.concatenate([robustness(model.oracle, candidates)[:, 1 : 1 + len(candidates)] for model in known])
    member = np.concatenate([model.member for model in known])
    leads = np.array([abs(auc(column, member) - 0.5) for column in odds.T])
    best = np.argsort(-leads, kind="stable")[:_REVEALING_EDITS]
    return tuple(replace(candidates[index], copies=copies, stream=1) for index in sorted(best))


def perturbation_ladder(known: Sequence[Known], copies: int) -> tuple[Edit, ...]:
    """Return perturbations of four sizes, which suit raw, standardised and one-hot features alike.

    The largest is the size at which the attacker's models have lost half of the labels that they ever will.

    Args:
        known: The attacker's own models.
        copies: The number of copies of each graph, over all four sizes.
    """
    kept = np.mean([_share_of_labels_kept(model.oracle) for model in known], axis=0)
    halfway = (kept[0] + kept[-1]) / 2
    largest = _PILOT_SCALERS[np.argmax(kept <= halfway)]
    ladder = []
    for scaler in largest * np.array(LADDER):
        # The draws follow the scaler and not its place, so that ladders of different heights share their answers.
        stream = 100 + int(np.log2(scaler))
        ladder.append(Perturbation(float(scaler), copies // len(LADDER), stream=stream))
    return tuple(ladder)


@once_per_model
def _share_of_labels_kept(oracle: Oracle) -> np.ndarray:
    """Return, for each of the pilot's scalers, the share of the perturbed copies that keep their graph's label."""
    count = min(_PILOT_GRAPHS, len(oracle))
    in_pilot = np.arange(len(oracle)) < count
    labels = oracle.labels()[:count]
    shares = []
    for scaler in _PILOT_SCALERS:
        votes = oracle.votes(Perturbation(scaler, _PILOT_COPIES), in_pilot)
        shares.append(votes[np.arange(count), labels].mean() / _PILOT_COPIES)
    return np.array(shares)
