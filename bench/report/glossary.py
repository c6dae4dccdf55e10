"""How the report names and describes defenses and attacks. It knows them only from a board's records."""

from typing import NamedTuple

from bench.results.board import Results

_TITLES_FOR_OLD_RECORDS = {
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
"""The titles of built-in defenses whose records hold none. Do not add to this: a defense declares its own `title`."""


class Description(NamedTuple):
    """What a reader is told about one defense or attack.

    Attributes:
        title: Its name as a paper would give it, such as "DP-SGD".
        summary: One line on what it does.
        source: Its paper, or "" if it declares none. The summary of an attack or of an old record names the paper.
    """

    title: str
    summary: str
    source: str


def describe(name: str, results: Results) -> Description:
    """Look up a defense or an attack in the records of a board.

    Args:
        name: Its name in a SPEC.
        results: The board.

    Returns:
        Its description. Without a title of its own, "my_idea" is called "My idea".
    """
    title = _recorded_text(results, "titles", name) or _TITLES_FOR_OLD_RECORDS.get(name, name)
    if title == name:
        title = name.replace("_", " ").capitalize()
    summary = results.about["summaries"].get(name) or "Its author gave no description."
    return Description(title, str(summary), _recorded_text(results, "sources", name))


def method_title(method: str, results: Results) -> str:
    """Name a method as a paper would.

    Args:
        method: The name of a defense, or those of a stack of defenses joined by " + ".
        results: A board that has the method.

    Returns:
        A title such as "DP-SGD + Label only".
    """
    return " + ".join(describe(name, results).title for name in method.split(" + "))


def _recorded_text(results: Results, key: str, name: str) -> str:
    """Return a defense's text under this key of `Record.about`, from the newest record that has one, or else ""."""
    records = [record for record in results.records if name in record.about.get(key, {})]
    if not records:
        return ""
    newest = max(records, key=lambda record: record.about.get("date", ""))
    return str(newest.about[key][name])
