"""How the report names and describes defenses and attacks."""

from collections.abc import Mapping
from typing import Any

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
    "pate": "PATE",
    "relax_loss": "RelaxLoss",
    "selena": "SELENA",
    "split_ai": "Split-AI",
}


def summary_of(name: str, about: Mapping[str, Any]) -> str:
    """Look up what a defense or an attack does.

    Args:
        name: Its name in a SPEC.
        about: The board's `Results.about`.

    Returns:
        The one line that its records hold, or a sentence that says that there is none.
    """
    return str(about.get("summaries", {}).get(name) or "Its author gave no description.")


def paper_name(method: str) -> str:
    """Name a method as a paper would.

    Args:
        method: The name of a defense, or those of a stack of defenses joined by " + ".

    Returns:
        A title such as "DP-SGD + Label only".
    """
    titles = [PAPER_NAMES.get(name) or name.replace("_", " ").capitalize() for name in method.split(" + ")]
    return " + ".join(titles)
