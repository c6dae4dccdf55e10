"""Ask one served model about a population, and remember the answers that attacks share."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from bench.data.dataset import Dataset
from bench.hashing import derive_seed, digest
from bench.memo import Memo, Stored
from bench.models.draws import perturb
from bench.models.queries import Predictor, Queries, check_answer, nonzeros
from bench.training.seeded import seeded

_FEATURE_VALUES_A_CALL = 2**22


@dataclass(frozen=True)
class Perturbation:
    """Copies of a graph with each non-zero feature moved up or down by `scaler` times U(low, high).

    The draws depend on the run's seed, the graph and `stream` alone. So all models and scalers get the same ones,
    and fewer copies are the first of more.
    """

    scaler: float
    copies: int
    low: float = 0.1
    high: float = 0.5
    stream: int = 0


class Observer:
    """`serve(purpose)` gives the predictor, with the randomness of that purpose. `memo` is particular to the model."""

    def __init__(
        self, graphs: Dataset, serve: Callable[[str], Predictor], memo: Memo, *, run_seed: int, model_seed: int
    ) -> None:
        self.graphs, self._serve, self._memo = graphs, serve, memo
        self._run_seed, self._model_seed = run_seed, model_seed
        self._seen: dict[str, Stored] = {}

    def asker(self, purpose: str) -> Callable[[Queries], np.ndarray]:
        """A function from queries to checked log-probabilities. The model is loaded at its first call."""
        predict, calls = None, 0

        def ask(queries: Queries) -> np.ndarray:
            nonlocal predict, calls
            predict, calls = predict or self._serve(purpose), calls + 1
            with seeded(derive_seed(self._model_seed, purpose, calls)):
                return check_answer(predict(queries), queries, self.graphs.classes)

        return ask

    def _remembered(self, compute: Callable[[Callable[[Queries], np.ndarray]], Stored], *purpose: object) -> Stored:
        key = digest(*purpose)
        if key not in self._seen:
            self._seen[key] = self._memo(key, lambda: compute(self.asker(key)))
        return self._seen[key]

    def _calls(self, positions: np.ndarray, copies: int) -> Iterator[tuple[np.ndarray, int, int]]:
        """Calls of bounded size: indices into `positions`, the first copy and the number of copies."""
        values = self.graphs.sizes[positions] * self.graphs.features
        start = 0
        while start < len(positions):
            fitting = np.searchsorted(np.cumsum(values[start:]) * copies, _FEATURE_VALUES_A_CALL, side="right")
            group = np.arange(start, start + max(int(fitting), 1))
            most = max(_FEATURE_VALUES_A_CALL // int(values[group].sum()), 1)
            for first in range(0, copies, most):
                yield group, first, min(most, copies - first)
            start += len(group)

    def _ask_all(self, ask: Callable[[Queries], np.ndarray]) -> np.ndarray:
        groups = [group for group, _, _ in self._calls(np.arange(len(self.graphs)), 1)]
        return np.concatenate([ask(Queries([self.graphs.data(i, labelled=False) for i in g]))[:, 0] for g in groups])

    @cached_property
    def _once(self) -> Stored:
        def compute(ask: Callable[[Queries], np.ndarray]) -> Stored:
            first, second = self._ask_all(ask), self._ask_all(ask)
            return Stored(
                {"log_probs": first, "labels": first.argmax(1)}, {"random": not np.array_equal(first, second)}
            )

        return self._remembered(compute, "plain", 1)

    @property
    def random(self) -> bool:
        """Whether the same query got two different answers."""
        return self._once.info["random"]

    def unchanged(self, queries: int = 1) -> dict[str, np.ndarray]:
        """The unchanged graphs' `log_probs` [graphs, classes] and `labels` [graphs], over `queries` answers each."""

        def compute(ask: Callable[[Queries], np.ndarray]) -> Stored:
            answers = np.stack([self._ask_all(ask) for _ in range(queries)])
            votes = np.eye(self.graphs.classes, dtype=bool)[answers.argmax(2)].sum(0)
            # The geometric mean undoes noise on logits and keeps large margins, but one zero would wipe out a class.
            with np.errstate(divide="ignore"):
                mean = answers.mean(0) if np.isfinite(answers).all() else np.log(np.exp(answers).mean(0))
            return Stored({"log_probs": log_softmax(mean, axis=1), "labels": votes.argmax(1)}, {})

        return (self._once if queries == 1 or not self.random else self._remembered(compute, "plain", queries)).arrays

    def votes(self, perturbation: Perturbation, positions: np.ndarray) -> np.ndarray:
        """How many perturbed copies of each graph get each label: [positions, classes]."""
        low, high = perturbation.scaler * perturbation.low, perturbation.scaler * perturbation.high

        def compute(ask: Callable[[Queries], np.ndarray]) -> Stored:
            votes = np.zeros((len(positions), self.graphs.classes), np.int64)
            for group, first, copies in self._calls(positions, perturbation.copies):
                graphs = [self.graphs.data(i, labelled=False) for i in positions[group]]
                seeds = [
                    derive_seed(self._run_seed, perturbation.stream, int(i)) for i in self.graphs.ids[positions[group]]
                ]
                values = [
                    perturb(nonzeros(g.x), s, first, copies, low, high) for g, s in zip(graphs, seeds, strict=True)
                ]
                labels = ask(Queries._of_nonzeros(graphs, values)).argmax(2)
                votes[group] += [np.bincount(row, minlength=votes.shape[1]) for row in labels]
            return Stored({"votes": votes}, {})

        return self._remembered(compute, "votes", [float(v) for v in astuple(perturbation)], positions).arrays["votes"]
