"""The defenses and attacks that come with Leakboard.

Saved results identify a built-in by its declared `version`, so its code can be tidied without making them stale. The
cache of trained models identifies it by a hash of its code.
"""

import ast
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from bench.hashing import digest
from bench.plugins.code import code_of, imported_modules

DEFENSES_FOLDER = Path(__file__).resolve().parents[2] / "defenses"

BUILT_IN_DEFENSES = (
    "adv_reg",
    "blend_student",
    "close_calls",
    "constant",
    "convex_concave",
    "dmp",
    "dp_sgd",
    "drop_edge",
    "dropout",
    "early_stopping",
    "extra_trees",
    "feature_noise",
    "few_features",
    "hamp",
    "label_only",
    "label_smoothing",
    "linear_probe",
    "memguard",
    "mist",
    "mixup",
    "noisy_student",
    "none",
    "output_noise",
    "pate",
    "pretrain",
    "pseudo_label",
    "randomized_smoothing",
    "relax_loss",
    "selena",
    "split_ai",
    "subsample",
    "train_less",
    "weight_decay",
    "weighted_smoothing",
)
"""Any other file in `defenses/` is a user's plug-in, even if it was copied from one of these with its `version`."""

BUILT_IN_FILES = {f"defenses.{name}": DEFENSES_FOLDER / f"{name}.py" for name in BUILT_IN_DEFENSES}
"""The file of each built-in defense, by the name of its module."""


def is_shadowed() -> bool:
    """Return whether `import defenses` finds something else, such as a `defenses.py` beside the user's script."""
    spec = find_spec("defenses")
    return spec is None or Path(str(spec.origin)).resolve().parent != DEFENSES_FOLDER


@cache
def text_of(module: str) -> bytes:
    """Return the source text of a built-in defense's module. Like the module itself, it is read once in a process."""
    return BUILT_IN_FILES[module].read_bytes()


@cache
def with_imports(module: str) -> frozenset[str]:
    """Return the name of a built-in defense's module, with those of all the built-in defenses that it builds on."""
    found = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in BUILT_IN_FILES and name not in found:
            found.add(name)
            waiting += imported_modules(ast.parse(text_of(name), BUILT_IN_FILES[name]), "defenses")
    return frozenset(found)


@cache
def code_digest(modules: frozenset[str]) -> str:
    """Return a digest of the code of these built-in defenses' modules, as this process has it."""
    return digest([code_of(text_of(module)) for module in sorted(modules)])


def is_built_in_module(module: str) -> bool:
    """Return whether the module of this name holds a built-in defense or built-in attacks."""
    return module in BUILT_IN_FILES or module.startswith("bench.attacks.")


def inherited_versions(cls: type) -> set[tuple[str, int]]:
    """Return the name and version of each built-in defense or attack that a class is, or that it extends."""
    return declared_versions(base for base in cls.__mro__ if is_built_in_module(base.__module__))


def declared_versions(values: Iterable[object]) -> set[tuple[str, int]]:
    """Return the name and version of each defense or attack class among these values."""
    classes = [value for value in values if isinstance(value, type)]
    return {(vars(cls)["name"], cls.version) for cls in classes if "name" in vars(cls) and hasattr(cls, "version")}
