"""Working through a plan: train each cell's models, then attack them, with the earlier cells first.

A *cell* is one dataset, model and stack of defenses. A *task* is a piece of a cell's work that one worker does, and it
has one or more named *outcomes*.
"""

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
"""Gives the store that keeps a cell's results."""


def stored_outcomes(task: Task, store: Store) -> Outcomes:
    """Return those of a task's outcomes that the store has already."""
    _, answers_folder, _ = task.models[0].folders
    outcomes: Outcomes = {}
    for name, key in task.store_keys().items():
        entry = store.get(answers_folder, key) if key else None
        if entry is not None:
            outcomes[name] = entry
    return outcomes


def preflight(cells: Sequence[Cell], executor: Executor, store_of: StoreOf) -> None:
    """Check, before anything is trained, that each cell's defenses and model can work.

    Args:
        cells: The cells that are about to run.
        executor: It does the rehearsals, since they run the user's code.
        store_of: Gives each cell's store. A cell that has been trained before is not rehearsed.

    Raises:
        InputError: If defenses cannot go together or with the model, or need what the run lacks.
    """
    for cell in cells:
        require_declared_needs(cell)
    for cell in filter(needs_preflight, cells):
        model = cell.models("clean")[0]
        if stored_outcomes(Training(model), store_of(cell)):
            continue
        try:
            executor.submit(Preflight(model), store_of(cell)).result()
        except WorkerDied:
            # Training will meet the same fault, and fail only this cell for it.
            continue


def estimate(waiting: Mapping[Cell, Sequence[Task]], executor: Executor, store_of: StoreOf) -> dict[Cell, float]:
    """Estimate how long each cell's remaining work will take, from a short trial.

    Args:
        waiting: The tasks that each cell has left.
        executor: It runs the trials.
        store_of: Gives each cell's store.

    Returns:
        The seconds on one core for each cell, or NaN if its trial failed.
    """
    # The attacks are tried on only the first cell of each method, which stands for that method's other settings.
    first_of_method: dict[tuple[Group, str], Cell] = {}
    representatives: dict[Cell, Cell] = {}
    trials: dict[Cell, Future[Outcomes]] = {}
    for cell, tasks in waiting.items():
        if tasks:
            representatives[cell] = first_of_method.setdefault((cell.group, method_of(cell.label)), cell)
            trials[cell] = executor.submit(Trial(cell.all_models[0], cell is representatives[cell]), store_of(cell))

    timings = {}
    for cell, trial in trials.items():
        if trial.exception() is not None:
            continue
        for outcome in trial.result().values():
            if isinstance(outcome, Stored):
                timings[cell] = outcome.info

    seconds = dict.fromkeys(waiting, 0.0)
    counted_weights: set[str] = set()
    for cell, representative in representatives.items():
        # Cells can share weights, which are then trained only once.
        new_weights = _weights_trained_by(waiting[cell]) - counted_weights
        counted_weights |= new_weights
        if cell in timings and representative in timings:
            seconds[cell] = len(new_weights) * timings[cell]["training"] + timings[representative]["attacks"]
        else:
            seconds[cell] = math.nan
    return seconds


def _weights_trained_by(tasks: Iterable[Task]) -> set[str]:
    """Return the store's folders of the weights that these tasks train."""
    return {task.model.folders[0] for task in tasks if isinstance(task, Training)}


def _cell_of(task: Task) -> Cell:
    """Return the cell to which a task belongs."""
    return task.models[0].cell


