"""Made-up results, for testing what follows from them."""

import json

import numpy as np
import pandas as pd

from bench.results.board import Results
from bench.results.intervals import mean_with_interval
from bench.results.record import Record
from bench.results.tables import table

ACCESS = {"gap": "labels", "glo_mia": "labels", "calibrated_glo": "labels", "stacked_weights": "weights"}


def records_of(entries, majority=0.2, dataset="D", params=None, folds=0, about=None):
    """`entries` gives each defense's test accuracy and its attacks' AUCs, as one number or one a target."""
    for defense, (accuracy, aucs) in entries.items():
        runs, attacks, roc = [], [], []
        for attack, auc in (aucs if isinstance(aucs, dict) else {"loss": aucs}).items():
            own, power = {"pool": "clean", "attack": attack}, 1 / max(np.mean(auc), 0.01) - 1
            figures = {"round": 0, "quarter": range(4), "train_acc": 1, "test_acc": accuracy, "acc": auc, "auc": auc}
            runs.append(table("runs", pd.DataFrame(own | figures | {"fold": folds, "chance_sd": 0.02, "tail": 0})))
            facts = {"access": ACCESS.get(attack, "probabilities"), "params": "{}", "tpr_at_1pct_fpr": 0.01**power}
            mean_auc = mean_with_interval(runs[-1][["auc"]].to_numpy()).clipped(0)
            attacks.append(own | mean_auc.columns("acc") | mean_auc.columns("auc") | facts)
            roc += [own | {"fpr": fpr, "tpr": fpr**power} for fpr in (0, 0.001, 0.01, 0.1, 1)]
        entry = {"dataset": dataset, "model": "gcn", "defense": defense, "flags": "", "utility_metric": "accuracy"}
        entry |= {"params": json.dumps((params or {}).get(defense, {"is": defense})), "defense_hash": "h1"}
        entry |= {"majority_acc": majority, "size_acc": 0.25, "protocol": "h2", "protocol_version": 2}
        tables = {"runs": pd.concat(runs), "attacks": attacks, "roc": roc}
        yield Record.of(entry, tables, {"protocol": {"attacks": []}, "attacks": [], **(about or {})}, b"")


def board_of(entries, **options):
    return Results(records_of(entries, **options))
