"""The named presets of the learned attack. Each says only what the attacker has, and which signals it reads."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field, PositiveInt

from bench.attacks.attack import Knowledge, QueryKind
from bench.attacks.edit_choice import LADDER
from bench.attacks.learned import LearnedAttack, SignalName
from bench.attacks.oracle import Access

# Below, `type: ignore[misc]` marks a class attribute of the base class that a preset turns into a parameter.


@dataclass(frozen=True)
class Stacked(LearnedAttack):
    """One classifier over all that is cheap to read from probabilities."""

    name = "stacked"
    version = 1
    access: ClassVar[Access] = "probabilities"
    reads: ClassVar[tuple[SignalName, ...]] = ("confidence", "gradient_balance", "influence", "public_trace")
    asks_about = ("unchanged",)
    any_label = True

    #: What it learns from. A run with fewer than three rounds sets it to 'shadow'.
    knowledge: Knowledge = "reference"  # type: ignore[misc]
    #: Whether it attacks each task alone. With several tasks, a run does it both ways.
    each_task: bool = False  # type: ignore[misc]


@dataclass(frozen=True)
class StackedWeights(Stacked):
    """The signals of stacked, and how much of the weights each graph's gradient accounts for."""

    name = "stacked_weights"
    version = 1
    access = "weights"
    reads = ("confidence", "gradient_balance", "influence", "public_trace", "weights")
    any_label = True


@dataclass(frozen=True)
class StackedLabels(LearnedAttack):
    """One classifier over all that is cheap to read from labels."""

    name = "stacked_labels"
    version = 1
    access = "labels"
    reads = ("perturbed_and_joined_labels",)
    asks_about = ("unchanged", "perturbed", "edited")
    costly = True

    #: What it learns from. A run with fewer than three rounds sets it to 'shadow'.
    knowledge: Knowledge = "reference"  # type: ignore[misc]
    #: Whether it stops at a fifth of its copies if, on the attacker's own models, more copies no longer help.
    trial: bool = True  # type: ignore[misc]


@dataclass(frozen=True)
class GradientBalance(LearnedAttack):
    """A classifier over how far a graph's gradient, in a linear stand-in for the model, opposes the population's."""

    name = "gradient_balance"
    version = 1
    access = "probabilities"
    knowledge = "reference"
    reads = ("gradient_balance",)
    asks_about = ("unchanged",)


@dataclass(frozen=True)
class CalibratedGlo(LearnedAttack):
    """Robustness at several scalers, against the same graph's under reference models."""

    name = "calibrated_glo"
    version = 1
    access: ClassVar[Access] = "labels"
    knowledge = "reference"
    reads: ClassVar[tuple[SignalName, ...]] = ("perturbed_labels",)
    asks_about = ("unchanged", "perturbed")
    costly = True

    #: The copies of each graph, over all four scalers.
    perturbations: Annotated[int, Field(ge=len(LADDER))] = 996  # type: ignore[misc]


@dataclass(frozen=True)
class Combined(CalibratedGlo):
    """One classifier over the calibrated robustness and the calibrated margin."""

    name = "combined"
    version = 1
    access = "probabilities"
    reads = ("perturbed_labels", "confidence")


@dataclass(frozen=True)
class Contrast(LearnedAttack):
    """A classifier over the margins of a graph and of its edited copies, fitted on the shadow model."""

    name = "contrast"
    version = 1
    access = "probabilities"
    knowledge: ClassVar[Knowledge] = "shadow"
    reads = ("confidence", "gradient_balance", "influence", "public_trace", "edited_margins")
    asks_about: ClassVar[tuple[QueryKind, ...]] = ("unchanged", "edited")
    costly = True
    any_label = True

    #: The copies of each graph for each edit.
    copies: PositiveInt = 6  # type: ignore[misc]
    #: Whether it first tries each edit on the attacker's own models, and runs only those that add something.
    trial: bool = True  # type: ignore[misc]
    #: Whether it attacks each task alone. With several tasks, a run does it both ways.
    each_task: bool = False  # type: ignore[misc]


@dataclass(frozen=True)
class CalibratedContrast(Contrast):
    """The signals of contrast, against the same graph's under reference models."""

    name = "calibrated_contrast"
    version = 1
    knowledge = "reference"
    any_label = True


@dataclass(frozen=True)
class LabelContrast(LearnedAttack):
    """A classifier over the labels of a graph and of its edited copies, fitted on the shadow model."""

    name = "label_contrast"
    version = 1
    access = "labels"
    knowledge: ClassVar[Knowledge] = "shadow"
    reads = ("labels_before_edits", "edited_labels")
    asks_about = ("unchanged", "edited")
    costly = True

    #: The copies of each graph for each edit.
    copies: PositiveInt = 6  # type: ignore[misc]
    #: Whether it first tries each edit on the attacker's own models, and runs only those that add something.
    trial: bool = True  # type: ignore[misc]
    #: The further copies for each of the two edits that reveal most.
    further: PositiveInt = 24  # type: ignore[misc]


@dataclass(frozen=True)
class CalibratedLabelContrast(LabelContrast):
    """The signals of label_contrast, against the same graph's under reference models."""

    name = "calibrated_label_contrast"
    version = 1
    knowledge = "reference"
