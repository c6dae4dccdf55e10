"""Every column of every table, and every flag. docs/columns.md, datapackage.json and the pages are made from this."""

from typing import Literal, NamedTuple


class Column(NamedTuple):
    """One column of a table.

    Attributes:
        type: What its cells hold. A rate is a number from 0 to 1, and a verdict is a boolean that may be empty.
        description: What the column means, for the manual and the pages.
        heading: Its title in pages and in the terminal, which show only the columns that have one.
    """

    type: Literal["string", "integer", "number", "rate", "boolean", "verdict"]
    description: str
    heading: str = ""


def _with_interval(
    name: str, description: str, heading: str = "", type_: Literal["number", "rate"] = "rate"
) -> dict[str, Column]:
    """Declare a column together with the two that hold the ends of its interval."""
    return {
        name: Column(type_, description, heading),
        f"{name}_lo": Column(type_, f"Lower end of the 95% interval of {name}."),
        f"{name}_hi": Column(type_, f"Upper end of the 95% interval of {name}."),
    }


_WORKLOAD = {"dataset": Column("string", "The dataset's name."), "model": Column("string", "The architecture.")}
_CELL = _WORKLOAD | {"defense": Column("string", "One setting of a defense. none is the undefended model.", "Defense")}
_POOL = {"pool": Column("string", "clean, or canary for the models trained with mislabelled graphs.")}
_ATTACK = {"attack": Column("string", "The attack, as a SPEC.")}
_TARGET = {
    "round": Column("integer", "The target's round, from 0."),
    "quarter": Column("integer", "The quarter that the target trained on, 0 to 3."),
    "fold": Column("integer", "The attack that scores a target is chosen on the targets of the other folds."),
}
_TPR = "The share of members found while accusing at most 1% of the non-members"
_QUERIES = {"queries_per_graph": Column("number", "Mean queries to the target for each graph, in one repeat.")}
_CLASS = {"class": Column("string", "The class, or the task, or TASK = SIDE for the rarer side of a yes/no task.")}
_GRAPH = {"graph": Column("integer", "The graph's position in the dataset's files, from 0.")}
_ERRORS = {
    "chance_sd": Column("number", "The standard deviation that auc would have if the scores were random."),
    "auc_error": Column("number", "The standard error of this attack's mean auc over all the targets."),
    "auc_freedom": Column("number", "The degrees of freedom of that standard error."),
}
_METHOD = {"method": Column("string", "A defense with all the settings of it that were run.", "Method")}
_TITLE = {"title": Column("string", "The method's published name.")}
_UTILITY = _with_interval(
    "utility", "How well the model predicts for graphs that it did not train on.", "Utility", "number"
)
_UTILITY_KEPT = {
    "utility_kept": Column("number", "Its utility on a scale where a constant answer has 0 and the undefended model 1.")
}
_UTILITY_METRIC = {"utility_metric": Column("string", "accuracy, roc_auc or r2. Over several tasks it is their mean.")}
_LEAKAGE = _with_interval(
    "leakage",
    "The chance that the strongest attack on the model's answers scores a member above a non-member (AUC): "
    "0.5 is guessing, and 1 is certainty.",
    "Leakage",
)
_WEIGHTS_LEAKAGE = _with_interval(
    "weights_leakage", "The leakage if the attacker gets the weights.", "Leakage of weights"
)
_EPSILON = {
    "epsilon": Column(
        "number",
        "The differential privacy guarantee, for one member replaced by another graph. Smaller is stronger, and "
        "above 8 it guarantees nothing. Rows of protocols 1 and 2 give it for one graph added or removed.",
        "Epsilon",
    ),
    "delta": Column("number", "The delta of that guarantee."),
}
_TUNED = {
    "tuned": Column(
        "verdict",
        "True if the tuner chose this setting, and False if it is a default or was picked by hand. It is empty if "
        "there is nothing to tune, or the record does not say.",
    )
}
_PUBLIC = "It also used unlabelled graphs from outside the population."
_HARM = (
    "How much more it leaks than a coin toss between no defense and no model, at equal utility, as a share of the "
    "undefended model's leak. Above 0 it makes things worse."
)
_DESCRIPTION = {
    **_TITLE,
    "summary": Column("string", "What the method does, in one line."),
    "source": Column("string", "The method's paper."),
}
_PROTECTIONS = {
    **_with_interval(
        "protection",
        "The share of the leak that it removes at equal utility, if the attacker gets answers. At 0 it does no better "
        "than tossing a coin between no defense and no model. At 1 it keeps all the utility and leaks nothing.",
        "Protection",
    ),
    **_with_interval(
        "weights_protection",
        "The protection if the attacker gets the weights. Each setting counts with what its weights leak overall, or "
        "within their worst class or task if that is more.",
        "With weights published",
    ),
    **_with_interval(
        "tail_protection", "The protection of the members whom answers expose at 1% false positives.", "In the tail"
    ),
    **_with_interval(
        "worst_class_protection",
        "The protection if each setting counts with the class or task that its answers leak most.",
        "Worst-class protection",
    ),
    **_with_interval("harm", f"{_HARM} It is that of the least harmful setting.", type_="number"),
    **_with_interval("weights_harm", "The harm if the attacker gets the weights.", type_="number"),
}
_AT_LEVEL = "The least leakage of any mix of its entries and none that keeps {}% of the utility."
_FOR_WEIGHTS = "The same if the attacker gets the weights."
_STANDING = {
    "rank": Column("integer", "Its place among all defenses, by protection. 1 is best, and none has no rank."),
    "weights_rank": Column("integer", _FOR_WEIGHTS),
    "tied_with_best": Column(
        "verdict",
        "The paired interval cannot show that the first protects more, and it is not collapsed, or shown to do "
        "more harm than it gives protection.",
        "Tied for first",
    ),
    "weights_tied_with_best": Column("verdict", _FOR_WEIGHTS),
    "public_data": Column("verdict", f"{_PUBLIC} This puts it in one of the two divisions."),
    "division_rank": Column("integer", "Its place among the defenses of its division."),
    "weights_division_rank": Column("integer", _FOR_WEIGHTS),
    "tied_in_division": Column("verdict", "Like tied_with_best, against the first of its division."),
    "weights_tied_in_division": Column("verdict", _FOR_WEIGHTS),
    "beats_baselines": Column(
        "verdict",
        "Its protection exceeds that of the best baseline, by the paired interval. With public data it must also "
        "exceed that of pseudo_label. It is empty if a baseline that would decide is not on the board.",
        "Beats baselines",
    ),
    "weights_beats_baselines": Column("verdict", _FOR_WEIGHTS),
    "collapsed": Column("verdict", "None of its entries can be told from a constant answer."),
    "tuned": Column("verdict", "False if any of its entries is untuned, and empty if none of them says."),
    "guarantee": Column("verdict", "False if any of its entries has an epsilon above 8, and empty if none has one."),
    "epsilon": Column("number", "The largest epsilon among its entries."),
    "training_cost": Column("number", "Its training time as a multiple of none's: the median over its entries."),
}
LEVELS = (100, 90, 75, 50)
"""The percentages of the utility at which `methods.csv` gives each method's least leakage."""

