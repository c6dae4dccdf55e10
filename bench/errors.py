"""The errors that the command reports without a traceback, and help with wording their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's command, settings or data are at fault. The command exits with status 2."""


class MachineError(RuntimeError):
    """The machine is at fault and not a defense, as with a full disk. The run stops, and no board is written."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest what a misspelt word may have meant.

    Args:
        word: What the user wrote.
        known: The valid words.

    Returns:
        A sentence to append to a message, with a space before it. It is empty if no known word is close.
    """
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def match(word: str, known: Iterable[str], what: str) -> str:
    """Return the known name that a word spells, in any letter case.

    Args:
        word: What the user wrote.
        known: The valid names.
        what: What they are names of, such as "model", for the message.

    Raises:
        InputError: If the word spells none of them. The message lists them.
    """
    names = list(known)
    for name in names:
        if name.lower() == word.strip().lower():
            return name
    choices = ", ".join(names) or "there are none"
    raise InputError(f"Unknown {what} {word!r}.{suggestion(word, names)} Choices: {choices}.")
