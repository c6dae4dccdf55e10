"""Every column of every table: its type and meaning. docs/columns.md and datapackage.json say the same."""

from typing import Literal, NamedTuple


class Column(NamedTuple):
    type: Literal["string", "integer", "number", "rate", "boolean", "verdict"]
    """A rate is a number from 0 to 1, and a verdict a boolean that may be empty."""
    description: str
    later: bool = False
    """It joined its table after the first release, so a folder may lack it."""


def _later(columns: dict[str, Column]) -> dict[str, Column]:
    return {name: column._replace(later=True) for name, column in columns.items()}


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
_CLASS = {"class": Column("string", "The class, by its name in the dataset.")}
_GRAPH = {"graph": Column("integer", "The graph's position in the dataset's files, from 0.")}
_CHANCE = {"chance_sd": Column("number", "The standard deviation that auc would have if the scores were random.")}

CELL_KEY = list(_CELL)
ATTACK_KEY = [*_CELL, *_POOL, *_ATTACK]

TABLES: dict[str, dict[str, Column]] = {
    "leaderboard": {
        **_CELL,
        "rank": Column("integer", "Within the dataset and model, 1 being best. Empty for a failed cell."),
        "pareto": Column("boolean", "No other entry is as good on utility and leakage, and better on one."),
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
        **_later(
            {
                **_with_interval("utility", "test_acc or test_roc_auc, as utility_metric says."),
                "utility_metric": Column("string", "accuracy or roc_auc."),
                "trivial_utility": Column("rate", "The utility of a constant answer: majority_acc, or 0.5."),
                **_with_interval("utility_diff", "utility less that of none, paired by target.", "number"),
                "test_roc_auc": Column(
                    "rate", "Mean ROC-AUC on the non-members, macro one-vs-rest beyond two classes."
                ),
                "leaks": Column("boolean", "An attack does better than luck explains, overall or within a class."),
                "worst_class": Column(
                    "string",
                    "The class with the highest leakage, of those that show a leak and the one that leaks most under "
                    "none. If no class shows a leak, the largest counts too.",
                ),
                **_with_interval("worst_class_leakage", "The leakage within worst_class."),
                "tpr_at_01pct_fpr": Column(
                    "rate", "Like tpr_at_1pct_fpr, at 0.1%, by the attack that is best at that."
                ),
            }
        ),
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
        **_later({"tpr_at_01pct_fpr": Column("rate", "Like tpr_at_1pct_fpr, at 0.1%. It needs 5,000 trials.")}),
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
        **_later({"test_roc_auc": Column("rate", "The target's ROC-AUC on its non-members."), **_CHANCE}),
    },
    "scores": {
        **_CELL,
        **_POOL,
        **_TARGET,
        **_ATTACK,
        "repeat": Column("integer", "The attack's repeat, from 0."),
        **_GRAPH,
        "member": Column("boolean", "The target trained on the graph."),
        "score": Column("number", "The attack's score, higher meaning member."),
        **_later({"weight": Column("number", "How many graphs of the population it stands for: 1 without a sample.")}),
    },
    "roc": {
        **_CELL,
        **_POOL,
        **_ATTACK,
        "fpr": Column("rate", "False positive rate over all targets."),
        "tpr": Column("rate", "True positive rate over all targets."),
    },
    "methods": {
        "dataset": _CELL["dataset"],
        "model": _CELL["model"],
        "method": Column("string", "The names of the defenses, without their parameters."),
        **_with_interval("protection", "0 is a coin toss between none and no model, 1 all utility and no leak."),
        **{
            f"leakage_at_{kept}": Column("rate", f"The least leakage at {kept}% of the utility that none adds.")
            for kept in (100, 90, 75, 50)
        },
        "worst_class_protection": Column("rate", "protection, for the class that leaks most under none."),
        "entries": Column("integer", "The number of the method's entries that were measured."),
        "beats_baselines": Column("verdict", "Its protection exceeds the better baseline's, by the paired interval."),
    },
    "classes": {
        **_CELL,
        **_CLASS,
        "members": Column("number", "Mean members of the class in a target."),
        **_with_interval("leakage", "The entry's leakage, judged on the graphs of this class alone."),
        "worst_attack": Column("string", "The attack that gave leakage."),
        "leaks": Column("boolean", "An attack does better than luck explains, given all attacks and classes tried."),
    },
    "class_runs": {
        **_CELL,
        **_CLASS,
        **_TARGET,
        **_ATTACK,
        "members": Column("integer", "The target's members of this class."),
        "auc": Column("rate", "AUC of the attack's scores within the class, averaged over repeats."),
        **_CHANCE,
    },
    "at_risk": {
        **_CELL,
        **_GRAPH,
        "line": Column("integer", "Its line in a table of molecules."),
        "smiles": Column("string", "Its SMILES."),
        **_CLASS,
        **_ATTACK,
        "as_member": Column("rate", "The share of its class's non-members that it outscores when it is a member."),
        "as_non_member": Column("rate", "The same when it is not."),
        "risk": Column("number", "as_member less as_non_member."),
    },
    "histograms": {
        **_CELL,
        **_ATTACK,
        "low": Column("number", "Where the first bin starts. It also takes the scores below."),
        "high": Column("number", "Where the last bin ends. It also takes the scores above."),
        "members": Column("string", "The members' trials in each of the equal bins, separated by spaces."),
        "non_members": Column("string", "The same for the non-members."),
    },
    "costs": {
        **_CELL,
        "processor": Column("string", "The processor that did the work."),
        "training_seconds": Column("number", "Core-seconds of training. What came from the store counts nothing."),
        "attack_seconds": Column("number", "Core-seconds of the attacks, with their queries."),
    },
}

FLAGS = {
    "masking": "labels leak more than probabilities do, by 0.03 more than without a defense: confidence is only hidden",
    "collapsed": "utility is within 0.02 of a constant answer's, or below it",
    "borderline": "the interval of the utility lost spans the ranking limit",
    "own_model": "the defense replaced the architecture",
    "public_data": "the defense also used unlabelled graphs from outside the population",
    "no_effect": "it answers exactly as none does, so the defense did nothing here",
    "order_sensitive": "its answers change when a graph's nodes are renumbered, which an attacker can use",
    "recognises_members": "it answers a member unlike a near copy of it, which gives the member away",
    "ignores_copies": "it answers changed features in `Queries.x` unlike a graph that has them, which blinds glo_mia",
    "adaptive": "attacks beyond the suite's were run, which can only raise leakage",
    "failed": "training or an attack failed, so there is no leakage and no rank",
}
DERIVED_FLAGS = frozenset({"masking", "collapsed", "borderline", "adaptive"})
"""These follow from the figures. The others were observed during the run."""
