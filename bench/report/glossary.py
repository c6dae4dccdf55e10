"""What the report says about each column, defense and attack."""

import ast
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple


class Term(NamedTuple):
    heading: str
    meaning: str


TERMS = {
    "method": Term("Method", "A defense with all the settings of it that were run."),
    "protection": Term(
        "Protection",
        "How much leakage the method removes at equal utility. At 0 it does no better than tossing a coin between no "
        "defense and no model. At 1 it keeps all the utility and leaks nothing.",
    ),
    **{
        f"leakage_at_{kept}": Term(
            f"Leakage at {kept}%",
            f"The least leakage that its settings offer with {kept}% of the lead of none over a constant answer.",
        )
        for kept in (100, 90, 75, 50)
    },
    "worst_class_protection": Term("Worst-class protection", "Protection for the class that leaks most under none."),
    "entries": Term("Entries", "How many of its settings were measured. More can only raise protection."),
    "beats_baselines": Term(
        "Beats baselines", "Its protection exceeds that of training less and of discarding members, by the interval."
    ),
    "rank": Term("Rank", "First the entries within the ranking limit, by least leakage; then the others, by utility."),
    "defense": Term("Defense", "One setting of a method, also called an entry. none is the undefended model."),
    "utility": Term("Utility", "How well the model classifies graphs that it did not train on."),
    "leakage": Term(
        "Leakage (AUC)",
        "The chance that the strongest attack scores a member above a non-member: 0.5 is guessing, 1 is certainty.",
    ),
    "worst_attack": Term("Worst attack", "The attack that gave the leakage."),
    "worst_class_leakage": Term("Worst class", "The leakage within the class that leaks most, with its name."),
    "label_only_leakage": Term("Labels only", "The leakage if the attacker sees the predicted class and nothing else."),
    "tpr_at_1pct_fpr": Term(
        "TPR at 1% FPR",
        "The share of members found while accusing 1% of the non-members, with the attack that finds most.",
    ),
    "canary_auc": Term("Canary AUC", "The leakage of graphs that were mislabelled on purpose, as outliers would be."),
    "epsilon": Term("Epsilon", "The differential privacy guarantee. Smaller is stronger, and above 10 it says little."),
    "flags": Term("Flags", "What a reader must not miss about the entry."),
}

PAPER_NAMES = {
    "none": "No defense",
    "adv_reg": "Adversarial regularisation",
    "convex_concave": "Convex-concave loss",
    "dmp": "DMP",
    "dp_sgd": "DP-SGD",
    "drop_edge": "DropEdge",
    "hamp": "HAMP",
    "memguard": "MemGuard",
    "mist": "MIST",
    "relax_loss": "RelaxLoss",
    "selena": "SELENA",
    "split_ai": "Split-AI",
}


@cache
def _built_in() -> dict[str, str]:
    """The first line of each docstring. The files are parsed, since importing them would load torch."""
    root, lines = Path(__file__).parents[2], {}
    for path in (*root.glob("defenses/*.py"), *root.glob("bench/attacks/*.py")):
        for cls in (node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef)):
            for line in cls.body:
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "name":
                    lines[ast.literal_eval(line.value)] = (ast.get_docstring(cls) or "").partition("\n")[0]
    return lines


def summary_of(name: str, about: Mapping[str, Any]) -> str:
    """Of a defense or attack. A folder of the first release records none."""
    return str(about.get("summaries", {}).get(name) or _built_in().get(name) or "Its author gave no description.")


def paper_name(method: str) -> str:
    return " + ".join(PAPER_NAMES.get(name) or name.replace("_", " ").capitalize() for name in method.split(" + "))
