"""Write down the command that repeats a run. Boards are published, so it holds no absolute path."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SINGULAR_FLAGS = {
    "datasets": "dataset",
    "models": "model",
    "defenses": "defense",
    "attacks": "attack",
    "plugins": "plugin",
}
"""The settings that are lists, with the flag that is given once for each item."""

_SETTINGS_WITHOUT_FLAG = {"lr", "batch_size", "canaries"}
_PLAIN_TYPES = (str, Path, int, float)


def command_for(suite: str | Path | None, settings: Mapping[str, Any]) -> str:
    """Return the command that repeats a run.

    Args:
        suite: The suite's name or file, if the run has one.
        settings: The settings that the user gave beside it.

    Returns:
        A command for the shell. If a setting has no flag or is an object, it is a call of `bench.run` instead.
    """
    words = ["leakboard", "run"]
    if suite is not None:
        words.append(_portable_path(suite))
    for key, value in settings.items():
        items = value if isinstance(value, list) else [value]
        for item in items:
            if key in _SETTINGS_WITHOUT_FLAG or not isinstance(item, _PLAIN_TYPES):
                return _python_call(suite, settings)
            flag = _SINGULAR_FLAGS.get(key, key).replace("_", "-")
            words += [f"--{flag}", str(_as_published(key, item))]
    return shlex.join(words)


def looks_like_count(text: str) -> bool:
    """Return whether `--public` reads this text as a number of graphs, and not as the name of a file."""
    return bool(re.fullmatch(r"\s*[+-]?\d+(_\d+)*\s*", text))


def _python_call(suite: str | Path | None, settings: Mapping[str, Any]) -> str:
    arguments = [] if suite is None else [repr(_portable_path(suite))]
    arguments += [f"{key}={_python_value(key, value)}" for key, value in settings.items()]
    return f"bench.run({', '.join(arguments)})"


def _python_value(key: str, value: Any) -> str:
    """Write a setting as Python. An object is its name in angle brackets, and a list of graphs as `[<Data>]`."""
    if isinstance(value, list):
        distinct_items = dict.fromkeys(_python_value(key, item) for item in value)
        return f"[{', '.join(distinct_items)}]"
    if isinstance(value, _PLAIN_TYPES):
        return repr(_as_published(key, value))
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def _as_published(key: str, item: Any) -> Any:
    if key == "datasets":
        return _portable_dataset(item)
    if key == "public" and isinstance(item, Path):
        file = _portable_path(item)
        return f"./{file}" if looks_like_count(file) else file
    return _portable_path(item) if key == "plugins" else item


def _portable_dataset(source: str | Path) -> str:
    """Shorten a dataset's path. A folder in the current one keeps a "./", or it would be read as a dataset's name."""
    shortened = _portable_path(source)
    path = Path(source).expanduser()
    is_path = isinstance(source, Path) or path.is_absolute()
    if is_path and path.is_dir() and path.absolute().parent == Path.cwd():
        return f"./{path.name}"
    return shortened


def _portable_path(source: str | Path) -> str:
    """Shorten an absolute path: to one from the current folder if it lies there, and otherwise to its last name."""
    path = Path(source).expanduser()
    if not path.is_absolute():
        return str(source)
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return path.name
