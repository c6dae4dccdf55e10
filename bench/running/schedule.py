"""Work through a plan: train each cell's models, then attack them, the earlier cells first."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from bench.memo import Stored
from bench.protocol.cell import Cell, Group
from bench.protocol.estimating import Trial
from bench.protocol.measuring import Measurement
from bench.protocol.preflight import Preflight, needs_preflight, require_declared_needs
from bench.protocol.tasks import Attacking, Failure, Outcomes, Task, Training, training_tasks
from bench.results.names import method_of
from bench.running.executors import Executor
from bench.running.progress import Progress
from bench.running.store import Store
from bench.running.worker import WorkerDied

StoreOf = Callable[[Cell], Store]


def stored(task: Task, store: Store) -> Outcomes:
    folder = task.models[0].folders[1]
    return {name: entry for name, key in task.store_keys().items() if key and (entry := store.get(folder, key))}


def preflight(cells: Sequence[Cell], executor: Executor, store_of: StoreOf) -> None:
    """Raise InputError for stacks and own models that cannot work. It takes a worker, since it runs users' code."""
    for cell in cells:
        require_declared_needs(cell)
    for model in (cell.models("clean")[0] for cell in cells if needs_preflight(cell)):
        if not stored(Training(model), store_of(model.cell)):
            try:
                executor.submit(Preflight(model), store_of(model.cell)).result()
            except WorkerDied:
                continue  # training will meet it again, and fail this cell alone


def estimate(waiting: Mapping[Cell, Sequence[Task]], executor: Executor, store_of: StoreOf) -> dict[Cell, float]:
    """The core-seconds of these cells' remaining work. The attacks are tried on one entry of each method."""
    first: dict[tuple[Group, str], Cell] = {}
    kinds = {cell: first.setdefault((cell.group, method_of(cell.label)), cell) for cell in waiting if waiting[cell]}
    trials = {c: executor.submit(Trial(c.all_models[0], c is kind), store_of(c)) for c, kind in kinds.items()}
    found = {
        c: each.info
        for c, trial in trials.items()
        if not trial.exception()
        for each in trial.result().values()
        if isinstance(each, Stored)
    }
    seconds, counted = dict.fromkeys(waiting, 0.0), set[str]()
    for cell, kind in kinds.items():
        weights = {task.model.folders[0] for task in waiting[cell] if isinstance(task, Training)} - counted
        counted |= weights
        known = cell in found and kind in found
        seconds[cell] = len(weights) * found[cell]["training"] + found[kind]["attacks"] if known else math.nan
    return seconds


class Schedule:
    def __init__(self, cells: Sequence[Cell], executor: Executor, store_of: StoreOf, progress: Progress) -> None:
        self._executor, self._store_of, self._progress = executor, store_of, progress
        self._measurements = {cell: Measurement(cell) for cell in cells}
        self._running: dict[Future[Outcomes], Task] = {}
        self.waiting: dict[Cell, list[Task]] = {}
        """What the store lacks, of the tasks that are known so far."""
        for cell in cells:
            progress.expect(cell)
            self.waiting[cell] = self._unfinished(training_tasks(cell))

    def run(self) -> Iterator[list[Measurement]]:
        """Those of the cells that have just been finished."""
        while self.waiting:
            busy = {task.models[0].cell for task in self._running.values()}
            if done := [cell for cell, tasks in self.waiting.items() if not tasks and cell not in busy]:
                self.waiting = {cell: tasks for cell, tasks in self.waiting.items() if cell not in done}
                yield [self._measurements[cell] for cell in done]
            self._launch()
            for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
                self._collect(self._running.pop(future), future)
            self._progress.show()

    def _unfinished(self, tasks: Iterable[Task]) -> list[Task]:
        """Take what the store has of these tasks, and return the rest."""
        rest: list[Task] = []
        for task in tasks:
            outcomes = stored(task, self._store_of(task.models[0].cell))
            if missing := [name for name in task.store_keys() if name not in outcomes]:
                rest.append(task.only(missing))
            else:
                self._progress.skip(task)
            rest += self._take(task, outcomes)
        return rest

    def _launch(self) -> None:
        slots = self._executor.slots()
        for cell, task in ((cell, task) for cell, tasks in self.waiting.items() for task in list(tasks)):
            if len(self._running) >= slots:
                return
            # A defense that only serves waits for the weights that it shares, rather than train them again.
            in_training = {t.model.folders[0] for t in self._running.values() if isinstance(t, Training)}
            if not isinstance(task, Training) or task.model.folders[0] not in in_training:
                self.waiting[cell].remove(task)
                self._progress.start(task)
                self._running[self._executor.submit(task, self._store_of(cell))] = task

    def _collect(self, task: Task, future: Future[Outcomes]) -> None:
        try:
            outcomes = future.result()
        except WorkerDied as error:
            outcomes = dict.fromkeys(task.store_keys(), Failure(f"The worker died: {error}."))
        self._progress.finish(task)
        following = self._take(task, outcomes)
        self.waiting[task.models[0].cell] += following

    def _take(self, task: Task, outcomes: Outcomes) -> list[Task]:
        """Returns the tasks that these outcomes make possible."""
        measurement = self._measurements[cell := task.models[0].cell]
        for name, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                if all(name != known for _, known, _ in measurement.failures):
                    self._progress.say(f"Failed: {cell}: {name}: {outcome.summary}")
                measurement.failures.append((task, name, outcome))
                if isinstance(task, Training):
                    self.waiting[cell] = []
                    self._progress.abandon(cell)
            elif isinstance(task, Attacking):
                measurement.attacked.append((task, name, outcome))
            else:
                measurement.trained[task.model] = outcome
                if measurement.fully_trained and (problem := measurement.dependence()):
                    measurement.trained.clear()
                    return self._take(task, {name: Failure(problem)})
                if measurement.fully_trained:
                    self._progress.say(*measurement.notes)
                    return self._unfinished(measurement.attack_tasks())
        return []
