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
        about: The `about` of a record or of a board. A defense without a title there is called by its name.

    Returns:
        The columns `title`, `summary` and `source`.
    """
    names = names_in(method)
    titles = [about.get("titles", {}).get(name) or name for name in names]
    summaries = [about.get("summaries", {}).get(name) for name in names]
    sources = [about.get("sources", {}).get(name) for name in names]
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
