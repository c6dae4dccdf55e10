"""Ask one served model about a population, and remember the answers that attacks share."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from bench.attacks.asking import Ask, Serve, ask_each, asker, calls, differ
from bench.attacks.edits import Edit, edited
from bench.data.dataset import Dataset
from bench.hashing import derive_seed, digest
from bench.memo import Memo, Stored
from bench.models.draws import perturb, recode
from bench.models.queries import Queries, nonzeros

EDITS_VERSION = 1
"""In the keys of stored answers. Raise it with any change to what an edit makes."""
_PROBES = 64


@dataclass(frozen=True)
class Perturbation:
    """Copies of a graph with each non-zero feature moved up or down by `scaler` times U(low, high).

    A category's code is not moved, but drawn anew, with a tenth of the mean of that size as the chance.

    The draws depend on the run's seed, the graph and `stream` alone. So all models and scalers get the same ones,
    and fewer copies are the first of more.
    """

    scaler: float
    copies: int
    low: float = 0.1
    high: float = 0.5
    stream: int = 0


class Observer:
    """`memo` is particular to the model. `restart` serves it from a new process's state, as far as that can be had.

    `judged` are the positions of the graphs that costly attacks are shown.
    """

    def __init__(
        self,
        graphs: Dataset,
        serve: Serve,
        memo: Memo,
        *,
        run_seed: int,
        model_seed: int,
        judged: np.ndarray | None = None,
        restart: Serve | None = None,
    ) -> None:
        self.graphs, self._serve, self._restart, self._memo = graphs, serve, restart or serve, memo
        self._run_seed, self._model_seed = run_seed, model_seed
        self._judged = np.arange(len(graphs)) if judged is None else judged
        self._seen: dict[str, Stored] = {}

    def asker(self, purpose: str, *, restarted: bool = False) -> Ask:
        return asker(self._restart if restarted else self._serve, purpose, self._model_seed, self.graphs.classes)

    def _remembered(self, compute: Callable[[Ask], Stored], *purpose: object) -> Stored:
        key = digest(*purpose)
        if key not in self._seen:
            self._seen[key] = self._memo(key, lambda: compute(self.asker(key)))
        return self._seen[key]

    def _ask_about(self, ask: Ask, positions: np.ndarray) -> np.ndarray:
        return ask_each(ask, self.graphs, self.graphs.take(positions).graphs)

    @cached_property
    def _once(self) -> Stored:
        def compute(ask: Ask) -> Stored:
            first, second = (ask_each(ask, self.graphs, self.graphs.graphs) for _ in range(2))
            arrays = {"log_probs": first, "labels": first.argmax(1)}
            return Stored(arrays, {"random": not np.array_equal(first, second)})

        return self._remembered(compute, "plain", 1)

    @cached_property
    def _company_matters(self) -> bool:
        """Whether answers that repeat depend on a graph's place in a call, or on the other graphs there."""

        def compute(ask: Ask) -> Stored:
            some = np.arange(len(self.graphs))[::-2][:_PROBES]
            changed = differ(self._ask_about(ask, some), self._once.arrays["log_probs"][some])
            return Stored({}, {"matters": bool(changed.sum() > 1)})

        return not self._once.info["random"] and self._remembered(compute, "company").info["matters"]

    @property
    def random(self) -> bool:
        """Whether an attacker can get different answers about one graph."""
        return self._once.info["random"] or self._company_matters

    def unchanged(self, queries: int = 1) -> dict[str, np.ndarray]:
        """The unchanged graphs' `log_probs` [graphs, classes] and `labels` [graphs], over `queries` answers each."""

        def once_more(ask: Ask, turn: int) -> np.ndarray:
            count = len(self.graphs)
            order = np.random.default_rng(turn).permutation(count) if self._company_matters else np.arange(count)
            return self._ask_about(ask, order)[np.argsort(order)]

        def compute(ask: Ask) -> Stored:
            answers = np.stack([once_more(ask, turn) for turn in range(queries)])
            votes = np.eye(self.graphs.classes, dtype=bool)[answers.argmax(2)].sum(0)
            # The geometric mean undoes noise on logits and keeps large margins, but one zero would wipe out a class.
            with np.errstate(divide="ignore"):
                mean = answers.mean(0) if np.isfinite(answers).all() else np.log(np.exp(answers).mean(0))
            return Stored({"log_probs": log_softmax(mean, axis=1), "labels": votes.argmax(1)}, {})

        return (self._once if queries == 1 or not self.random else self._remembered(compute, "plain", queries)).arrays

    def votes(self, perturbation: Perturbation, positions: np.ndarray) -> np.ndarray:
        """How many perturbed copies of each graph get each label: [positions, classes]."""

        def compute(ask: Ask) -> Stored:
            votes = np.zeros((len(positions), self.graphs.classes), np.int64)
            for group, first, copies in calls(self.graphs.sizes[positions] * self.graphs.features, perturbation.copies):
                labels = ask(self._perturbed(perturbation, positions[group], first, copies)).argmax(2)
                votes[group] += [np.bincount(row, minlength=votes.shape[1]) for row in labels]
            return Stored({"votes": votes}, {})

        return self._remembered(compute, "votes", [float(v) for v in astuple(perturbation)], positions).arrays["votes"]

    def _perturbed(self, perturbation: Perturbation, positions: np.ndarray, first: int, copies: int) -> Queries:
        low, high = perturbation.scaler * perturbation.low, perturbation.scaler * perturbation.high
        graphs = [self.graphs.data(i, labelled=False) for i in positions]
        seeds = [derive_seed(self._run_seed, perturbation.stream, int(i)) for i in self.graphs.ids[positions]]
        values = [perturb(nonzeros(g.x), s, first, copies, low, high) for g, s in zip(graphs, seeds, strict=True)]
        queries = Queries._of_nonzeros(graphs, values)
        for column, codes in self.graphs.columns.codes:
            for graph, x, seed in zip(graphs, queries.x, seeds, strict=True):
                own = graph.x.numpy()[:, column].copy()
                x.numpy()[:, :, column] = recode(
                    own, np.array(codes), seed + 1 + column, first, copies, (low + high) / 20
                )
        return queries

    @cached_property
    def _keeps_history(self) -> bool:
        """Whether a newly served predictor answers differently once it has been asked about similar graphs."""

        def compute(_: Ask) -> Stored:
            some = self.graphs.take(np.arange(min(len(self.graphs), _PROBES))).graphs
            *burst, last = edited(self.graphs, some, Edit("renumber", copies=12), self._run_seed)
            for graphs in burst:
                ask_each(self.asker("burst"), self.graphs, graphs)
            used, new = (ask_each(self.asker("history", restarted=r), self.graphs, last) for r in (False, True))
            return Stored({}, {"keeps": bool(differ(used, new).any())})

        return self._remembered(compute, "history").info["keeps"]

    def answers(self, edit: Edit, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The `log_probs` [positions, copies, classes] and `labels` [positions, copies] of edited copies.

        A call holds one copy of each graph, and each call goes to a newly served predictor, as from another account.
        So a defense that watches for bursts of similar graphs sees none.
        """
        asked = self._judged if np.isin(positions, self._judged).all() else np.arange(len(self.graphs))
        purpose = ("edit", EDITS_VERSION, edit.kind, float(edit.size), edit.copies, edit.stream, asked)

        def compute(_: Ask) -> Stored:
            order = np.random.default_rng(derive_seed(*purpose)).permutation(len(asked))
            copies = edited(self.graphs, self.graphs.take(asked[order]).graphs, edit, self._run_seed)
            answers = [
                ask_each(self.asker(digest(*purpose, copy), restarted=self._keeps_history), self.graphs, graphs)
                for copy, graphs in enumerate(copies)
            ]
            exact = np.stack(answers, axis=1)[np.argsort(order)]
            return Stored({"log_probs": exact.astype(np.float32), "labels": exact.argmax(2).astype(np.int16)}, {})

        return {
            name: a[np.searchsorted(asked, positions)] for name, a in self._remembered(compute, *purpose).arrays.items()
        }
