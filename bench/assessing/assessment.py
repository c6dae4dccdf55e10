"""What an assessment found, and the sentence that says it."""

from dataclasses import dataclass
from math import nan

import pandas as pd

from bench.results.entry import has_rare_class
from bench.sheets import listed

FLAGS = {
    "misfit": "The predictions for the members fit their labels no better than chance. Either they are joined to the "
    "wrong rows, classes or units, or the model has learnt nothing.",
    "rounded": "Many predictions tie at few decimals, as if they were rounded, which hides leakage. Give all digits.",
    "shifted": "Members and non-members can be told apart with no model, as under a scaffold or time split, so the "
    "leakage is not the model's alone. Assess a model that was trained on a random split.",
    "overlap": "Some graphs are among both the members and the non-members. They are left out.",
    "no_references": "No reference model was used, so the true leakage is likely higher. They need `train`, in "
    "bench.assess, and a trace of their own members.",
    "unchanged_only": "The attacks that ask about changed graphs were not run. They need a model that answers from "
    "SMILES, or from x, edge_index and edge_attr alone.",
    "no_weights": "The attack on the weights was not run, because the module gives no gradients.",
    "random": "The model answers at random, even in eval mode. The attacks used its mean answer.",
}
UNSOUND = ("misfit", "rounded", "shifted")


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What `assess` found. docs/assessing.md describes it. A figure that was not measured is NaN."""

    leaks: bool
    leakage: float
    leakage_lo: float
    leakage_hi: float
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
    analog_leakage: float = nan
    analog_leakage_lo: float = nan
    analog_leakage_hi: float = nan
    utility_metric: str = ""
    utility: float = nan
    member_utility: float = nan
    blind_auc: float = nan
    flags: tuple[str, ...]
    verdict: str = ""
    attacks: pd.DataFrame
    classes: pd.DataFrame
    graphs: pd.DataFrame
    roc: pd.DataFrame

    @property
    def sound(self) -> bool:
        return not set(self.flags) & set(UNSOUND)

    def passes(self, max_leakage: float) -> bool:
        """Whether it is sound, and the intervals of `leakage` and of every class's or task's end below this."""
        return self.sound and self.leakage_hi < max_leakage and self.worst_class_leakage_hi < max_leakage

    def __str__(self) -> str:
        return "\n".join([self.verdict, *(f"{flag}: {FLAGS[flag]}" for flag in self.flags)])

    __repr__ = __str__


def verdict_of(result: Assessment) -> str:
    def figure(name: str, interval: str = "") -> str:
        value, low, high = (getattr(result, name + end) for end in ("", "_lo", "_hi"))
        start = "just over 0.50" if 0.5 < low <= 0.505 else f"{low:.2f}"
        return f"{value:.2f} ({interval}{start} to {high:.2f})"

    overall = f"an AUC of {figure('leakage', '0.5 is guessing; 95% interval ')}"
    if not result.sound and not result.leaks:
        said = [f"No verdict: the attacks reach {overall}, but the input is unsound, so that shows no safety."]
    elif "shifted" in result.flags:
        said = [f"No verdict: an attack reaches {overall}, but {result.blind_auc:.2f} is possible with no model."]
    elif result.leakage_lo > 0.5:
        said = [f"This model leaks: an attack tells members from non-members with {overall}."]
    elif result.leaks:
        said = [f"This model leaks within a class, though over all graphs the attacks reach only {overall}."]
    else:
        said = [f"These attacks found no evidence of a leak in the model's answers: they reach {overall}."]
    word = "task" if result.utility_metric == "r2" else "class"
    rare = has_rare_class(result.classes.members[result.classes.leakage.notna()])
    worst = len(result.classes) > 1 and not (rare and result.worst_class == result.rare_class)
    settings = {
        "rare_class_leakage": f"In the rarest {word}, {result.rare_class}," * rare,
        "worst_class_leakage": f"In the worst {word}, {result.worst_class}," * worst,
        "weights_leakage": "For an attacker who has the weights",
        "analog_leakage": "For one who asks only about a close analog",
    }
    said += [f"{who} it is {figure(key)}." for key, who in settings.items() if who and pd.notna(getattr(result, key))]
    if small := result.classes["class"][result.classes.leakage.isna() & (result.classes.members > 0)].tolist():
        said.append(f"These classes are too small to tell, and may leak more: {listed(small, 10)}.")
    metric = {"roc_auc": "ROC-AUC", "r2": "R²"}.get(result.utility_metric, result.utility_metric)
    said.append(f"The model's {metric} is {result.member_utility:.2f} on members and {result.utility:.2f} on others.")
    return " ".join(said)
