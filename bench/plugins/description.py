"""What a defense declares about itself for readers, which its records keep so that a report needs no plug-in."""

import dataclasses
from collections.abc import Iterable
from typing import Literal

from bench.training.defense import Defense


def declared_text(cls: type[Defense], attribute: Literal["title", "summary", "source"]) -> str | None:
    """Read one of the texts with which a defense describes itself.

    Args:
        cls: The defense's class.
        attribute: Which text to read.

    Returns:
        The text, or None if the class uses that name for a parameter or a method, as a plug-in is free to do.
    """
    is_parameter = any(field.name == attribute for field in dataclasses.fields(cls))
    value = getattr(cls, attribute, None)
    return value if isinstance(value, str) and not is_parameter else None


def titles_and_sources(defenses: Iterable[Defense]) -> dict[str, dict[str, str]]:
    """Gather the published names and the papers of an entry's defenses, for its record.

    Args:
        defenses: The entry's stack of defenses.

    Returns:
        The keys "titles" and "sources" of `Record.about`. Each gives a text for each defense's name.
    """
    titles = {}
    sources = {}
    for defense in defenses:
        titles[defense.name] = declared_text(type(defense), "title") or defense.name
        sources[defense.name] = declared_text(type(defense), "source") or ""
    return {"titles": titles, "sources": sources}
