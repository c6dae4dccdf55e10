"""Made-up results, for testing what follows from them."""

import json

import numpy as np
import pandas as pd

from bench.results import metrics
from bench.results.assembling import assemble
from bench.results.tables import table

LABEL_ATTACKS = ("gap", "glo_mia", "calibrated_glo")


def board_of(entries, majority=0.2, dataset="D", params=None):
    """`entries` gives each defense's test accuracy and its attacks' AUCs, as one number or one a target."""
    cells, runs, attacks, roc = [], [], [], []
    for defense, (accuracy, aucs) in entries.items():
        names = {"dataset": dataset, "model": "gcn", "defense": defense}
        given = {"params": json.dumps((params or {}).get(defense, {})), "defense_hash": "h1", "protocol": "h2"}
        cells.append(names | given | {"majority_acc": majority, "size_acc": 0.25, "flags": ""})
        for attack, auc in (aucs if isinstance(aucs, dict) else {"loss": aucs}).items():
            own = names | {"pool": "clean", "attack": attack}
            figures = {"round": 0, "quarter": range(4), "train_acc": 1, "test_acc": accuracy, "acc": auc, "auc": auc}
            runs.append(table("runs", pd.DataFrame(own | figures)))
            access = "labels" if attack in LABEL_ATTACKS else "probabilities"
            attacks.append(own | metrics.summary(runs[-1]) | {"access": access, "adaptive": False, "params": "{}"})
            power = 1 / max(np.mean(auc), 0.01) - 1
            roc += [own | {"fpr": fpr, "tpr": fpr**power} for fpr in (0, 0.001, 0.01, 0.1, 1)]
    runs, attacks = table("runs", pd.concat(runs)), table("attacks", attacks)
    return assemble(table("leaderboard", cells), {}, runs=runs, attacks=attacks, roc=table("roc", roc))
