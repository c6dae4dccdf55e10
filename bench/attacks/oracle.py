"""All that an attack can learn about a model."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from torch_geometric.data import Data

from bench.attacks.edits import Edit, kinds_for
from bench.attacks.observer import Observer, Perturbation
from bench.models.queries import Queries

Access = Literal["labels", "probabilities"]


class _Gate:
    """The way from an oracle to its observer, which lets through what `access` allows and counts it."""

    def __init__(self, observer: Observer, positions: np.ndarray, access: Access, queries: int, purpose: str) -> None:
        self.observer, self.positions, self.access, self.queries = observer, positions, access, queries
        self.ask, self.count, self.asked_unchanged = observer.asker(purpose), 0, False

    def answer(self, asked: Queries | Edit | None, form: Literal["labels", "log_probs"]) -> np.ndarray:
        if form == "log_probs" and self.access != "probabilities":
            raise PermissionError('this attack declares access = "labels", so it gets no probabilities')
        if asked is None:
            self.count += 0 if self.asked_unchanged else self.queries * len(self.positions)
            self.asked_unchanged = True
            return self.observer.unchanged(self.queries)[form][self.positions]
        if isinstance(asked, Edit):
            self.count += len(self.positions) * asked.copies
            return self.observer.answers(asked, self.positions)[form].astype(np.int64 if form == "labels" else float)
        self.count += len(asked) * asked.copies
        log_probs = self.ask(asked._with_codes(self.observer.graphs.columns.codes))
        return log_probs if form == "log_probs" else log_probs.argmax(2)

    def votes(self, change: Perturbation | Edit, where: np.ndarray) -> np.ndarray:
        self.count += int(where.sum()) * change.copies
        if isinstance(change, Perturbation):
            return self.observer.votes(change, self.positions[where])
        labels = self.observer.answers(change, self.positions[where])["labels"]
        return np.eye(self.observer.graphs.classes, dtype=bool)[labels].sum(1)


class Oracle:
    """A served model and the graphs in question. It answers no more than the attack's `access`, and counts queries.

    Attributes:
        y: the graphs' true classes, [graphs].
        classes: the number of classes.
        edits: the kinds of `Edit` that change something in this data.
    """

    def __init__(self, observer: Observer, positions: np.ndarray, access: Access, queries: int, purpose: str) -> None:
        data = observer.graphs
        self.y, self.classes, self.edits = data.y[positions], data.classes, kinds_for(data)
        self._signals: dict[Any, np.ndarray] = {}
        # The gate is reached only through closures, so that no attribute leads to more than `access` allows.
        gate = _Gate(observer, positions, access, queries, purpose)
        self._answer = lambda asked, form: gate.answer(asked, form)
        self._votes = lambda change, where: gate.votes(change, where)
        self._count = lambda: gate.count
        self._graphs = lambda: [data.data(i, labelled=False) for i in positions]

    def __len__(self) -> int:
        return len(self.y)

    @property
    def count(self) -> int:
        """The queries so far. A stored answer counts as if it had been asked for."""
        return self._count()

    @cached_property
    def graphs(self) -> list[Data]:
        """The attack's own copies, with x and edge_index, to build `Queries` from."""
        return self._graphs()

    def labels(self, queries: Queries | Edit | None = None) -> np.ndarray:
        """The predicted classes of the graphs as they are, [graphs], or of queries or an edit, [graphs, copies]."""
        return self._answer(queries, "labels")

    def log_probs(self, queries: Queries | Edit | None = None) -> np.ndarray:
        """Like `labels`, with a last axis of log-probabilities. They may be -inf."""
        return self._answer(queries, "log_probs")

    def votes(self, perturbation: Perturbation | Edit, where: np.ndarray | None = None) -> np.ndarray:
        """How many changed copies get each label: [graphs, classes]. Graphs outside the mask `where` get zeros."""
        where = np.ones(len(self), bool) if where is None else np.asarray(where, bool)
        votes = np.zeros((len(self), self.classes), np.int64)
        votes[where] = self._votes(perturbation, where)
        return votes
