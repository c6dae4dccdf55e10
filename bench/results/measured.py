"""What was measured on one entry, as plain arrays. The entry's record is made from these and from nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bench.data.label_types import CLASSES
from bench.data.tasks import Tasks
from bench.results.tables import Row

FOLD = -1
"""The `quarter` of a target that is not a model of its own, but one fold of an assessed model's graphs."""


class ClassOrTask(NamedTuple):
    """Some graphs within which leakage is also given: a class, a task, or the rarer side of a yes/no task.

    Attributes:
        name: What `classes.csv` calls it.
        mask: Which graphs belong to it, bool [graphs].
        task: The position of its task, or None for a class.
    """

    name: str
    mask: np.ndarray
    task: int | None


@dataclass(frozen=True)
class GraphFacts:
    """What a record needs to know about the graphs that the attacks saw. Each array has one value for each graph.

    Attributes:
        ids: The graphs' positions in the dataset's files.
        y: Their classes, or with `tasks` their strata.
        sizes: Their numbers of nodes.
        lines: Their lines in a table of molecules.
        smiles: Their SMILES in that table.
        tasks: Their labels, if those are numbers or yes/no tasks. An answer's `log_probs` are then the model's outputs.
    """

    ids: np.ndarray
    y: np.ndarray
    sizes: np.ndarray
    lines: np.ndarray | None = None
    smiles: np.ndarray | None = None
    tasks: Tasks | None = None

    def groups(self, class_names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the mask of each class or task, by its name. The masks of tasks overlap."""
        return self.tasks.groups() if self.tasks else CLASSES.groups(self.y, class_names)

    def classes_and_tasks(self, class_names: Sequence[str]) -> list[ClassOrTask]:
        """Return the same groups, each with the task that it belongs to."""
        return [
            ClassOrTask(name, mask, self.tasks.task_of(name) if self.tasks else None)
            for name, mask in self.groups(class_names).items()
        ]


@dataclass(frozen=True)
class Answers:
    """One target: its split, and what it answers for each graph.

    Attributes:
        round: The target's round.
        quarter: The quarter that it trained on, or `FOLD`.
        member: Whether it trained on each graph, bool [graphs].
        trials: The positions of its members, and of the non-members on which its utility is judged.
        labels: The classes that it predicts, [graphs]. None if its training failed.
        log_probs: Its log-probabilities, [graphs, classes], which may be -inf. None if its training failed.
    """

    round: int
    quarter: int
    member: np.ndarray
    trials: np.ndarray
    labels: np.ndarray | None = None
    log_probs: np.ndarray | None = None


@dataclass(frozen=True)
class Scores:
    """One attack's scores on one target.

    Attributes:
        positions: The graphs that the attack is judged on, [scored].
        weight: How many graphs of the population each stands for, [scored]. All are 1 unless the graphs are a sample.
        score: The scores of each repeat of the attack, [repeats, scored].
        threshold: The score above which the attack calls a graph a member, [repeats, scored].
        queries: The mean number of queries for each graph.
        scaler: The size of the perturbation, if the attack chose one.
        task_scores: The scores from each task alone, [scored, tasks], if the attack took the tasks one at a time.
            A NaN leaves the graph out of that task.
        note: What the attack says about its own choices, such as which edits it ran and why.
    """

    positions: np.ndarray
    weight: np.ndarray
    score: np.ndarray
    threshold: np.ndarray
    queries: float
    scaler: float = np.nan
    task_scores: np.ndarray | None = None
    note: str = ""

    def within(self, group: ClassOrTask) -> "Scores":
        """Return the scores of one group's graphs. A task is judged by its own scores, if the attack has such."""
        score = self.score
        if self.task_scores is not None and group.task is not None:
            score = self.task_scores[None, :, group.task]
        rows = group.mask[self.positions] & ~np.isnan(score).any(0)
        return Scores(self.positions[rows], self.weight[rows], score[:, rows], self.threshold[:, rows], self.queries)


@dataclass(frozen=True)
class Attacked:
    """One attack's scores on all targets of a pool.

    Attributes:
        label: The attack's SPEC.
        access: What the attacker had of the target.
        knowledge: Which models of its own the attacker had.
        params: The attack's parameters, as JSON.
        adaptive: Whether the attack goes beyond those of the suite.
        targets: Its scores on each target, in the pool's order.
        asks_about: The kinds of query that the attack declares.
    """

    label: str
    access: str
    knowledge: str
    params: str
    adaptive: bool
    targets: Sequence[Scores]
    asks_about: Sequence[str] = ()


@dataclass(frozen=True)
class Pool:
    """The targets that were trained on one labelling of the population, and the attacks on them.

    Attributes:
        name: "clean", or "canary" if some graphs were given a wrong label.
        graphs: The graphs that the attacks saw.
        targets: Each target as it is served.
        attacks: The attacks that succeeded on every target.
        released: The same targets as their released weights answer, for the attacks on weights.
    """

    name: str
    graphs: GraphFacts
    targets: Sequence[Answers]
    attacks: Sequence[Attacked]
    released: Sequence[Answers] = ()


@dataclass(frozen=True)
class Measured:
    """Everything that was measured on one entry.

    Attributes:
        entry: The leaderboard's columns that follow from no score: names, settings, epsilon and observed flags.
        class_names: The names of the classes or tasks.
        pools: The pools, the clean one first.
        cost: The entry's row of `costs.csv`.
        about: What measured it, as `Record.about` keeps it.
    """

    entry: Row
    class_names: Sequence[str]
    pools: Sequence[Pool]
    cost: Row
    about: Mapping[str, Any]
