"""The attacks that come with Leakboard, and those that run unless a suite names others."""

from bench.attacks import calibrated_glo, combined, confidence, gap, glo_mia, lira, loss, mentr, rmia, shadow_classifier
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
)

_ALWAYS = ("gap", "glo_mia", "confidence", "loss", "mentr")
_WITH_REFERENCES = ("shadow_classifier", "lira", "lira(online=False)", "rmia", "calibrated_glo", "combined")


def default_attacks(rounds: int) -> tuple[str, ...]:
    """As SPECs."""
    return _ALWAYS + _WITH_REFERENCES * (rounds >= LEAST_ROUNDS_FOR_REFERENCES)
