"""Leakboard's public API. Everything else in this package is private.

The names load on first use, because torch takes seconds to import and `leakboard --help` does not need it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.attacks.attack import Attack, Known, Verdict
    from bench.attacks.observer import Perturbation
    from bench.attacks.oracle import Oracle
    from bench.attacks.threshold import best_threshold
    from bench.errors import InputError
    from bench.models.queries import Predictor, Queries
    from bench.results.tables import Results
    from bench.running.api import run
    from bench.training.defense import Defense, Train
    from bench.training.fitting import RDP_ORDERS
    from bench.training.per_graph import per_graph_gradients, require_separate_graphs
    from bench.training.recipe import Recipe, Step

__all__ = [
    "RDP_ORDERS",
    "Attack",
    "Defense",
    "InputError",
    "Known",
    "Oracle",
    "Perturbation",
    "Predictor",
    "Queries",
    "Recipe",
    "Results",
    "Step",
    "Train",
    "Verdict",
    "best_threshold",
    "per_graph_gradients",
    "require_separate_graphs",
    "run",
]

_HOMES = {
    "attacks.attack": ("Attack", "Known", "Verdict"),
    "attacks.observer": ("Perturbation",),
    "attacks.oracle": ("Oracle",),
    "attacks.threshold": ("best_threshold",),
    "errors": ("InputError",),
    "models.queries": ("Predictor", "Queries"),
    "results.tables": ("Results",),
    "running.api": ("run",),
    "training.defense": ("Defense", "Train"),
    "training.fitting": ("RDP_ORDERS",),
    "training.per_graph": ("per_graph_gradients", "require_separate_graphs"),
    "training.recipe": ("Recipe", "Step"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bench.{home}"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
