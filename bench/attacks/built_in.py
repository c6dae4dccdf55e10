"""The attacks that come with Leakboard, and which of them run unless a suite names others."""

from bench.attacks import presets, published
from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES, Attack
from bench.attacks.glo_mia import GloMia

ATTACKS: tuple[type[Attack], ...] = (
    published.Gap,
    published.Confidence,
    published.Loss,
    published.Mentr,
    published.ShadowClassifier,
    published.Lira,
    published.Rmia,
    GloMia,
    presets.Stacked,
    presets.StackedWeights,
    presets.StackedLabels,
    presets.GradientBalance,
    presets.CalibratedGlo,
    presets.Combined,
    presets.Contrast,
    presets.CalibratedContrast,
    presets.LabelContrast,
    presets.CalibratedLabelContrast,
)


def default_attacks(rounds: int) -> tuple[str, ...]:
    """Return the SPECs of the attacks that every entry gets, in a run of this many rounds."""
    from_the_paper = ("gap", "glo_mia(perturbations=100, search_perturbations=10)", "confidence", "loss", "mentr")
    stacked = ("stacked_labels", "stacked", "stacked_weights")
    if rounds >= LEAST_ROUNDS_FOR_REFERENCES:
        return (*from_the_paper, "lira", "rmia", "calibrated_contrast", *stacked)
    return (*from_the_paper, "contrast", *stacked)


def adaptive_attacks(rounds: int) -> tuple[str, ...]:
    """Return the SPECs of the further attacks on a wrapped entry and on a model of the user's own.

    The probabilities of such a model may say less than its labels do.
    """
    if rounds >= LEAST_ROUNDS_FOR_REFERENCES:
        return ("calibrated_label_contrast",)
    return ("label_contrast",)
