"""All that an attack can learn about a model."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from torch_geometric.data import Data

from bench.attacks.observer import Observer, Perturbation
from bench.models.queries import Queries

Access = Literal["labels", "probabilities"]


class Oracle:
    """A served model and the graphs in question. It answers no more than the attack's `access`, and counts queries.

    Attributes:
        y: the graphs' true classes, [graphs].
        classes: the number of classes.
        count: the queries so far. A stored answer counts as if it had been asked for.
    """

    def __init__(self, observer: Observer, positions: np.ndarray, access: Access, queries: int, purpose: str) -> None:
        self.y, self.classes, self.count = observer.graphs.y[positions], observer.graphs.classes, 0
        ask, counted = observer.asker(purpose), False

        # The observer is reached only through these closures, so that no attribute leads to more than `access` allows.
        def answer(asked: Queries | None, form: str) -> np.ndarray:
            nonlocal counted
            if form == "log_probs" and access != "probabilities":
                raise PermissionError('this attack declares access = "labels", so it gets no probabilities')
            if asked is None:
                self.count, counted = self.count + (0 if counted else queries * len(positions)), True
                return observer.unchanged(queries)[form][positions]
            self.count += len(asked) * asked.copies
            return ask(asked) if form == "log_probs" else ask(asked).argmax(2)

        self._answer = answer
        self._signals: dict[Any, np.ndarray] = {}
        self._votes = lambda perturbation, where: observer.votes(perturbation, positions[where])
        self._graphs = lambda: [observer.graphs.data(i, labelled=False) for i in positions]

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def graphs(self) -> list[Data]:
        """The attack's own copies, with x and edge_index, to build `Queries` from."""
        return self._graphs()

    def labels(self, queries: Queries | None = None) -> np.ndarray:
        """The predicted classes of the graphs as they are, [graphs], or of new queries, [graphs, copies]."""
        return self._answer(queries, "labels")

    def log_probs(self, queries: Queries | None = None) -> np.ndarray:
        """Like `labels`, with a last axis of log-probabilities. They may be -inf."""
        return self._answer(queries, "log_probs")

    def votes(self, perturbation: Perturbation, where: np.ndarray | None = None) -> np.ndarray:
        """How many perturbed copies get each label: [graphs, classes]. Graphs outside the mask `where` get zeros."""
        where = np.ones(len(self), bool) if where is None else np.asarray(where, bool)
        self.count += int(where.sum()) * perturbation.copies
        votes = np.zeros((len(self), self.classes), np.int64)
        votes[where] = self._votes(perturbation, where)
        return votes
