"""The attacks that come with Leakboard, and those that run unless a suite names others."""

from dataclasses import fields

from bench.attacks import (
    calibrated_glo,
    combined,
    confidence,
    contrast,
    gap,
    glo_mia,
    gradient_balance,
    lira,
    loss,
    mentr,
    rmia,
    shadow_classifier,
)
from bench.attacks.attack import LEAST_ROUNDS_FOR_REFERENCES

ATTACKS = (
    gap.Gap,
    glo_mia.GloMia,
    confidence.Confidence,
    loss.Loss,
    mentr.Mentr,
    shadow_classifier.ShadowClassifier,
    lira.Lira,
    rmia.Rmia,
    calibrated_glo.CalibratedGlo,
    combined.Combined,
    gradient_balance.GradientBalance,
    contrast.Contrast,
    contrast.LabelContrast,
    contrast.CalibratedContrast,
    contrast.CalibratedLabelContrast,
)

_ALWAYS = ("gap", "glo_mia", "confidence", "loss", "mentr", "contrast", "label_contrast")
_WITH_REFERENCES = (
    "shadow_classifier",
    "lira",
    "lira(online=False)",
    "rmia",
    "rmia(temperature=2)",
    "calibrated_glo",
    "combined",
    "gradient_balance",
    "calibrated_contrast",
    "calibrated_label_contrast",
)


def default_attacks(rounds: int) -> tuple[str, ...]:
    """As SPECs."""
    return _ALWAYS + _WITH_REFERENCES * (rounds >= LEAST_ROUNDS_FOR_REFERENCES)


_RELEASED_PARAMETERS: dict[type, set[str]] = {
    **{cls: set() for cls in (gap.Gap, confidence.Confidence, loss.Loss, mentr.Mentr)},
    shadow_classifier.ShadowClassifier: set(),
    glo_mia.GloMia: {"perturbations", "search_perturbations", "scaler", "low", "high", "repeats"},
    lira.Lira: {"online"},
    rmia.Rmia: {"gamma"},
    calibrated_glo.CalibratedGlo: {"perturbations"},
    combined.Combined: {"perturbations"},
}


def later_parameters(cls: type) -> set[str]:
    """Those that an attack gained after its release. At their defaults they are in no key and no fingerprint."""
    if cls not in _RELEASED_PARAMETERS:
        return set()
    return {field.name for field in fields(cls)} - _RELEASED_PARAMETERS[cls] - {"queries"}