CELL_KEY = list(_CELL)
"""The columns that name an entry."""
ATTACK_KEY = [*_CELL, *_POOL, *_ATTACK]
"""The columns that name one attack on an entry."""

TABLES: dict[str, dict[str, Column]] = {
    "leaderboard": {
        **_CELL,
        "method": Column("string", "The defense without its parameters. All its settings form one curve."),
        "rank": Column("integer", "Its rank by protection, on its dataset and model. 1 is best.", "Rank"),
        "protection": Column("rate", "The protection that this one setting gives, from 0 to 1.", "Protection"),
        **_UTILITY,
        **_LEAKAGE,
        "leaks": Column("boolean", "The interval of leakage, or of worst_class_leakage, lies above 0.5."),
        **_with_interval(
            "rare_class_leakage",
            "The leakage within the class or task that has the fewest graphs.",
            "Rarest-class leakage",
        ),
        "rare_class": Column("string", "The class or task that rare_class_leakage is about."),
        **_with_interval(
            "worst_class_leakage", "The leakage within the class or task that leaks most.", "Worst-class leakage"
        ),
        "worst_class": Column("string", "The class or task that worst_class_leakage is about."),
        **_WEIGHTS_LEAKAGE,
        **_with_interval(
            "weights_worst_class_leakage",
            "The leakage if the attacker gets the weights, within the class or task for which that is highest.",
            "Worst-class leakage of weights",
        ),
        "weights_worst_class": Column("string", "The class or task that weights_worst_class_leakage is about."),
        "weights_highest_leakage": Column(
            "rate", "The higher of weights_leakage and weights_worst_class_leakage. weights_protection rests on it."
        ),
        "weights_utility": Column("number", "The utility of those weights alone, without the rest of the defense."),
        "label_only_leakage": Column(
            "rate", "The leakage if the attacker sees only the predicted class.", "Labels only"
        ),
        **_with_interval("tpr_at_1pct_fpr", f"{_TPR}, by the attack on answers that finds most.", "Found at 1%"),
        "tpr_at_01pct_fpr": Column("rate", "Like tpr_at_1pct_fpr, at 0.1%."),
        "weights_tpr_at_1pct_fpr": Column("rate", "Like tpr_at_1pct_fpr, if the attacker gets the weights."),
        "canaries": Column(
            "integer", "The number of graphs that were mislabelled on purpose, in a second pool of models."
        ),
        **_with_interval(
            "canary_auc",
            "The leakage of those graphs. Its attack is the best on the same targets, so it reads a little high.",
            "Canaries",
        ),
        **_with_interval("canary_tpr_at_1pct_fpr", "Like tpr_at_1pct_fpr, for those graphs."),
        **_EPSILON,
        "guarantee": Column(
            "verdict", "True if epsilon is at most 8, False if it is larger and so guarantees nothing, and else empty."
        ),
        **_TUNED,
        "public_data": Column("boolean", _PUBLIC),
        "worst_attack": Column("string", "The attack on answers with the highest mean AUC.", "Worst attack"),
        "flags": Column("string", "What a reader must not miss, separated by spaces.", "Flags"),
        **_TITLE,
        "harm": Column("number", _HARM),
        **_UTILITY_KEPT,
        **_UTILITY_METRIC,
        "trivial_utility": Column(
            "rate", "The utility of a constant answer: majority_acc, 0.5 for roc_auc, or 0 for r2."
        ),
        "rounds": Column("integer", "The number of splits of the data that the row rests on."),
        "n_models": Column("integer", "The number of models that were attacked, which is four in each round."),
        "members": Column("integer", "The number of graphs that each model trained on."),
        "epochs": Column("integer", "The suite's epochs. A defense that sets its own has them in params."),
        "version": Column("string", "The version of Leakboard that measured it."),
        "protocol_version": Column("integer", "Rows of different protocol versions cannot be compared."),
        **_with_interval("utility_diff", "Its utility minus the undefended model's, paired by target.", type_="number"),
        **_with_interval("leakage_diff", "Its leakage minus the undefended model's, paired by target.", type_="number"),
        "pareto": Column("boolean", "No other entry is as good on utility and leakage, and better on one."),
        **_with_interval("test_acc", "Mean accuracy on the non-members."),
        **_with_interval(
            "test_acc_diff", "Its test_acc minus the undefended model's, paired by target.", type_="number"
        ),
        "test_balanced_acc": Column("rate", "Like test_acc, with every class weighed equally."),
        "test_roc_auc": Column("rate", "Mean ROC-AUC on the non-members, macro one-vs-rest beyond two classes."),
        "train_acc": Column("rate", "Mean accuracy on the members."),
        "majority_acc": Column("rate", "Test accuracy of always answering the members' majority class."),
        "size_acc": Column("rate", "Test accuracy of logistic regression on the node count alone."),
        "tpr_attack": Column("string", "The attack that gave tpr_at_1pct_fpr."),
        **{
            f"{name}_auc": Column("rate", f"Mean AUC of {name}, in its best setting if several ran.")
            for name in ("gap", "glo_mia", "loss", "mentr")
        },
        "glo_mia_acc": Column("rate", "Mean accuracy of glo_mia, in its most accurate setting if several ran."),
        "params": Column("string", "Every parameter of the defense, as JSON."),
        "defense_hash": Column(
            "string", "A fingerprint of the defense: of its version if it is built in, or of its code."
        ),
        "protocol": Column("string", "A fingerprint of all that makes rows comparable."),
    },
    "methods": {
        **_WORKLOAD,
        **_METHOD,
        **_PROTECTIONS,
        **_STANDING,
        "best_entry": Column("string", "The method's entry with the best rank."),
        "utility": Column("number", "The utility of its best entry.", "Utility"),
        "leakage": Column("rate", "The leakage of its best entry.", "Leakage"),
        "worse_than_none": Column(
            "verdict", "That entry is shown to leak more than the undefended model.", "Leaks more"
        ),
        "leakage_at_100": Column("rate", _AT_LEVEL.format(100)),
        **_with_interval("leakage_at_90", _AT_LEVEL.format(90), "Leakage at 90% of the utility"),
        "leakage_at_75": Column("rate", _AT_LEVEL.format(75)),
        "leakage_at_50": Column("rate", _AT_LEVEL.format(50)),
        **_with_interval("weights_leakage_at_90", "Like leakage_at_90, for weights_highest_leakage."),
        "entries": Column("integer", "How many settings were measured. More can only raise protection.", "Entries"),
        "designed_here": Column("verdict", "The method declares that it was designed on this dataset."),
        **_DESCRIPTION,
    },
    "overall": {
        **_METHOD,
        "workloads": Column("integer", "The pairs of a dataset and a model that its figures rest on.", "Workloads"),
        **_PROTECTIONS,
        **_STANDING,
        "incomplete": Column(
            "verdict", "It lacks some workloads. Its figures rest on the others, and it ranks after complete methods."
        ),
        "weights_incomplete": Column("verdict", _FOR_WEIGHTS),
        "collapsed_workloads": Column("integer", "The workloads on which all its entries are collapsed."),
        "worse_than_none": Column(
            "verdict",
            "Its best entry is shown to leak more than none on some workload, and the others do not make up for it.",
        ),
        **_with_interval(
            "leakage_at_90",
            f"{_AT_LEVEL.format(90)} It is the mean over its workloads.",
            "Leakage at 90% of the utility",
        ),
        **_with_interval("weights_leakage_at_90", "Like leakage_at_90, for weights_highest_leakage."),
        "designed_on": Column("string", "The datasets on which the method declares that it was designed."),
        "unseen_workloads": Column("integer", "How many of its workloads have other datasets than those."),
        **_with_interval("unseen_protection", "Its protection on those workloads alone."),
        **_with_interval("unseen_weights_protection", _FOR_WEIGHTS),
        **_DESCRIPTION,
    },
    "guarantees": {
        **_CELL,
        **_METHOD,
        **_TITLE,
        "budget": Column("integer", "The smallest of 1, 3 and 8 that its epsilon stays within."),
        **_EPSILON,
        **_UTILITY,
        **_UTILITY_KEPT,
        **_UTILITY_METRIC,
        **_LEAKAGE,
        **_WEIGHTS_LEAKAGE,
        "leakage_bound": Column("rate", "The highest leakage that its epsilon and delta allow to any attack."),
        "collapsed": Column("boolean", "Its utility cannot be told from a constant answer's."),
        "public_data": Column("boolean", _PUBLIC),
        **_TUNED,
    },
    "attacks": {
        **_CELL,
        **_POOL,
        **_ATTACK,
        "access": Column("string", "What the attacker has of the target: labels, probabilities or weights."),
        "knowledge": Column("string", "Which models of its own the attacker has: shadow or reference."),
        "asks_about": Column("string", "The graphs that it needs to ask about: unchanged, perturbed or edited."),
        **_with_interval("acc", "Mean balanced accuracy of the attack's decisions."),
        **_with_interval("auc", "Mean AUC over the targets, not mirrored."),
        **_with_interval("tpr_at_1pct_fpr", f"{_TPR}, over all targets. Empty below 500 non-member trials."),
        "tpr_at_01pct_fpr": Column("rate", "Like tpr_at_1pct_fpr, at 0.1%. It needs 5,000 trials."),
        **_QUERIES,
        "adaptive": Column("boolean", "The attack is not among the suite's."),
        "params": Column("string", "Every parameter of the attack, as JSON."),
    },
    "runs": {
        **_CELL,
        **_POOL,
        **_TARGET,
        **_ATTACK,
        "train_acc": Column(
            "rate", "The attacked model's accuracy on its members; in the canary pool, on its canaries."
        ),
        "test_acc": Column("rate", "Its accuracy on its non-members; in the canary pool, on the other canaries."),
        "test_balanced_acc": Column("rate", "The same, with every class weighed equally."),
        "test_roc_auc": Column("rate", "Its ROC-AUC on its non-members."),
        "test_r2": Column("number", "Its R² on its non-members, if the labels are numbers."),
        "acc": Column("rate", "Balanced accuracy of the attack's decisions, averaged over repeats."),
        "auc": Column("rate", "AUC of the attack's scores, averaged over repeats."),
        **_ERRORS,
        "tail": Column("number", "The target's part in the attack's tpr_at_1pct_fpr."),
        "scaler": Column("number", "The perturbation scaler that the attack chose, averaged over repeats."),
        "threshold": Column("number", "A higher score means member. Empty if it differs between graphs."),
        **_QUERIES,
        "note": Column("string", "What the attack chose for this target and why, such as the edits that it ran."),
    },
    "scores": {
        **_CELL,
        **_POOL,
        **{key: _TARGET[key] for key in ("round", "quarter")},
        **_ATTACK,
        "repeat": Column("integer", "The attack's repeat, from 0."),
        **_GRAPH,
        "member": Column("boolean", "The target trained on the graph."),
        "score": Column("number", "The attack's score, higher meaning member."),
        "weight": Column("number", "How many graphs of the population it stands for: 1 without a sample."),
    },
    "roc": {
        **_CELL,
        **_POOL,
        **_ATTACK,
        "fpr": Column("rate", "False positive rate over all targets."),
        "tpr": Column("rate", "True positive rate over all targets."),
    },
    "classes": {
        **_CELL,
        **_CLASS,
        "members": Column("number", "Mean members of the class in a target."),
        **_with_interval("leakage", "The entry's leakage, judged on the graphs of this class alone."),
        "worst_attack": Column("string", "The attack with the highest mean AUC there."),
        "leaks": Column("boolean", "The interval lies above 0.5. It allows for all attacks and classes tried."),
        **_with_interval("weights_leakage", "The leakage within this class if the attacker gets the weights."),
    },
    "class_runs": {
        **_CELL,
        **_CLASS,
        **_TARGET,
        **_ATTACK,
        "members": Column("integer", "The target's members of this class."),
        "auc": Column("rate", "AUC of the attack's scores within the class, averaged over repeats."),
        **_ERRORS,
    },
    "at_risk": {
        **_CELL,
        **_GRAPH,
        "line": Column("integer", "Its line in a table of molecules."),
        "smiles": Column("string", "Its SMILES, only with --structures."),
        **_CLASS,
        **_ATTACK,
        "as_member": Column("rate", "The share of its class's non-members that it outscores when it is a member."),
        "as_non_member": Column("rate", "The share of those that it outscores when it is not a member."),
        "risk": Column("number", "How much training on the graph exposes it: as_member minus as_non_member."),
    },
    "histograms": {
        **_CELL,
        **_ATTACK,
        "low": Column("number", "Where the first bin starts. It also takes the scores below."),
        "high": Column("number", "Where the last bin ends. It also takes the scores above."),
        "members": Column("string", "The members' trials in each of the equal bins, separated by spaces."),
        "non_members": Column("string", "The same for the non-members."),
    },
    "blocks": {
        **_CELL,
        "figure": Column("string", "The column of leaderboard.csv that the table is for."),
        "attack": Column("string", "For a leakage or a TPR, the strongest attack, whose table this is."),
        "targets": Column("integer", "The table's number of rows. It has a column for each block of graphs."),
        "cells": Column("string", "What each target and block alone would suggest, row by row, separated by spaces."),
    },
    "costs": {
        **_CELL,
        "processor": Column("string", "The processor that did the work."),
        "training_seconds": Column("number", "Core-seconds of training: a model's median, times the models."),
        "attack_seconds": Column("number", "Core-seconds of the attacks, with their queries."),
    },
}

