"""The versions that a result depends on: of the protocol, of the libraries and of Leakboard's own source."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from bench.hashing import digest

PROTOCOL_VERSION = 3
"""Raise it with any change to `bench` that changes a result. Only records of one version are ranked together."""

TRAINING_FOLDERS = ("data", "models", "training", "plugins", "protocol")
"""The folders of `bench` whose source a model's weights depend on."""

ATTACK_FOLDERS = ("attacks", "checks")
"""The further folders whose source the findings about a trained model depend on."""

_LIBRARIES = ("torch", "torch_geometric", "pytorch-lightning", "opacus", "numba", "numpy", "scikit-learn", "scipy")


@cache
def library_versions() -> dict[str, str]:
    """Return the installed version of each library that can change a result."""
    return {name: version(name) for name in _LIBRARIES}


@cache
def source_digest(*folders: str) -> str:
    """Return a hash of the modules at the top of `bench`, and of those in the named folders of it."""
    root = Path(__file__).parents[1]
    paths = list(root.glob("*.py"))
    for folder in folders:
        paths += (root / folder).rglob("*.py")
    return digest([path.read_text("utf-8") for path in sorted(paths)])
