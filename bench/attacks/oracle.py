"""The oracle: an attack's only view of a model."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Literal, TypeVar, cast

import numpy as np
from torch import nn
from torch_geometric.data import Data

from bench.attacks.edits import Edit, kinds_for
from bench.attacks.observer import Observer, PublicReading, Reading
from bench.hashing import digest
from bench.models.queries import Queries

Access = Literal["labels", "probabilities", "weights"]
"""What the attacker gets from a model."""

SignalFunction = TypeVar("SignalFunction", bound=Callable[..., np.ndarray])


class _Gate:
    """Passes an oracle's questions on to its observer, as far as the attack's access allows, and counts them."""

    def __init__(
        self,
        observer: Observer,
        positions: np.ndarray,
        access: Access,
        repeats: int,
        purpose: str,
        task: int | None,
        copied: np.ndarray,
    ) -> None:
        self.observer = observer
        self.positions = positions
        self.copied = copied
        self.access = access
        self.repeats = repeats
        self.outputs = slice(None) if task is None else slice(task, task + 1)
        self.ask = observer.asker(purpose)
        self.query_counts: dict[Hashable, int] = {}
        """The number of queries for each distinct question. Asking the same question again adds nothing."""

    def labels(self, question: Queries | Edit | None) -> np.ndarray:
        return self._answer(question, "labels")

    def log_probs(self, question: Queries | Edit | None) -> np.ndarray:
        self._require_probabilities()
        return self._answer(question, "log_probs")[..., self.outputs]

    def _answer(self, question: Queries | Edit | None, form: Literal["labels", "log_probs"]) -> np.ndarray:
        if question is None:
            self.query_counts["unchanged"] = self.repeats * len(self.positions)
            return self.observer.unchanged(self.repeats)[form][self.positions]
        if isinstance(question, Edit):
            self.query_counts[question, self.positions.tobytes()] = len(self.positions) * question.copies
            answers = self.observer.answers(question, self.positions, form, among=self.copied)
            return answers.astype(np.int64 if form == "labels" else float)
        # The attack built these queries itself. Their answers are not remembered, so each call counts.
        self.query_counts[object()] = len(question) * question.copies
        log_probs = self.ask(question._with_codes(self.observer.graphs.columns.codes))
        return log_probs if form == "log_probs" else log_probs.argmax(2)

    def votes(self, edit: Edit, where: np.ndarray) -> np.ndarray:
        positions = self.positions[where]
        self.query_counts[edit, positions.tobytes()] = len(positions) * edit.copies
        return self.observer.votes(edit, positions)

    def models(self) -> list[nn.Module]:
        self._require_weights()
        return self.observer.models()

    def read(self, reading: Reading) -> np.ndarray:
        self._require_weights()
        return self.observer.read(reading)[self.positions]

    def read_public(self, reading: PublicReading) -> np.ndarray:
        self._require_probabilities()
        assert self.observer.public is not None
        self.query_counts["public"] = self.repeats * len(self.observer.public.molecules)
        return self.observer.read_public(reading, self.repeats)[self.positions][..., self.outputs]

    def _require_probabilities(self) -> None:
        if self.access == "labels":
            raise PermissionError('This attack declares access = "labels", so it gets no probabilities.')

    def _require_weights(self) -> None:
        if self.access != "weights":
            raise PermissionError('Only an attack that declares access = "weights" gets the models.')


class Oracle:
    """A model together with the graphs in question. It tells no more than the attack's access allows.

    Args:
        observer: Asks the model, and remembers its answers.
        positions: The graphs in question, as positions among the observer's graphs.
        access: What the attack may see.
        repeats: How often each unchanged graph is asked about, if the model answers at random.
        purpose: Names the random draws behind the answers to queries that the attack builds itself.
        task: Show this task alone, as if the model had no other output. Every graph must have a value for it.
        copied: A larger set of positions, whose edited copies are all asked about together, so that other oracles can
            use the same answers. The attack still sees, and is charged for, only those of `positions`.

    Attributes:
        y: The graphs' true classes, [graphs].
        sizes: Their numbers of nodes, [graphs].
        classes: The number of classes.
        tasks: None if the labels are classes. Otherwise the graphs' numbers or yes/no labels. Then `y` holds only
            strata, `classes` counts the tasks, and `log_probs` gives the model's output for each task.
        task: The position of the one task that is shown, or None if all are.
        edits: The kinds of `Edit` that change something in this data.
        fold_of: Set only when a single model is assessed. See `FoldOf`.
    """

    def __init__(
        self,
        observer: Observer,
        positions: np.ndarray,
        access: Access,
        repeats: int,
        purpose: str,
        task: int | None = None,
        copied: np.ndarray | None = None,
    ) -> None:
        data = observer.graphs
        self.y = data.y[positions]
        self.sizes = data.sizes[positions]
        self.classes = data.classes
        self.tasks = data.tasks and data.tasks.take(positions)
        self.task = task
        self.edits = kinds_for(data)
        self.fold_of: FoldOf | None = None
        if self.tasks and task is not None:
            self.tasks = self.tasks.column(task)
            self.y = self.tasks.strata()
            self.classes = 1

        # The gate is reached only through closures, so that no attribute leads to more than `access` allows.
        gate = _Gate(observer, positions, access, repeats, purpose, task, positions if copied is None else copied)
        self._labels = lambda question: gate.labels(question)
        self._log_probs = lambda question: gate.log_probs(question)
        self._votes = lambda edit, where: gate.votes(edit, where)
        self._models = lambda: gate.models()
        self._read = lambda reading: gate.read(reading)
        self._has_public = lambda: gate.observer.public is not None
        self._read_public = lambda reading: gate.read_public(reading)
        self._data = lambda: data.take(positions)
        self._query_counts = gate.query_counts
        self._signals: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        """Return the number of graphs in question."""
        return len(self.y)

    @property
    def count(self) -> int:
        """The number of queries so far. A remembered answer counts once, as if it had been asked for."""
        return sum(self._query_counts.values())

    @cached_property
    def graphs(self) -> list[Data]:
        """The attack's own copies of the graphs, with `x` and `edge_index`, from which it can build `Queries`."""
        data = self._data()
        return [data.data(position, labelled=False) for position in range(len(data))]

    @cached_property
    def models(self) -> list[nn.Module]:
        """The attack's own copies of the released models, whose mean gives the answers. It needs access to weights."""
        return self._models()

    def labels(self, queries: Queries | Edit | None = None) -> np.ndarray:
        """Return the predicted classes.

        Args:
            queries: What to ask about: graphs that the attack built, or edited copies of the graphs in question. By
                default it is those graphs as they are.

        Returns:
            An array [graphs] for the graphs as they are, and otherwise [graphs, copies].
        """
        return self._labels(queries)

    def log_probs(self, queries: Queries | Edit | None = None) -> np.ndarray:
        """Return the predicted log-probabilities, which may be -inf.

        Args:
            queries: What to ask about, as for `labels`.

        Returns:
            An array [graphs, classes] for the graphs as they are, and otherwise [graphs, copies, classes].

        Raises:
            PermissionError: The attack has access to labels only.
        """
        return self._log_probs(queries)

    def votes(self, perturbation: Edit, where: np.ndarray | None = None) -> np.ndarray:
        """Count how many edited copies of each graph get each label.

        Args:
            perturbation: The edit that makes the copies.
            where: The graphs to ask about, bool [graphs]. By default it is all of them.

        Returns:
            The counts, [graphs, classes]. They are 0 for the graphs that were not asked about.
        """
        where = np.ones(len(self), bool) if where is None else np.asarray(where, bool)
        votes = np.zeros((len(self), self.classes), np.int64)
        votes[where] = self._votes(perturbation, where)
        return votes


