"""The undefended model."""

from dataclasses import dataclass

from bench import Defense


@dataclass(frozen=True)
class Undefended(Defense):
    """Change nothing. All other entries are measured against this one."""

    name = "none"
    title = "No defense"
    summary = "Trains and serves the model as usual."
    source = "Common baseline"
    version = 1
    dp_safe = True
    any_label = True
