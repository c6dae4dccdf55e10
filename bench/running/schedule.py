"""Take many cells through the protocol at once, with the earlier cells first.

The order of a cell's steps is in `bench/protocol/pipeline.py`, which hands out one batch of jobs after another. This
module only gets each batch done: from the store where it can, and otherwise by an executor.
"""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from bench.protocol.cell import Cell
from bench.protocol.cell_subject import CellSubject, TrainedCell
from bench.protocol.jobs import Failure, Job, Outcomes, TrainingJob
from bench.protocol.pipeline import Evaluation, evaluate
from bench.protocol.preflight import Preflight, needs_preflight, require_declared_needs
from bench.running.executors import Executor
from bench.running.progress import Progress
from bench.running.store import StoreOf
from bench.running.worker import WorkerDied

CellEvaluation = Evaluation[TrainedCell, Outcomes]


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
        target = cell.targets("clean")[0]
        if store_of(cell).outcomes_of(TrainingJob(target)):
            continue
        try:
            executor.submit(Preflight(target), store_of(cell)).result()
        except WorkerDied:
            # Training will meet the same fault, and fail only this cell for it.
            continue


@dataclass
class _CellState:
    """How far one cell has got.

    Attributes:
        steps: The protocol for this cell, paused at the current batch of jobs.
        outcomes: Each job of that batch, in order, with those of its outcomes that are known.
        waiting: The jobs of the batch that have yet to start.
        reported: The names of the outcomes whose failure the user has been told of.
    """

    steps: Generator[Sequence[Any], Sequence[Any], CellEvaluation]
    outcomes: dict[Job, Outcomes] = field(default_factory=dict)
    waiting: list[Job] = field(default_factory=list)
    reported: set[str] = field(default_factory=set)


class Schedule:
    """Hands the jobs of some cells to an executor, and sends their outcomes back to the protocol.

    Args:
        subjects: The cells, in the order in which they should finish.
        executor: It runs the jobs.
        store_of: Gives each cell's store. A job whose outcomes are there is not run.
        progress: It is told of each job.
    """

    def __init__(
        self, subjects: Sequence[CellSubject], executor: Executor, store_of: StoreOf, progress: Progress
    ) -> None:
        self._executor = executor
        self._store_of = store_of
        self._progress = progress
        self._states = {subject.cell: _CellState(evaluate(subject)) for subject in subjects}
        self._running: dict[Future[Outcomes], Job] = {}
        self._finished: list[CellEvaluation] = []
        for cell, state in list(self._states.items()):
            progress.expect(cell)
            self._begin_batch(cell, next(state.steps))
            self._advance(cell)

    @property
    def unfinished(self) -> list[Cell]:
        """The cells that have jobs left to do."""
        return list(self._states)

    def run(self) -> Iterator[list[CellEvaluation]]:
        """Run all jobs.

        Yields:
            Whenever some cells have just finished, the evaluation of each.
        """
        while self._states or self._finished:
            if self._finished:
                finished = self._finished
                self._finished = []
                yield finished
            self._start_jobs()
            for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
                self._collect(future)
            self._progress.show(compiling=self._executor.is_compiling())

    def _begin_batch(self, cell: Cell, jobs: Sequence[Job]) -> None:
        """Read what the store has of these jobs' outcomes, and queue the jobs that lack some."""
        state = self._states[cell]
        state.outcomes = {job: self._store_of(cell).outcomes_of(job) for job in jobs}
        for job, stored in state.outcomes.items():
            if job.without(stored) is None:
                self._progress.skip(job)
            else:
                state.waiting.append(job)

    def _advance(self, cell: Cell) -> None:
        """If the cell's batch is done, take it on to the next batch that has work to do, or to its end."""
        state = self._states[cell]
        if any(job in state.outcomes for job in self._running.values()):
            return
        while not state.waiting:
            try:
                jobs = state.steps.send(list(state.outcomes.values()))
            except StopIteration as end:
                self._finished.append(end.value)
                self._progress.abandon(cell)
                del self._states[cell]
                return
            self._begin_batch(cell, jobs)

    def _start_jobs(self) -> None:
        """Start waiting jobs, the earliest first, until the executor is full."""
        devices = {cell.workload.device for cell in self._states}
        free_slots = Counter({device: self._executor.slots(device) for device in devices})
        free_slots.subtract(job.targets[0].workload.device for job in self._running.values())
        for cell, state in self._states.items():
            for job in list(state.waiting):
                if free_slots[cell.workload.device] <= 0:
                    break
                if self._weights_are_being_trained(job):
                    continue
                free_slots[cell.workload.device] -= 1
                state.waiting.remove(job)
                self._progress.start(job)
                rest = job.without(state.outcomes[job])
                assert rest is not None
                self._running[self._executor.submit(rest, self._store_of(cell))] = job

    def _weights_are_being_trained(self, job: Job) -> bool:
        """Return whether a job should wait for weights that it shares with a running one, and not train them again."""
        if not isinstance(job, TrainingJob):
            return False
        trainings = [other for other in self._running.values() if isinstance(other, TrainingJob)]
        return job.target.folders.weights in {other.target.folders.weights for other in trainings}

    def _collect(self, future: Future[Outcomes]) -> None:
        """Take in the outcomes of a job that has ended."""
        job = self._running.pop(future)
        cell = job.targets[0].cell
        outcomes = self._states[cell].outcomes[job]
        try:
            outcomes.update(future.result())
        except WorkerDied as error:
            for name in job.store_keys():
                outcomes.setdefault(name, Failure(f"The worker died: {error}."))
        self._progress.finish(job)
        for name, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                self._note_failure(job, name, outcome)
        self._advance(cell)

    def _note_failure(self, job: Job, name: str, failure: Failure) -> None:
        """Report a cell's first failure of each name. After a failed training, its other trainings are not started."""
        cell = job.targets[0].cell
        state = self._states[cell]
        if name not in state.reported:
            state.reported.add(name)
            self._progress.say(f"Failed: {cell}: {name}: {failure.summary}")
        if isinstance(job, TrainingJob):
            state.waiting.clear()
