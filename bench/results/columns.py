"""Every column of every table: its type and meaning. docs/columns.md and datapackage.json say the same."""

from typing import Literal, NamedTuple


class Column(NamedTuple):
    type: Literal["string", "integer", "number", "rate", "boolean"]
    """A rate is a number from 0 to 1."""
    description: str


def _with_interval(name: str, description: str, type_: Literal["number", "rate"] = "rate") -> dict[str, Column]:
    return {
        name: Column(type_, description),
        f"{name}_lo": Column(type_, f"Lower end of the 95% interval of {name}."),
        f"{name}_hi": Column(type_, f"Upper end of the 95% interval of {name}."),
    }


_CELL = {
    "dataset": Column("string", "The dataset's name."),
    "model": Column("string", "The architecture."),
    "defense": Column("string", "The defense, as a SPEC."),
}
_POOL = {"pool": Column("string", "clean, or canary for the models trained with mislabelled graphs.")}
_ATTACK = {"attack": Column("string", "The attack, as a SPEC.")}
_TARGET = {
    "round": Column("integer", "The target's round, from 0."),
    "quarter": Column("integer", "The quarter that the target trained on, 0 to 3."),
}
_TPR = "The share of members found at no more than 1% false positives, over all targets"
_QUERIES = {"queries_per_graph": Column("number", "Mean queries to the target for each graph, in one repeat.")}

CELL_KEY = list(_CELL)
ATTACK_KEY = [*_CELL, *_POOL, *_ATTACK]

TABLES: dict[str, dict[str, Column]] = {
    "leaderboard": {
        **_CELL,
        "rank": Column("integer", "Within the dataset and model, 1 being best. Empty for a failed cell."),
        "pareto": Column("boolean", "No other entry is as good on accuracy and leakage, and better on one."),
        **_with_interval("test_acc", "Mean accuracy on the non-members."),
        "test_balanced_acc": Column("rate", "The same, with every class weighed equally."),
        "train_acc": Column("rate", "Mean accuracy on the members."),
        "majority_acc": Column("rate", "Test accuracy of always answering the members' majority class."),
        "size_acc": Column("rate", "Test accuracy of logistic regression on the node count alone."),
        **_with_interval("leakage", "The highest mean AUC of any attack, one under 0.5 counting as its mirror image."),
        "worst_attack": Column("string", "The attack that gave leakage."),
        "label_only_leakage": Column("rate", "Like leakage, over the attacks that see only labels."),
        "tpr_at_1pct_fpr": Column("rate", f"{_TPR}, by the attack that is best at it."),
        "tpr_attack": Column("string", "The attack that gave tpr_at_1pct_fpr."),
        "canary_auc": Column("rate", "Like leakage, for reference attacks on the canaries."),
        "canary_tpr_at_1pct_fpr": Column("rate", "Like tpr_at_1pct_fpr, for reference attacks on the canaries."),
        "gap_auc": Column("rate", "Mean AUC of gap."),
        "glo_mia_acc": Column("rate", "Mean accuracy of glo_mia, in its most accurate setting if several ran."),
        "glo_mia_auc": Column("rate", "Mean AUC of glo_mia, in its best setting if several ran."),
        "loss_auc": Column("rate", "Mean AUC of loss, in its best setting if several ran."),
        "mentr_auc": Column("rate", "Mean AUC of mentr, in its best setting if several ran."),
        **_with_interval("test_acc_diff", "test_acc less that of none, paired by target.", "number"),
        **_with_interval("leakage_diff", "leakage less that of none, paired by target.", "number"),
        "epsilon": Column("number", "The differential privacy guarantee for adding or removing one graph."),
        "delta": Column("number", "The delta of that guarantee."),
        "n_models": Column("integer", "The number of targets in the clean pool."),
        "flags": Column("string", "What a reader must not miss, separated by spaces."),
        "params": Column("string", "Every parameter of the defense, as JSON."),
        "defense_hash": Column("string", "A fingerprint of the defense's code."),
        "protocol": Column("string", "A fingerprint of all that makes rows comparable."),
    },
    "attacks": {
        **_CELL,
        **_POOL,
        **_ATTACK,
        "access": Column("string", "labels or probabilities."),
        "knowledge": Column("string", "shadow or reference."),
        **_with_interval("acc", "Mean balanced accuracy of the attack's decisions."),
        **_with_interval("auc", "Mean AUC over the targets, not mirrored."),
        "tpr_at_1pct_fpr": Column("rate", f"{_TPR}. Empty below 500 non-member trials."),
        **_QUERIES,
        "adaptive": Column("boolean", "The attack is not among the suite's."),
        "params": Column("string", "Every parameter of the attack, as JSON."),
    },
    "runs": {
        **_CELL,
        **_POOL,
        **_TARGET,
        **_ATTACK,
        "train_acc": Column("rate", "The target's accuracy on its members; in the canary pool, on its canaries."),
        "test_acc": Column("rate", "Its accuracy on its non-members; in the canary pool, on the other canaries."),
        "test_balanced_acc": Column("rate", "The same, with every class weighed equally."),
        "acc": Column("rate", "Balanced accuracy of the attack's decisions, averaged over repeats."),
        "auc": Column("rate", "AUC of the attack's scores, averaged over repeats."),
        "scaler": Column("number", "The perturbation scaler that the attack chose, averaged over repeats."),
        "threshold": Column("number", "A higher score means member. Empty if it differs between graphs."),
        **_QUERIES,
    },
    "scores": {
        **_CELL,
        **_POOL,
        **_TARGET,
        **_ATTACK,
        "repeat": Column("integer", "The attack's repeat, from 0."),
        "graph": Column("integer", "The graph's position in the dataset's files, from 0."),
        "member": Column("boolean", "The target trained on the graph."),
        "score": Column("number", "The attack's score, higher meaning member."),
    },
    "roc": {
        **_CELL,
        **_POOL,
        **_ATTACK,
        "fpr": Column("rate", "False positive rate over all targets."),
        "tpr": Column("rate", "True positive rate over all targets."),
    },
}

FLAGS = {
    "masking": "labels leak more than probabilities do, by 0.03 more than without a defense: confidence is only hidden",
    "collapsed": "test accuracy is within 0.02 of the majority class, or below it",
    "borderline": "the interval of the accuracy lost spans the ranking limit",
    "own_model": "the defense replaced the architecture",
    "adaptive": "attacks beyond the suite's were run, which can only raise leakage",
    "failed": "training or an attack failed, so there is no leakage and no rank",
}
