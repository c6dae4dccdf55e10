from dataclasses import dataclass

from bench import Defense


@dataclass(frozen=True)
class Undefended(Defense):
    """No defense: the entry that all others are measured against."""

    name = "none"
    version = 1
    dp_safe = True
    any_label = True
