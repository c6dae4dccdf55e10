"""The errors that the command reports without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad usage or input. The command exits with status 2."""


class MachineError(RuntimeError):
    """The machine is at fault, not a defense: a full disk, a lost scheduler. The run stops and no board is written."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the closest known word, with a space before it; empty if none is close."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def match(word: str, known: Iterable[str], what: str) -> str:
    """The known name that `word` spells, in any letter case."""
    names = list(known)
    for name in names:
        if name.lower() == word.strip().lower():
            return name
    raise InputError(
        f"Unknown {what} {word!r}.{suggestion(word, names)} Choices: {', '.join(names) or 'there are none'}."
    )
