"""The candidates that the search may try.

No candidate gives differential privacy, because a setting that is chosen by looking at the table has no epsilon. None
only changes the answers either, because the gate also attacks the weights.
"""

from collections.abc import Sequence

from bench.deploying.release import Release

Ladder = Sequence[str]
"""The SPECs of one method's candidates, from the weakest to the strongest."""

_FEW_FEATURES = [f"few_features(rate={rate})" for rate in (0.6, 0.3, 0.15, 0.08, 0.05, 0.03, 0.022, 0.015, 0.007)]
_WEIGHT_DECAY = ["none", *(f"weight_decay(strength={strength})" for strength in (0.003, 0.01, 0.03))]
_TRAIN_LESS = [f"train_less(epochs_share={share}, lr_share=1)" for share in (0.4, 0.15, 0.05)]
_STUDENT = [f"noisy_student(share={share})" for share in (0.8, 0.3, 0.1)]


def ladders_for(release: Release) -> list[Ladder]:
    """Return the ladders that suit a plan's model and its public molecules.

    The one that is quickest to train comes first, because its best utility then spares the others most attacks.
    """
    ladders: list[Ladder] = [_FEW_FEATURES if release.card.reads_vectors else _TRAIN_LESS, _WEIGHT_DECAY]
    if release.recipe.public:
        ladders.append(_STUDENT)
    return ladders
