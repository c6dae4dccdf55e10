"""The class that attacks extend, what they are given and what they return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from bench.attacks.oracle import Access, Oracle

LEAST_ROUNDS_FOR_REFERENCES = 3
Knowledge = Literal["shadow", "reference"]


@dataclass(frozen=True)
class Known:
    """A shadow or reference model: the attacker trained it, and so knows its members."""

    oracle: Oracle
    member: np.ndarray
    """bool [graphs], for the graphs of `oracle`."""
    round: int


@dataclass(frozen=True)
class Verdict:
    """The attack decides on 'member' where `score > threshold`."""

    score: np.ndarray
    """[graphs], higher meaning member."""
    threshold: float | np.ndarray
    """One for all graphs, or one each."""
    scaler: float | None = None
    note: str = ""
    """A line for the run's log."""


@dataclass(frozen=True)
class Attack:
    """Subclass as a frozen dataclass whose fields are the parameters, and write `run`."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """A built-in attack raises this whenever its results change. Your own plug-in is known by its code instead."""
    access: ClassVar[Access]
    knowledge: ClassVar[Knowledge] = "shadow"
    costly: ClassVar[bool] = False
    """Whether it asks about changed graphs by the dozen. `judged` holds such an attack to a sample; `tune` skips it."""
    learns: ClassVar[bool] = True
    """Whether its scores depend on the shadow model. If not, the shadow's graphs can serve as non-members too."""
    any_label: ClassVar[bool] = False
    """True if it also has a meaning where `Oracle.tasks` is set. A subclass must say so again."""
    queries: PositiveInt | None = field(default=None, kw_only=True)
    """How often the oracles ask about each unchanged graph. They answer with the mean, or the commonest label.

    Without it they ask once for a label, and for probabilities as often as helps against the attacker's own models.
    """

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict | Sequence[Verdict]:
        """Score each graph of `target`. The metrics of several verdicts are averaged.

        With shadow knowledge, `known` is one model, with graphs of its own. With reference knowledge it is the models
        of all other rounds, and every oracle has the same graphs in the same order.
        """
        raise NotImplementedError(f"{self.name} has no `run` method")
