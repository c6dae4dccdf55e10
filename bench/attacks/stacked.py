"""Leakboard's own attacks. Each is one classifier over some signals, fitted on the attacker's own models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from bench.attacks.attack import Attack, Knowledge, Known, Verdict
from bench.attacks.calibration import Signal, by_classifier
from bench.attacks.edits import Edit
from bench.attacks.gradient_balance import balance
from bench.attacks.neighbours import of_neighbours
from bench.attacks.oracle import Access, Oracle
from bench.attacks.signals import LADDER, confidence, contrasts, ladder, most_telling, robustness, towards_labels
from bench.attacks.weights import weight_signals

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
SIZES_FOR_MOLECULES = dict.fromkeys(("add_atom", "remove_atom", "replace_atom"), (1, 3)) | {
    "edit_atoms": (3, 6),
    "join_molecule": (0.3, 0.95),
}
"""A service that takes SMILES sees nothing but valid molecules."""


def _edits(oracle: Oracle, copies: int) -> tuple[Edit, ...]:
    """The first two leave what the model computes as it is, or nearly."""
    sizes = SIZES_FOR_MOLECULES if "add_atom" in oracle.edits else SIZES
    changing = (Edit(kind, size, copies) for kind in sizes if kind in oracle.edits for size in sizes[kind])
    return Edit("renumber", copies=copies), Edit("double"), *changing


@dataclass(frozen=True)
class _Learnt(Attack):
    access: ClassVar[Access] = "probabilities"
    knowledge: ClassVar[Knowledge] = "reference"

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        raise NotImplementedError

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict:
        signals = self.signals(known)
        around = [of_neighbours(known[0].oracle)] if self.knowledge == "reference" else []

        def columns(oracle: Oracle) -> np.ndarray:
            each = [signal(oracle) for signal in signals]
            return np.hstack([*each, *(mean(np.column_stack([own[:, 0] for own in each])) for mean in around)])

        return by_classifier(columns, target, known)


@dataclass(frozen=True)
class Stacked(_Learnt):
    """One classifier over all that is cheap to read from probabilities."""

    name = "stacked"
    any_label = True
    #: What it learns from. A run with fewer than three rounds sets it to 'shadow'.
    knowledge: Knowledge = "reference"  # type: ignore[misc]

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        if self.knowledge == "shadow":
            return [confidence]
        return [confidence, (towards_labels if known[0].oracle.tasks else balance)(known)]


@dataclass(frozen=True)
class StackedWeights(Stacked):
    """The signals of stacked, and how much of the weights each graph's gradient accounts for."""

    name = "stacked_weights"
    any_label = True
    access = "weights"

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        return [*super().signals(known), lambda oracle: oracle._read(weight_signals)]


@dataclass(frozen=True)
class StackedLabels(Stacked):
    """One classifier over all that is cheap to read from labels."""

    name = "stacked_labels"
    access = "labels"
    costly = True

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        edits = (*ladder(known, 160), Edit("join", 0.5, 8))
        return [lambda oracle: robustness(oracle, edits)]


@dataclass(frozen=True)
class GradientBalance(_Learnt):
    """A classifier over how far a graph's gradient, in a linear stand-in for the model, opposes the population's."""

    name = "gradient_balance"

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        return [balance(known)]


@dataclass(frozen=True)
class CalibratedGlo(_Learnt):
    """Robustness at several scalers, against the same graph's under reference models."""

    name = "calibrated_glo"
    access: ClassVar[Access] = "labels"
    costly = True
    #: The copies of each graph, over all four scalers.
    perturbations: Annotated[int, Field(ge=len(LADDER))] = 996

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        edits = ladder(known, self.perturbations)
        return [lambda oracle: robustness(oracle, edits)]


@dataclass(frozen=True)
class Combined(CalibratedGlo):
    """One classifier over the calibrated robustness and the calibrated margin."""

    name = "combined"
    access = "probabilities"

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        return [*super().signals(known), confidence]


@dataclass(frozen=True)
class Contrast(_Learnt):
    """A classifier over the margins of a graph and of its edited copies, fitted on the shadow model."""

    name = "contrast"
    any_label = True
    knowledge: ClassVar[Knowledge] = "shadow"
    costly = True
    #: The copies of each graph for each edit.
    copies: PositiveInt = 6

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        return [confidence, lambda oracle: contrasts(oracle, _edits(oracle, self.copies))]


@dataclass(frozen=True)
class CalibratedContrast(Contrast):
    """The signals of contrast, against the same graph's under reference models."""

    name = "calibrated_contrast"
    any_label = True
    knowledge = "reference"


@dataclass(frozen=True)
class LabelContrast(Contrast):
    """A classifier over the labels of a graph and of its edited copies, fitted on the shadow model."""

    name = "label_contrast"
    access = "labels"
    #: The further copies for each of the two most telling edits.
    further: PositiveInt = 24

    def signals(self, known: Sequence[Known]) -> list[Signal]:
        edits = _edits(known[0].oracle, self.copies)
        edits += most_telling(edits[2:], known, self.further)
        return [lambda oracle: robustness(oracle, edits)]


@dataclass(frozen=True)
class CalibratedLabelContrast(LabelContrast):
    """The signals of label_contrast, against the same graph's under reference models."""

    name = "calibrated_label_contrast"
    knowledge = "reference"