@dataclass(frozen=True, eq=False)
class FoldOf:
    """Says that an oracle's graphs are a part of a larger set, about which the same model is asked.

    An assessment has no shadow model. It scores each fold of the graphs by what it learns from the other folds. Ranks
    within a small fold would be noisy, so the learned attack works out its signals over the whole set.

    Attributes:
        whole: The oracle for the whole set. Like every oracle, it holds nobody's membership.
        rows: The places of this oracle's graphs among those of `whole`.
        stand_in_margins: How well simple models that did not train on each graph of `whole` predict it,
            [graphs, models]. They stand in for reference models.
    """

    whole: Oracle
    rows: np.ndarray
    stand_in_margins: np.ndarray = field(repr=False)


def once_per_model(signal: SignalFunction) -> SignalFunction:
    """Make a function `signal(oracle, *settings)` remember its result for each model.

    A model is the target once and a reference model many times, and its signals are the same each time. The queries
    behind a remembered result still count for every attack that uses it.
    """

    @wraps(signal)
    def remembered_signal(oracle: Oracle, *settings: Any) -> np.ndarray:
        hashable = [digest(setting) if isinstance(setting, np.ndarray) else setting for setting in settings]
        key = (signal, *hashable)
        if key not in oracle._signals:
            # Count from nothing, to learn which queries belong to this signal.
            earlier_counts = dict(oracle._query_counts)
            oracle._query_counts.clear()
            values = signal(oracle, *settings)
            oracle._signals[key] = (values, dict(oracle._query_counts))
            oracle._query_counts.update(earlier_counts)
        values, query_counts = oracle._signals[key]
        oracle._query_counts.update(query_counts)
        return values

    return cast(SignalFunction, remembered_signal)
