"""The attacks that come with Leakboard, and those that run unless a suite names others."""

from bench.attacks import glo_mia, published, stacked
from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES, Attack

ATTACKS: tuple[type[Attack], ...] = tuple(
    value
    for module in (published, glo_mia, stacked)
    for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, Attack) and "name" in vars(value)
)

_PAPER = ("gap", "glo_mia(perturbations=100, search_perturbations=10)", "confidence", "loss", "mentr")


def default_attacks(rounds: int) -> tuple[str, ...]:
    """As SPECs."""
    own = ("lira", "rmia", "calibrated_contrast") if rounds >= LEAST_ROUNDS_FOR_REFERENCES else ("contrast",)
    return *_PAPER, *own, "stacked_labels", "stacked", "stacked_weights"


def adaptive_attacks(rounds: int) -> tuple[str, ...]:
    """Added against a wrapped entry and a model of the user's own, whose probabilities may say less than its labels."""
    return ("calibrated_label_contrast" if rounds >= LEAST_ROUNDS_FOR_REFERENCES else "label_contrast",)
