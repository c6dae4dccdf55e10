"""What the attacker's trials cost in leakage: flagship entries with the default attacks, and without any trial.

    python -m tests.speed.kept [DATASET ...]

Both sets of attacks meet the same trained models. It takes about two core-minutes for each entry.
"""

import sys
import tempfile

import pandas as pd

import bench
from bench.attacks.built_in import default_attacks
from bench.protocol.suite import load_suite
from bench.protocol.tuned_settings import with_tuned_settings
from bench.results.names import method_of
from tests.speed.timing import publish

METHODS = ("none", "dropout", "train_less")
LEAKAGES = ["leakage", "label_only_leakage", "weights_leakage"]
WITHOUT_TRIAL = [
    f"{spec}(trial=False)" if spec in ("calibrated_contrast", "stacked_labels") else spec for spec in default_attacks(3)
]


def changes(part):
    """For each entry, the default attacks' leakage less that of the attacks without a trial."""
    settings = part.given() | {"defenses": [spec for spec in part.defenses if method_of(spec) in METHODS]}
    with tempfile.TemporaryDirectory() as cache:
        default = bench.run(**settings, cache=cache, jobs=0).leaderboard.set_index("defense")
        in_full = bench.run(**settings, cache=cache, jobs=0, attacks=WITHOUT_TRIAL).leaderboard.set_index("defense")
    return (default[LEAKAGES] - in_full[LEAKAGES]).assign(dataset=part.datasets[0]).reset_index()


if __name__ == "__main__":
    flagship = with_tuned_settings(load_suite("defenses", {}))
    parts = [part for part in flagship.parts if not sys.argv[1:] or part.datasets[0] in sys.argv[1:]]
    publish("kept", pd.concat([changes(part) for part in parts]))
