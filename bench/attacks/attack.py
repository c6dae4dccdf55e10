"""The class that attacks extend, what they are given and what they return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from bench.attacks.oracle import Access, Oracle

LEAST_ROUNDS_FOR_REFERENCES = 3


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
    access: ClassVar[Access]
    knowledge: ClassVar[Literal["shadow", "reference"]] = "shadow"
    costly: ClassVar[bool] = False
    """Whether it asks about changed graphs by the dozen. `judged` holds such an attack to a sample; `tune` skips it."""
    averages: ClassVar[bool] = True
    """Whether, if it reads probabilities, it also runs on the mean of many queries when a model answers at random."""
    queries: PositiveInt = field(default=1, kw_only=True)
    """How often the oracles ask about each unchanged graph. They answer with the mean, or the commonest label."""

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict | Sequence[Verdict]:
        """Score each graph of `target`. The metrics of several verdicts are averaged.

        With shadow knowledge, `known` is one model, with graphs of its own. With reference knowledge it is the models
        of all other rounds, and every oracle has the same graphs in the same order.
        """
        raise NotImplementedError(f"{self.name} has no `run` method")
