"""The small trainings on which `leakboard check` tries a stack of defenses."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.attacks.observer import Observer
from bench.checks.line_trace import Line, snapshot, trace
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.memo import Stored, no_memo
from bench.models.queries import Queries, check_answer
from bench.plugins.registry import Stack, error_location
from bench.training.epoch_limit import EpochLimit
from bench.training.fitting import train_defended
from bench.training.recipe import Architecture, Recipe
from bench.training.seeded import seeded

SHORT_RUN_MEMBERS = 30
SHORT_RUN_EPOCHS = 3
MOST_MEMBERS = 64
MOST_NON_MEMBERS = 400
MOST_PUBLIC = 20


@dataclass(frozen=True)
class CheckSetup:
    """A stack of defenses, with the model and the data to try it on.

    The first graphs of the data are the members, and the last are public.
    """

    stack: Stack
    model: str
    data: Dataset

    @cached_property
    def paths(self) -> list[str]:
        """The files that define the defenses."""
        return [path for choice in self.stack for path in choice.paths]

    def recipe(self, members: int, **settings: Any) -> Recipe:
        """Return the undefended recipe for this many members, with any other fields that `settings` name."""
        return Recipe(
            graphs=[self.data.data(i) for i in range(members)],
            public=[self.data.data(-1 - i, labelled=False) for i in range(self._public_count)],
            classes=self.data.classes,
            model=Architecture(self.model),
            **settings,
        )

    def served(self, epoch_limit: EpochLimit, seed: int = 0) -> tuple[Observer, np.ndarray]:
        """Train the stack for `epoch_limit.epochs`, even if a defense asks for more.

        Returns:
            An observer of the served model's answers about its members and some non-members, and a mask that says
            which of those graphs are the members.
        """
        members = min(MOST_MEMBERS, len(self.data) // 3)
        fitted = train_defended(
            self.stack, self.recipe(members, epochs=epoch_limit.epochs, seed=seed), epoch_limit=epoch_limit
        )
        observed = np.arange(min(len(self.data) - self._public_count, members + MOST_NON_MEMBERS))
        observer = Observer(self.data.take(observed), fitted.serve, no_memo, run_seed=0, model_seed=seed)
        return observer, observed < members

    def describe(self, error: BaseException) -> str:
        """Return the error's message, after the line of a defense at which it arose if there is one."""
        frames = traceback.extract_tb(error.__traceback__)
        for frame in reversed(frames):
            if frame.filename in self.paths:
                break
            if _is_in_lightning(frame):
                # Any line of a defense that is further out only asked for the training, and is not at fault.
                origin = f"{frames[-1].filename}, line {frames[-1].lineno}"
                return f"{type(error).__name__}: {error} (It was raised within Lightning, at {origin}.)"
        return f"{error_location(error, self.paths)}{type(error).__name__}: {error}"

    @property
    def _public_count(self) -> int:
        return min(MOST_PUBLIC, len(self.data) // 4)


class ShortRun:
    """One training of a few epochs and a few queries, whose inputs and results are kept for the checks.

    Nothing happens until `run` is called.

    Attributes:
        trained: Whether the training has ended without an error.
        results: Snapshots of the weights of each run, and of each answer.
    """

    def __init__(self, setup: CheckSetup) -> None:
        self.setup = setup
        self.trained = False
        self._error: str | None = None
        self.results: list[object] = []
        self._recipe = setup.recipe(SHORT_RUN_MEMBERS, batch_size=16)
        non_members = [setup.data.data(SHORT_RUN_MEMBERS + i, labelled=False) for i in range(5)]
        copies = [torch.stack([graph.x, graph.x + 0.1, graph.x + 0.2]) for graph in non_members[3:]]
        self._queries = [Queries(non_members[:3]), Queries(non_members[3:], copies)]
        self._original_inputs = self._inputs()

    def run(self) -> str:
        """Train and ask, unless that was done already.

        Returns:
            What went wrong in training or in answering, with the line at fault. It is empty if nothing did.
        """
        if self._error is None:
            try:
                self._train_and_ask()
                self._error = ""
            except (Exception, SystemExit) as error:
                self._error = self._line_that_returned_bad_value(error) + self.setup.describe(error)
        return self._error

    def changed_inputs(self) -> bool:
        """Return whether the graphs of the recipe or of the queries differ from what they were at the start."""
        return self._inputs() != self._original_inputs

    def trace_again(self, observe: Callable[..., object]) -> list[Line]:
        """Run anew, and call `observe(new short run, frame, returned value)` after each line of the defenses."""
        short_run = ShortRun(self.setup)
        return trace(short_run._train_and_ask, self.setup.paths, partial(observe, short_run))

    def _train_and_ask(self) -> None:
        def keep_weights(key: str, compute: Callable[[], Stored]) -> Stored:
            stored = compute()
            self.results.append(snapshot(stored.arrays))
            return stored

        fitted = train_defended(
            self.setup.stack, self._recipe, epoch_limit=EpochLimit(SHORT_RUN_EPOCHS), memo=keep_weights
        )
        self.trained = True
        predict = fitted.serve("check")
        with seeded(0):
            for queries in self._queries:
                self.results.append(snapshot(check_answer(predict(queries), queries, self._recipe.classes)))

    def _inputs(self) -> object:
        asked = [[*queries.graphs, *queries.x] for queries in self._queries]
        return snapshot([self._recipe.graphs, list(self._recipe.public), *asked])

    def _line_that_returned_bad_value(self, error: BaseException) -> str:
        """Return the place of the defenses' last line, if the error may be about the value that it returned.

        If a defense returned a bad value, the error is raised afterwards, and its traceback has no line of the defense.
        So the run is repeated to see which line ran last. An error from Lightning's loop and a refusal to train have no
        such line either, but the defense's last line is not to blame for them, so they get no place.
        """
        frames = traceback.extract_tb(error.__traceback__)
        in_lightning = any(_is_in_lightning(frame) for frame in frames)
        refused = isinstance(error, InputError) and not self.trained
        if in_lightning or refused or error_location(error, self.setup.paths):
            return ""
        lines = self.trace_again(lambda *_: None)
        return lines[-1].place if lines else ""


def _is_in_lightning(frame: traceback.FrameSummary) -> bool:
    return "pytorch_lightning" in Path(frame.filename).parts