ROWS = {
    "leaderboard": "entry",
    "methods": "method on a dataset and model",
    "overall": "method, if the board has several datasets or models",
    "guarantees": "entry with an epsilon of at most 8",
    "attacks": "attack on an entry",
    "runs": "attack on a target",
    "scores": "graph that an attack scored for a target",
    "roc": "point of an attack's curve",
    "classes": "class or task of an entry",
    "class_runs": "target, class, and attack that the class's leakage rests on",
    "at_risk": "of an entry's 50 graphs whose score rises most when they are trained on",
    "histograms": "attack on an entry",
    "blocks": "table from which an entry's paired intervals are made",
    "costs": "entry",
}
"""Each table has one row for each of these."""

FLAGS = {
    "wrapped": "its answers are not simply one trained model's, so their leakage is only as good as our attacks",
    "masking": "it hides its confidence and still memorises: it shows a leak, and attacks that see only labels do "
    "better than those that read the probabilities of the unchanged graph, by 0.03 more than without a defense",
    "collapsed": "its utility cannot be told from a constant answer's: it is at most 0.02 higher, or its interval "
    "reaches down to that, and the model does not rank the classes with a ROC-AUC of 0.65",
    "own_model": "the defense replaced the architecture",
    "public_data": "the defense also used unlabelled graphs from outside the population",
    "no_effect": "it answers exactly as the undefended model does, so the defense did nothing here",
    "order_sensitive": "its answers change when a graph's nodes are renumbered, which an attacker can use",
    "recognises_members": "it answers a member unlike a near copy of it, which gives the member away",
    "ignores_copies": "it answers changed features in `Queries.x` unlike a graph that has them, which blinds glo_mia",
    "adaptive": "attacks beyond the suite's were run, which can only raise leakage",
    "failed": "training, an attack or a check failed, so there is no leakage and no rank",
}