class Schedule:
    """Hands the tasks of some cells to an executor, and gathers their outcomes.

    Args:
        cells: The cells, in the order in which they should finish.
        executor: It runs the tasks.
        store_of: Gives each cell's store. A task whose outcomes are there is not run.
        progress: It is told of each task.

    Attributes:
        waiting: For each unfinished cell, the tasks that have not started. A cell's attacks are added once all of its
            models are trained.
    """

    def __init__(self, cells: Sequence[Cell], executor: Executor, store_of: StoreOf, progress: Progress) -> None:
        self._executor = executor
        self._store_of = store_of
        self._progress = progress
        self._measurements = {cell: Measurement(cell) for cell in cells}
        self._running: dict[Future[Outcomes], Task] = {}
        self.waiting: dict[Cell, list[Task]] = {}
        for cell in cells:
            progress.expect(cell)
            self.waiting[cell] = self._resume(training_tasks(cell))

    def run(self) -> Iterator[list[Measurement]]:
        """Run all tasks.

        Yields:
            Whenever some cells have just finished, what was measured for each of them.
        """
        while self.waiting:
            busy = {_cell_of(task) for task in self._running.values()}
            finished = [cell for cell, tasks in self.waiting.items() if not tasks and cell not in busy]
            if finished:
                self.waiting = {cell: tasks for cell, tasks in self.waiting.items() if cell not in finished}
                yield [self._measurements[cell] for cell in finished]
            self._start_tasks()
            for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
                self._collect(self._running.pop(future), future)
            self._progress.show()

    def _resume(self, tasks: Iterable[Task]) -> list[Task]:
        """Record the outcomes that the store has of these tasks, and return the tasks that are left to run."""
        remaining: list[Task] = []
        for task in tasks:
            outcomes = stored_outcomes(task, self._store_of(_cell_of(task)))
            missing = [name for name in task.store_keys() if name not in outcomes]
            if missing:
                remaining.append(task.only(missing))
            else:
                self._progress.skip(task)
            remaining += self._record(task, outcomes)
        return remaining

    def _start_tasks(self) -> None:
        """Start waiting tasks, the earliest first, until the executor is full."""
        slots = self._executor.slots()
        for cell, tasks in self.waiting.items():
            for task in list(tasks):
                if len(self._running) >= slots:
                    return
                # A defense that only serves waits for the weights that it shares, rather than train them again.
                if _weights_trained_by([task]) & _weights_trained_by(self._running.values()):
                    continue
                tasks.remove(task)
                self._progress.start(task)
                future = self._executor.submit(task, self._store_of(cell))
                self._running[future] = task

    def _collect(self, task: Task, future: Future[Outcomes]) -> None:
        """Record the outcomes of a task that has ended, and queue any tasks that they make possible."""
        try:
            outcomes = future.result()
        except WorkerDied as error:
            outcomes = dict.fromkeys(task.store_keys(), Failure(f"The worker died: {error}."))
        self._progress.finish(task)
        next_tasks = self._record(task, outcomes)
        self.waiting[_cell_of(task)] += next_tasks

    def _record(self, task: Task, outcomes: Outcomes) -> list[Task]:
        """Add a task's outcomes to its cell's measurement, and return the tasks that they make possible."""
        next_tasks: list[Task] = []
        for name, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                self._record_failure(task, name, outcome)
            elif isinstance(task, Attacking):
                self._measurements[_cell_of(task)].attacked.append((task, name, outcome))
            else:
                next_tasks += self._record_training(task, name, outcome)
        return next_tasks

    def _record_training(self, task: Training, name: str, outcome: Stored) -> list[Task]:
        """Record a trained model. If it is the cell's last, return the attacks that are left to run."""
        measurement = self._measurements[_cell_of(task)]
        measurement.trained[task.model] = outcome
        if not measurement.fully_trained:
            return []
        # Models that depend on each other's members would make the cell look safer than it is.
        problem = measurement.dependence()
        if problem:
            measurement.trained.clear()
            self._record_failure(task, name, Failure(problem))
            return []
        self._progress.say(*measurement.notes)
        return self._resume(measurement.attack_tasks())

    def _record_failure(self, task: Task, name: str, failure: Failure) -> None:
        """Record a failed outcome, and report the first of its name. A failed training ends its cell."""
        cell = _cell_of(task)
        measurement = self._measurements[cell]
        if name not in [failed_name for _, failed_name, _ in measurement.failures]:
            self._progress.say(f"Failed: {cell}: {name}: {failure.summary}")
        measurement.failures.append((task, name, failure))
        if isinstance(task, Training):
            self.waiting[cell] = []
            self._progress.abandon(cell)
