"""Compare the names of columns, and list names in messages."""

from collections.abc import Collection
from itertools import islice


def normalised_name(name: str) -> str:
    """Return what the spellings of a column's name share: "Standard_Value " becomes "standard value"."""
    return " ".join(name.casefold().replace("_", " ").split())


def listed(names: Collection[str], most: int = 40) -> str:
    """Return the first `most` names in quotes, separated by commas, and say how many more there are."""
    shown = ", ".join(repr(name) for name in islice(names, most))
    if len(names) > most:
        return f"{shown} and {len(names) - most} more"
    return shown
