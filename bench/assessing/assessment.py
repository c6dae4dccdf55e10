"""What an assessment found."""

from dataclasses import dataclass
from math import isnan, nan

import pandas as pd

from bench.assessing.gate import Gate, gate_of

FLAGS = {
    "too_few": "Too few molecules could be held out for an attack to be judged, so nothing was measured.",
    "misfit": "The predictions for the members fit their labels no better than chance, or fit another column's better. "
    "Either they are joined to the wrong rows, classes, columns or units, or the model has learnt nothing.",
    "rounded": "Many predictions tie at few decimals, as if they were rounded, which hides leakage. Give all digits.",
    "shifted": "Members and non-members can be told apart with no model, as under a scaffold or time split, so the "
    "leakage is not the model's alone. Assess a model that was trained on a random split.",
    "overlap": "Some graphs are among both the members and the non-members. They are left out.",
    "rescaled": "The predictions match their labels better in logarithms or on another scale, as when they are "
    "standardised or in other units. They were attacked both rescaled and as given.",
    "abstains": "Some graphs have a label and no prediction. An attacker sees that too, so it counts as an answer. If "
    "those predictions were only left out, add them.",
    "held_out": "`leakboard train` held some of its table's rows out. If those are among the members given here, the "
    "figures read too low. Take the members from graphs.csv in its evidence, or train with --holdout 0.",
    "no_references": "No reference model was used, so the true leakage is likely higher. They need `train`, in "
    "bench.assess, and a trace of their own members.",
    "named_attacks": "Only the attacks named in `attacks` were run, so the default ones may find more.",
    "unchanged_only": "The attacks that ask about changed graphs were not run. They need a model that answers from "
    "SMILES, or from x, edge_index and edge_attr alone.",
    "no_weights": "The weights were not attacked, and can leak far more than the answers. Before you hand them on, "
    "give bench.assess the model from bench.load, or a torch module that has gradients.",
    "random": "The model answers at random, even in eval mode. The attacks used its mean answer.",
}
UNSOUND = ("too_few", "misfit", "rounded", "shifted")


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What `assess` found. docs/assessing.md describes each attribute. A figure that was not measured is NaN.

    A *leakage* is the AUC of the best attack. A *TPR at 1% FPR* is the share of members that it finds while it accuses
    1% of the non-members. `_lo` and `_hi` are the ends of a 95% interval. The figures that start with `weights_` are
    for an attacker who has the model's weights, and the others for one who has its answers.
    """

    leaks: bool
    leakage: float = nan
    leakage_lo: float = nan
    leakage_hi: float = nan
    tpr_at_1pct_fpr: float = nan
    tpr_at_1pct_fpr_lo: float = nan
    tpr_at_1pct_fpr_hi: float = nan
    worst_attack: str
    rare_class: str
    rare_class_leakage: float = nan
    rare_class_leakage_lo: float = nan
    rare_class_leakage_hi: float = nan
    worst_class: str
    worst_class_leakage: float = nan
    worst_class_leakage_lo: float = nan
    worst_class_leakage_hi: float = nan
    weights_leakage: float = nan
    weights_leakage_lo: float = nan
    weights_leakage_hi: float = nan
    weights_tpr_at_1pct_fpr: float = nan
    weights_tpr_at_1pct_fpr_lo: float = nan
    weights_tpr_at_1pct_fpr_hi: float = nan
    weights_worst_class: str = ""
    weights_worst_class_leakage: float = nan
    weights_worst_class_leakage_lo: float = nan
    weights_worst_class_leakage_hi: float = nan
    analog_leakage: float = nan
    analog_leakage_lo: float = nan
    analog_leakage_hi: float = nan
    group_kind: str = "class"
    """What the rows of `classes` are: "class" or "task"."""
    utility_metric: str = ""
    utility: float = nan
    member_utility: float = nan
    blind_auc: float = nan
    flags: tuple[str, ...]
    verdict: str = ""
    skipped: str = ""
    """A sentence on the costly attacks that were not worth their queries, and on one on weights that failed."""
    attacks: pd.DataFrame
    classes: pd.DataFrame
    graphs: pd.DataFrame
    roc: pd.DataFrame

    @property
    def sound(self) -> bool:
        """Whether the input allows a verdict. If not, a low figure shows no safety."""
        return not set(self.flags) & set(UNSOUND)

    @property
    def weights_attacked(self) -> bool:
        """Whether the figures cover the weights, and not just the answers."""
        return not isnan(self.weights_leakage)

    def gate(self, max_leakage: float | None = None, max_tpr: float | None = None) -> Gate:
        """Decide whether the model is within one or both limits, and say why.

        It passes if the assessment is sound and each 95% interval ends below its limit: overall and in every class or
        task, for the answers and, if they were attacked, for the weights.

        Args:
            max_leakage: The limit for the AUC, such as 0.65.
            max_tpr: The limit for the share of members found at 1% false positives, such as 0.05.

        Returns:
            The decision, which is true if the model passed, and prints as its reasons.

        Raises:
            InputError: If there is no limit, or one is not from 0 to 1.
        """
        return gate_of(self, max_leakage, max_tpr)

    def passes(self, max_leakage: float | None = None, max_tpr: float | None = None) -> bool:
        """Return whether the model passes the `gate` with these limits."""
        return self.gate(max_leakage, max_tpr).passed

    def __str__(self) -> str:
        lines = [self.verdict, *(f"{flag}: {FLAGS[flag]}" for flag in self.flags)]
        if self.skipped:
            lines.append(self.skipped)
        return "\n".join(lines)

    __repr__ = __str__


def too_few_to_assess() -> Assessment:
    """Return the assessment of a model that has too few non-members to be attacked. It passes no gate."""
    return Assessment(
        leaks=False,
        worst_attack="",
        rare_class="",
        worst_class="",
        flags=("too_few",),
        verdict="No verdict: the table is too small to tell what the model leaks.",
        attacks=pd.DataFrame(columns=["attack", "auc"]),
        classes=pd.DataFrame(columns=["class", "members", "non_members", "leakage", "leakage_lo", "leakage_hi"]),
        graphs=pd.DataFrame(columns=["line", "member", "label", "left_out", "exposure"]),
        roc=pd.DataFrame(columns=["attack", "fpr", "tpr"]),
    )
