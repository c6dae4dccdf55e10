"""The observer: it asks one served model about a population of graphs, and remembers the answers.

Every attack on a model goes through the same observer, so no question is put twice. The observer also finds out how
the model must be asked: whether it answers at random, and whether it watches for bursts of similar graphs.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from torch import nn

from bench.attacks.calls import Ask, Serve, ask_each, ask_in_calls, asker, differ, split_into_calls
from bench.attacks.copies import shared_copy
from bench.attacks.edits import Edit, perturbed
from bench.data.dataset import Dataset
from bench.hashing import derive_seed, digest
from bench.memo import Memo, Stored

_PROBE_GRAPHS = 64
"""How many graphs are asked about, to find out how a model behaves."""

_MOST_COPIES_WITH_PROBABILITIES = 32
"""For an edit with more copies only the labels are kept, unless an attack asks for the probabilities."""

Reading = Callable[[Sequence[nn.Module], Dataset], np.ndarray]
"""Reads the weights of the released models. Given them and all graphs, it returns signals [graphs, signals]."""


class PublicQuestions(NamedTuple):
    """The public molecules that a model's defenses were given, and a function that asks about some, by position."""

    molecules: Dataset
    ask: Callable[[np.ndarray], np.ndarray]


class PublicAnswers(NamedTuple):
    """Those molecules, and the model's outputs for them, [molecules, classes or tasks]."""

    molecules: Dataset
    outputs: np.ndarray


PublicReading = Callable[[Dataset, PublicAnswers], np.ndarray]
"""Reads the answers about public molecules. Given all graphs and those, it returns an array [graphs, ..., outputs]."""


