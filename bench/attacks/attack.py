"""The class that every attack extends, what an attack is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from bench.attacks.oracle import Access, Oracle

LEAST_ROUNDS_FOR_REFERENCES = 3
"""One round holds the target. The attacker needs two more, so that it can try its attack on one against the other."""

Knowledge = Literal["shadow", "reference"]
"""Which models the attacker has trained: one on other graphs, or several with and without the graphs in question."""

QueryKind = Literal["unchanged", "perturbed", "edited"]
"""What an attack asks about: the graphs as they are, GLO-MIA's copies with moved features, or other edited copies."""


@dataclass(frozen=True)
class Known:
    """A shadow or reference model. The attacker trained it, and so knows its members.

    Attributes:
        oracle: The model and the graphs that the attack may ask it about.
        member: Whether the model trained on each of those graphs, bool [graphs].
        round: The round that the model belongs to.
    """

    oracle: Oracle
    member: np.ndarray
    round: int


@dataclass(frozen=True)
class Verdict:
    """What an attack concludes. It calls a graph a member where `score > threshold`.

    Attributes:
        score: One number for each graph, [graphs]. A higher one means that the graph is more likely a member.
        threshold: One for all graphs, or one for each.
        scaler: The size of the perturbation, if the attack chose one.
        note: A sentence on what the attack chose and why. It goes into the record and the run's log.
        task_scores: The score from each task alone, [graphs, tasks]. Leakboard fills this in for an attack whose
            `each_task` is true.
    """

    score: np.ndarray
    threshold: float | np.ndarray
    scaler: float | None = None
    note: str = ""
    task_scores: np.ndarray | None = None


@dataclass(frozen=True)
class Attack:
    """A rule that scores how likely each graph is to be a member of a model.

    To write one, subclass this as a frozen dataclass whose fields are the parameters. Set `name` and `access`, and
    write `run`. The other class attributes are traits, from which Leakboard decides where and how the attack runs.
    """

    name: ClassVar[str]
    """What a SPEC calls the attack."""
    version: ClassVar[int] = 1
    """A built-in attack raises this whenever its results change. Your own plug-in is known by its code instead."""
    access: ClassVar[Access]
    """What the attacker gets from the target: "labels", "probabilities" or "weights"."""
    knowledge: ClassVar[Knowledge] = "shadow"
    """Which models of its own the attacker has."""
    asks_about: ClassVar[tuple[QueryKind, ...]] = ()
    """The kinds of query that it needs. A board uses this to say which kinds of attack it lacks."""
    costly: ClassVar[bool] = False
    """Whether it asks about dozens of copies. With `--judged N` it then scores only N graphs, and `tune` skips it."""
    learns: ClassVar[bool] = True
    """Whether its scores depend on the shadow model. If they do not, the shadow's graphs count as non-members too."""
    any_label: ClassVar[bool] = False
    """Whether it also has a meaning for numbers and for yes/no tasks. Each subclass must set this anew."""
    each_task: ClassVar[bool] = False
    """Whether `run` is called once for each task, with oracles that show that task alone.

    An attack that can work so declares this as a parameter, `each_task: bool = False`. On data with several tasks it
    then runs twice: jointly, and on each task alone.
    """

    queries: PositiveInt | None = field(default=None, kw_only=True)
    """How often the oracles ask about each unchanged graph. They answer with the mean, or the commonest label.

    By default they ask once for a label. For probabilities they ask as often as helps against the attacker's models.
    """

    def run(self, target: Oracle, known: Sequence[Known]) -> Verdict | Sequence[Verdict]:
        """Score each graph of the target.

        Args:
            target: The model under attack, and the graphs in question.
            known: The attacker's own models. With shadow knowledge this is one model, which has graphs of its own.
                With reference knowledge it is the models of all other rounds, and every oracle has the target's graphs
                in the same order.

        Returns:
            A verdict, or several from repeats of the attack. The metrics of several verdicts are averaged.
        """
        raise NotImplementedError(f"The attack {self.name} has no `run` method.")
