"""Ask one served model about a population, and remember the answers that attacks share."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import log_softmax
from torch import nn

from bench.attacks.asking import Ask, Serve, ask_each, asker, calls, differ
from bench.attacks.edits import Edit, edited, perturbed
from bench.data.dataset import Dataset
from bench.hashing import derive_seed, digest
from bench.memo import Memo, Stored

_PROBES = 64
_FEW_COPIES = 32
"""Of more copies, only the labels are kept, unless probabilities are asked for."""

Reading = Callable[[Sequence[nn.Module], Dataset], np.ndarray]
"""From the released models and all graphs to signals [graphs, signals]."""


class Observer:
    """`memo` is particular to the model. `restart` serves it from a new process's state, as far as that can be had.

    `judged` are the positions of the graphs that costly attacks are shown. `models` gives the released modules, and
    then `serve` must answer as they do together.
    """

    in_folds = False
    """Whether one attack comes back for parts of the same graphs, so that perturbed copies are worth sharing too."""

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
        models: Callable[[], Sequence[nn.Module]] = tuple,
    ) -> None:
        self.graphs, self._serve, self._restart, self._memo = graphs, serve, restart or serve, memo
        self._run_seed, self._model_seed, self._models = run_seed, model_seed, models
        self._judged = np.arange(len(graphs)) if judged is None else judged
        self._seen: dict[str, Stored] = {}
        self._read: dict[Reading, np.ndarray] = {}

    def models(self) -> list[nn.Module]:
        """Copies, so that no attack changes what another sees."""
        if not (models := self._models()):
            raise ValueError("no trained model is released, so there are no weights to attack")
        return [copy.deepcopy(model).cpu().eval() for model in models]

    def asker(self, purpose: str, *, restarted: bool = False) -> Ask:
        return asker(self._restart if restarted else self._serve, purpose, self._model_seed, self.graphs)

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

    def _sums(self, queries: int) -> dict[str, np.ndarray]:
        """Over so many answers about each graph: [graphs, classes]. They include those of a quarter as many."""

        def compute(ask: Ask) -> Stored:
            before, count = queries // 4, len(self.graphs)
            sums = self._sums(before) if before else {}
            for turn in range(before, queries):
                order = np.random.default_rng(turn).permutation(count) if self._company_matters else np.arange(count)
                answer = self._ask_about(ask, order)[np.argsort(order)]
                new = {"logs": answer, "probs": np.exp(answer), "votes": np.eye(answer.shape[1])[answer.argmax(1)]}
                sums = {name: sums.get(name, 0) + values for name, values in new.items()}
            return Stored(sums, {})

        return self._remembered(compute, "repeats", queries).arrays

    def unchanged(self, queries: int = 1) -> dict[str, np.ndarray]:
        """The unchanged graphs' `log_probs` [graphs, classes] and `labels` [graphs], over `queries` answers each.

        For tasks, `log_probs` holds the outputs as they are, here and wherever answers are kept.
        """
        if queries == 1 or not self.random:
            return self._once.arrays
        sums = self._sums(queries)
        if self.graphs.tasks:
            return self._once.arrays | {"log_probs": sums["logs"] / queries}
        # The geometric mean undoes noise on logits and keeps large margins, but one zero would wipe out a class.
        with np.errstate(divide="ignore"):
            mean = sums["logs"] / queries if np.isfinite(sums["logs"]).all() else np.log(sums["probs"])
        return {"log_probs": log_softmax(mean, axis=1), "labels": sums["votes"].argmax(1)}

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

    def _copies(self, edit: Edit, asked: np.ndarray, name: str) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        """For each call: the rows of `asked` and the copies that it holds, and its answer [rows, copies, classes].

        GLO-MIA sends a graph's copies together. Otherwise a call holds one copy of each graph, and goes to a newly
        served predictor, as from another account. So a defense that watches for bursts of similar graphs sees none.
        """
        data, seed = self.graphs, self._run_seed
        if edit.kind == "perturb":
            ask = self.asker(name)
            for rows, first, copies in calls(data.sizes[asked] * data.features, edit.copies):
                yield rows, slice(first, first + copies), ask(perturbed(data, asked[rows], edit, seed, first, copies))
            return
        rows = np.random.default_rng(derive_seed(name)).permutation(len(asked))
        for number, graphs in enumerate(edited(data, data.take(asked[rows]).graphs, edit, seed)):
            ask = self.asker(f"{name} {number}", restarted=self._keeps_history)
            yield rows, slice(number, number + 1), ask_each(ask, data, graphs)[:, None]

    def asked_about(self, edit: Edit, positions: np.ndarray) -> np.ndarray:
        """The rising positions to ask about in place of these. Attacks on different graphs share the dearer edits."""
        if edit.kind == "perturb" and not self.in_folds:
            return np.unique(positions)
        return self._judged if np.isin(positions, self._judged).all() else np.arange(len(self.graphs))

    def answers(self, edit: Edit, positions: np.ndarray, form: str = "log_probs") -> np.ndarray:
        """The `log_probs` [positions, copies, classes] or the `labels` [positions, copies] of edited copies."""
        asked, soft = self.asked_about(edit, positions), form == "log_probs" or edit.copies <= _FEW_COPIES
        name = f"{edit.kind} {[float(number) for number in (edit.size, edit.copies, edit.stream, *edit.moves)]}"

        def compute(_: Ask) -> Stored:
            labels = np.empty((len(asked), edit.copies), np.min_scalar_type(self.graphs.classes))
            log_probs = np.empty((*labels.shape, self.graphs.classes * soft), np.float32)
            for rows, copies, answer in self._copies(edit, asked, name):
                labels[rows, copies], log_probs[rows, copies] = answer.argmax(2), answer[..., : log_probs.shape[2]]
            return Stored({"labels": labels, "log_probs": log_probs}, {})

        return self._remembered(compute, name, asked, soft).arrays[form][np.searchsorted(asked, positions)]

    def read(self, reading: Reading) -> np.ndarray:
        """Over all graphs, whichever an attack is shown: the weights are explained best where no member is missing."""
        if reading not in self._read:
            self._read[reading] = reading(self.models(), self.graphs)
        return self._read[reading]

    def votes(self, edit: Edit, positions: np.ndarray) -> np.ndarray:
        """How many copies of each graph get each label: [positions, classes]."""
        labels = self.answers(edit, positions, "labels")
        return np.column_stack([(labels == c).sum(1) for c in range(self.graphs.classes)])