class Observer:
    """Asks one model about the graphs of a population.

    Args:
        graphs: The population. All positions below are places in it.
        serve: Starts serving the model.
        memo: Remembers answers between processes. It must belong to this one model.
        run_seed: Fixes the edited copies, which are the same for all models of a run.
        model_seed: Fixes the draws behind the model's random answers.
        restart: Serves the model as a new process would, without anything that its defenses have remembered.
        models: Returns the released modules. If it is given, `serve` must answer as those do together.
        public_questions: Returns the way to ask about the public molecules, or None if no defense has used any.
    """

    def __init__(
        self,
        graphs: Dataset,
        serve: Serve,
        memo: Memo,
        *,
        run_seed: int,
        model_seed: int,
        restart: Serve | None = None,
        models: Callable[[], Sequence[nn.Module]] = tuple,
        public_questions: Callable[[], PublicQuestions | None] = lambda: None,
    ) -> None:
        self.graphs = graphs
        self._serve = serve
        self._restart = restart or serve
        self._memo = memo
        self._run_seed = run_seed
        self._model_seed = model_seed
        self._models = models
        self.public_questions = public_questions
        self._remembered_answers: dict[str, Stored] = {}
        self._remembered_readings: dict[Reading, np.ndarray] = {}
        self._remembered_public_readings: dict[tuple[PublicReading, int], np.ndarray] = {}

    def asker(self, purpose: str, *, restarted: bool = False) -> Ask:
        """Return a function that asks the newly served model. Its answers are not remembered."""
        return asker(self._restart if restarted else self._serve, purpose, self._model_seed, self.graphs)

    def _remembered(self, compute: Callable[[Ask], Stored], *question: object) -> Stored:
        """Return what `compute` finds out by asking the model. It is called only if this question is new."""
        key = digest(*question)
        if key not in self._remembered_answers:
            self._remembered_answers[key] = self._memo(key, lambda: compute(self.asker(key)))
        return self._remembered_answers[key]

    # The unchanged graphs

    @property
    def random(self) -> bool:
        """Whether an attacker can get different answers about one graph."""
        return self._first_answers.info["random"] or self._depends_on_the_call

    def unchanged(self, queries: int = 1) -> dict[str, np.ndarray]:
        """Return the answers about the unchanged graphs.

        Args:
            queries: How often to ask about each graph, if the model answers at random.

        Returns:
            The mean `log_probs` [graphs, classes] and the commonest `labels` [graphs]. For tasks, `log_probs` holds the
            model's outputs as they are, here and wherever else answers are kept.
        """
        if queries == 1 or not self.random:
            return self._first_answers.arrays
        sums = self._sums_of_answers(queries)
        labels = self._first_answers.arrays["labels"] if self.graphs.tasks else sums["votes"].argmax(1)
        return {"log_probs": self._mean_answer(sums["logs"], sums["probs"], queries), "labels": labels}

    def _mean_answer(self, sum_of_logs: np.ndarray, sum_of_probs: np.ndarray, queries: int) -> np.ndarray:
        """Return the mean of some answers [graphs, classes], from their sum and the sum of their exponentials."""
        if self.graphs.tasks:
            return sum_of_logs / queries
        # The geometric mean undoes noise on logits and keeps large margins, but one zero would wipe out a class.
        with np.errstate(divide="ignore"):
            mean = sum_of_logs / queries if np.isfinite(sum_of_logs).all() else np.log(sum_of_probs)
        return log_softmax(mean, axis=1)

    def _ask_about(self, ask: Ask, positions: np.ndarray) -> np.ndarray:
        return ask_each(ask, self.graphs, self.graphs.take(positions).graphs)

    @cached_property
    def _first_answers(self) -> Stored:
        """The first answer about each graph, and whether asking a second time gave another."""

        def compute(ask: Ask) -> Stored:
            first = ask_each(ask, self.graphs, self.graphs.graphs)
            second = ask_each(ask, self.graphs, self.graphs.graphs)
            arrays = {"log_probs": first, "labels": first.argmax(1)}
            return Stored(arrays, {"random": not np.array_equal(first, second)})

        return self._remembered(compute, "plain", 1)

    @cached_property
    def _depends_on_the_call(self) -> bool:
        """Whether answers that otherwise repeat depend on a graph's place in a call, or on the other graphs there."""

        def compute(ask: Ask) -> Stored:
            probes = np.arange(len(self.graphs))[::-2][:_PROBE_GRAPHS]
            changed = differ(self._ask_about(ask, probes), self._first_answers.arrays["log_probs"][probes])
            return Stored({}, {"matters": bool(changed.sum() > 1)})

        return (
            not self._first_answers.info["random"] and self._remembered(compute, "depends on the call").info["matters"]
        )

    def _sums_of_answers(self, queries: int) -> dict[str, np.ndarray]:
        """Add up the log-probabilities, probabilities and votes of this many answers, each [graphs, classes].

        The sums build on those of a quarter as many answers, so raising the number fourfold wastes no query.
        """

        def compute(ask: Ask) -> Stored:
            already_asked = queries // 4
            sums = self._sums_of_answers(already_asked) if already_asked else {}
            turns = range(already_asked, queries)
            return Stored(self._add_answers(sums, partial(self._ask_about, ask), len(self.graphs), turns), {})

        return self._remembered(compute, "repeats", queries).arrays

    def _add_answers(
        self, sums: dict[str, np.ndarray], ask_about: Callable[[np.ndarray], np.ndarray], count: int, turns: range
    ) -> dict[str, np.ndarray]:
        """Ask about `count` graphs once in each turn, and return `sums` with the answers added.

        If an answer depends on the graph's place in a call, each turn has an order of its own.
        """
        for turn in turns:
            order = np.random.default_rng(turn).permutation(count) if self._depends_on_the_call else np.arange(count)
            answer = ask_about(order)[np.argsort(order)]
            votes = np.eye(answer.shape[1])[answer.argmax(1)]
            # For tasks the exponentials are not used, and may overflow.
            with np.errstate(over="ignore"):
                terms = {"logs": answer, "probs": np.exp(answer), "votes": votes}
                sums = {name: sums.get(name, 0) + values for name, values in terms.items()}
        return sums

    # Edited copies

    def answers(
        self, edit: Edit, positions: np.ndarray, form: str = "log_probs", among: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the answers about the edited copies of some graphs.

        Args:
            edit: Makes the copies.
            positions: The graphs to copy.
            form: "log_probs" for an array [positions, copies, classes], or "labels" for [positions, copies].
            among: The graphs to ask about and remember, which include `positions`. By default they are just those.
        """
        keeps_probabilities = form == "log_probs" or edit.copies <= _MOST_COPIES_WITH_PROBABILITIES
        asked = np.unique(positions if among is None else among)
        if edit.kind == "perturb":
            answers = self._perturbed_answers(edit, asked, keeps_probabilities)[form]
        else:
            by_copy = [self._edited_answers(edit, number, asked, keeps_probabilities) for number in range(edit.copies)]
            answers = np.stack([arrays[form] for arrays in by_copy], axis=1)
        return answers[np.searchsorted(asked, positions)]

    def votes(self, edit: Edit, positions: np.ndarray) -> np.ndarray:
        """Count how many edited copies of each of these graphs get each label, [positions, classes]."""
        labels = self.answers(edit, positions, "labels")
        return np.column_stack([(labels == label).sum(1) for label in range(self.graphs.classes)])

    def _compact(self, answers: np.ndarray, keeps_probabilities: bool) -> dict[str, np.ndarray]:
        """Return answers [..., classes] in the small types in which they are remembered."""
        classes_kept = self.graphs.classes if keeps_probabilities else 0
        return {
            "labels": answers.argmax(-1).astype(np.min_scalar_type(self.graphs.classes)),
            "log_probs": answers[..., :classes_kept].astype(np.float32),
        }

    def _perturbed_answers(self, edit: Edit, positions: np.ndarray, keeps_probabilities: bool) -> dict[str, np.ndarray]:
        """Ask about GLO-MIA's perturbed copies. All copies of a graph go in one call, where they fit."""
        data = self.graphs

        def compute(ask: Ask) -> Stored:
            nothing = self._compact(np.empty((0, 0, data.classes)), keeps_probabilities)
            shape = (len(positions), edit.copies)
            arrays = {form: np.empty((*shape, *like.shape[2:]), like.dtype) for form, like in nothing.items()}
            for rows, first, copies in split_into_calls(data.values_in_x(data.graphs)[positions], edit.copies):
                answers = ask(perturbed(data, positions[rows], edit, self._run_seed, first, copies))
                for form, values in self._compact(answers, keeps_probabilities).items():
                    arrays[form][rows, first : first + copies] = values
            return Stored(arrays, {})

        numbers = [float(number) for number in (edit.size, edit.copies, edit.stream, *edit.moves)]
        return self._remembered(compute, edit.kind, numbers, positions, keeps_probabilities).arrays

    def _edited_answers(
        self, edit: Edit, number: int, positions: np.ndarray, keeps_probabilities: bool
    ) -> dict[str, np.ndarray]:
        """Ask about one edited copy of each graph. Each copy is remembered apart, so more copies build on fewer.

        The graphs go in a random order to a newly served predictor, as if from another account. So a defense that
        watches for bursts of similar graphs sees none.
        """
        name = f"{edit.kind} {float(edit.size)} {edit.stream} {number}"

        def compute(_: Ask) -> Stored:
            order = np.random.default_rng(derive_seed(name)).permutation(len(positions))
            calls = shared_copy(self.graphs, positions[order], edit, number, self._run_seed)
            needs_restart = self._restart is not self._serve and self._keeps_history
            answers = ask_in_calls(self.asker(name, restarted=needs_restart), calls)
            return Stored(self._compact(answers[np.argsort(order)], keeps_probabilities), {})

        return self._remembered(compute, name, positions, keeps_probabilities).arrays

    @cached_property
    def _keeps_history(self) -> bool:
        """Whether even a newly served predictor answers differently once similar graphs have been asked about."""

        def compute(_: Ask) -> Stored:
            probes = np.arange(min(len(self.graphs), _PROBE_GRAPHS))
            edit = Edit("renumber", copies=12)
            copies = [shared_copy(self.graphs, probes, edit, number, self._run_seed) for number in range(edit.copies)]
            *burst, last = (list(calls) for calls in copies)
            for calls in burst:
                ask_in_calls(self.asker("burst"), calls)
            after_burst = ask_in_calls(self.asker("history"), last)
            after_restart = ask_in_calls(self.asker("history", restarted=True), last)
            return Stored({}, {"keeps": bool(differ(after_burst, after_restart).any())})

        return self._remembered(compute, "history").info["keeps"]

    # The public molecules

    @cached_property
    def public(self) -> PublicQuestions | None:
        """The way to ask about the public molecules, if a defense has used any."""
        return self.public_questions()

    def read_public(self, reading: PublicReading, queries: int = 1) -> np.ndarray:
        """Read the answers about the public molecules against all graphs. `queries` is as for `unchanged`."""
        queries = queries if self.random else 1
        if (reading, queries) not in self._remembered_public_readings:
            self._remembered_public_readings[reading, queries] = reading(self.graphs, self._public_answers(queries))
        return self._remembered_public_readings[reading, queries]

    def _public_answers(self, queries: int) -> PublicAnswers:
        assert self.public is not None
        molecules, ask_about = self.public
        if queries == 1:
            return PublicAnswers(molecules, ask_about(np.arange(len(molecules))))
        sums = self._add_answers({}, ask_about, len(molecules), range(queries))
        return PublicAnswers(molecules, self._mean_answer(sums["logs"], sums["probs"], queries))

    # The weights

    def models(self) -> list[nn.Module]:
        """Return copies of the released models, so that no attack changes what another sees.

        Raises:
            ValueError: The defense releases no trained model.
        """
        models = self._models()
        if not models:
            raise ValueError("No trained model is released, so there are no weights to attack.")
        return [copy.deepcopy(model).cpu().eval() for model in models]

    def read(self, reading: Reading) -> np.ndarray:
        """Read the released weights against all graphs, since they are explained best where no member is missing."""
        if reading not in self._remembered_readings:
            self._remembered_readings[reading] = reading(self.models(), self.graphs)
        return self._remembered_readings[reading]
