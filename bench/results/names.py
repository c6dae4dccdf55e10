"""Take apart the names of defenses and attacks, as the tables write them.

A *SPEC* is a name with its parameters, such as `dropout(p=0.5) + weight_decay`. Its *method* is the names alone. Its
*setting* is the method followed by all parameters as JSON, which is the same however the SPEC was spelt.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

IF_WRAPPED = " if wrapped"
"""A protocol lists each attack by its setting and its version or hash. It adds this if only some entries get it."""

_QUOTED_TEXT = re.compile(r"'[^']*'|\"[^\"]*\"")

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
_PAPER_IN_AN_OLD_SUMMARY = re.compile(r" \((?P<paper>[A-Z][^()]*, (?:19|20)\d\d)\)")


def names_in(spec: str) -> list[str]:
    """Return the name of each defense in a stack, or the one name of an attack."""
    terms = _QUOTED_TEXT.sub("", spec).split(" + ")
    return [term.partition("(")[0] for term in terms]


def method_of(spec: str) -> str:
    """Return a SPEC without its parameters."""
    return " + ".join(names_in(spec))


def description_of(method: str, about: Mapping[str, Any]) -> dict[str, str]:
    """Describe a method by what its defenses declare about themselves.

    Args:
        method: The method, which may be a stack.
        about: The `about` of a record or of a board. Without a title there, "my_idea" is called "My idea".

    Returns:
        The columns `title`, `summary` and `source`.
    """
    titles = []
    summaries = []
    sources = []
    for name in names_in(method):
        title = about.get("titles", {}).get(name) or _TITLES_FOR_OLD_RECORDS.get(name, name)
        titles.append(name.replace("_", " ").strip().capitalize() if title == name else title)
        summary = about.get("summaries", {}).get(name) or ""
        source = about.get("sources", {}).get(name)
        paper = _PAPER_IN_AN_OLD_SUMMARY.search(summary)
        if source is None and paper:
            source = paper["paper"]
            summary = summary.replace(paper[0], "")
        summaries.append(summary)
        sources.append(source)
    return {
        "title": " + ".join(titles),
        "summary": " ".join(filter(None, summaries)),
        "source": "; ".join(filter(None, sources)),
    }


def setting_of(spec: str, params: str) -> str:
    """Return the setting of a SPEC, given all of its parameters as JSON."""
    return f"{method_of(spec)} {json.dumps(json.loads(params), sort_keys=True)}"


def spec_of(setting: str) -> str:
    """Return a SPEC for one attack, from its setting. Anything after the setting is ignored."""
    name, _, rest = setting.partition(" ")
    params, _ = json.JSONDecoder().raw_decode(rest)
    arguments = [f"{key}={value!r}" for key, value in params.items() if value is not None]
    return f"{name}({', '.join(arguments)})" if arguments else name


def group_word(entry: Mapping[str, Any] | pd.Series) -> str:
    """Name what an entry's leakage is broken down by.

    Args:
        entry: A row of `leaderboard.csv`.

    Returns:
        "class", or "task" if the labels are numbers or yes/no tasks, which have no majority class.
    """
    return "task" if pd.isna(entry.get("majority_acc")) else "class"
