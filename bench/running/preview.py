"""A dry run: check the input, and say what a run would do and how long it would take, without saving anything.

Probes time a little of the real work. Their times go to the same `Forecast` that a run's progress line uses.
"""

import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.memo import Stored
from bench.protocol.cell import Cell
from bench.protocol.cell_subject import CellSubject, TrainedCell
from bench.protocol.jobs import AttackJob, Job, TrainingJob, Work, attack_jobs
from bench.protocol.pipeline import evaluate
from bench.protocol.plan import Plan
from bench.protocol.probes import PROBE, AttackProbe, EpochCount, TrainingProbe, brief_copy, timed
from bench.protocol.selection import notes_about
from bench.protocol.suite import Suite
from bench.protocol.workload import PlannedWorkload
from bench.report.output import Output
from bench.results.board import Results
from bench.results.measured import Attacked, Measured, Scores
from bench.results.names import method_of
from bench.results.record_builder import record_of
from bench.results.stored import StoredBoard
from bench.running.executors import Executor
from bench.running.forecast import Forecast
from bench.running.machine import Machine
from bench.running.schedule import preflight
from bench.running.staleness import left_to_do
from bench.running.store import Store, StoreOf


@dataclass(frozen=True)
class Preview:
    """What a run would do.

    Attributes:
        plan: The plan, without the cells that an update would leave as they are.
        stored: For each cell, how many of its models the store has already.
        seconds: For each cell, the seconds of one worker that its jobs would take. It is NaN if its probe failed.
        training_seconds: The part of those seconds that is training.
        at_once: For each cell, how many of its jobs would run at the same time.
        other_seconds: The time of all else, such as starting, making the records and drawing the report.
    """

    plan: Plan
    stored: dict[Cell, int]
    seconds: dict[Cell, float]
    training_seconds: dict[Cell, float]
    at_once: dict[Cell, int]
    other_seconds: float

    @property
    def total_seconds(self) -> float:
        """How long the user would wait, if the cells whose probe failed took no time."""
        known = [seconds / self.at_once[cell] for cell, seconds in self.seconds.items() if not math.isnan(seconds)]
        return sum(known) + self.other_seconds


def dry_run(suite: Suite, machine: Machine, out: Path | None = None, update: bool = False) -> Preview:
    """Check the input and estimate the time of a run, without saving anything.

    Args:
        suite: The settings of the run.
        machine: Where it would compute.
        out: The output folder, if it would have one.
        update: Whether it would be an update.

    Returns:
        What the run would do.

    Raises:
        InputError: If the input or the board in `out` is bad.
    """
    plan = machine.plan(suite)
    board = Output(out, update=update).read() if out else StoredBoard()
    cells, notes = left_to_do(plan, board.records, out, update)
    # The real command would import the same libraries and read the same data as this process has so far.
    start_up_seconds = time.process_time()

    with machine.working() as (executor, store_of):
        preflight(cells, executor, store_of)
        jobs = {cell: _next_jobs(CellSubject(cell, plan), store_of(cell)) for cell in cells}
        estimate = _Estimate({cell: jobs[cell] for cell in cells if jobs[cell]}, executor, store_of)
        at_once = {cell: executor.slots(cell.workload.device) for cell in cells}

    stored = {}
    for cell in cells:
        stored[cell] = len(cell.all_targets) - sum(isinstance(job, TrainingJob) for job in jobs[cell])
    return Preview(
        plan=replace(plan, cells=cells, notes=[*notes_about(plan, cells), *board.problems, *notes]),
        stored=stored,
        seconds={cell: estimate.seconds(cell) for cell in cells},
        training_seconds={cell: estimate.training_seconds.get(cell, 0.0) for cell in cells},
        at_once=at_once,
        other_seconds=start_up_seconds + _saving_seconds(plan, cells, estimate.brief_models, writes=out is not None),
    )


def _next_jobs(subject: CellSubject, store: Store) -> list[Job]:
    """Return the trainings of a cell that the store lacks or, if it has them all, the attacks that it lacks."""
    steps = evaluate(subject)
    trainings = next(steps)
    stored = [store.outcomes_of(job) for job in trainings]
    if not all(stored):
        return [job for job, outcomes in zip(trainings, stored, strict=True) if not outcomes]
    rest = [job.without(store.outcomes_of(job)) for job in steps.send(stored)]
    return [job for job in rest if job is not None]


class _Estimate:
    """Probes some cells, as few and as briefly as will do, and tells a forecast what was measured.

    The first cell of each method on a workload is its *representative*. Only that one's training is timed, and the
    method's other settings are scaled by their numbers of epochs. Attacks are timed on the first representative of each
    workload and on the unusual ones, since they cost the same against every plain model.

    Args:
        jobs: For each cell that has work to do, what `_next_jobs` returned.
        executor: It runs the probes.
        store_of: Gives the temporary store for a brief cell.

    Attributes:
        brief_models: For each representative that did not fail, its targets as a one-epoch training showed them.
        training_seconds: For each cell that did not fail, the time of all its trainings that are left.
    """

    def __init__(self, jobs: Mapping[Cell, Sequence[Job]], executor: Executor, store_of: StoreOf) -> None:
        self._jobs = {cell: list(cell_jobs) for cell, cell_jobs in jobs.items()}
        self._executor = executor
        self._store_of = store_of
        self._forecast = Forecast()
        self._failed: set[Cell] = set()
        self.brief_models: dict[Cell, TrainedCell] = {}
        self.training_seconds: dict[Cell, float] = {}

        first_of_method: dict[tuple[PlannedWorkload, str], Cell] = {}
        self._representative = {}
        for cell in jobs:
            self._representative[cell] = first_of_method.setdefault((cell.workload, method_of(cell.label)), cell)
        self._time_trainings()
        self._time_attacks()

    def seconds(self, cell: Cell) -> float:
        """Return the time that one worker would need for a cell, or NaN if its probe or its representative's failed."""
        if cell in self._failed or self._representative.get(cell) in self._failed:
            return math.nan
        return self._forecast.seconds_left(cell)

    def _run(self, probes: Mapping[Cell, Work]) -> dict[Cell, Stored]:
        """Run a probe for each of some cells, and return the outcomes of those that succeed."""
        futures = {}
        for cell, probe in probes.items():
            futures[cell] = self._executor.submit(probe, self._store_of(probe.targets[0].cell))
        outcomes = {}
        for cell, future in futures.items():
            outcome = None if future.exception() else future.result().get(PROBE)
            if isinstance(outcome, Stored):
                outcomes[cell] = outcome
            else:
                self._failed.add(cell)
        return outcomes

    def _time_trainings(self) -> None:
        probes: dict[Cell, Work] = {}
        for cell, representative in self._representative.items():
            probe = TrainingProbe if cell is representative else EpochCount
            probes[cell] = probe(brief_copy(cell))
        outcomes = self._run(probes)

        counted_weights: set[str] = set()
        for cell, representative in self._representative.items():
            if cell not in outcomes or representative not in outcomes:
                continue
            timings = outcomes[representative].info
            models = TrainedCell(cell, dict.fromkeys(cell.all_targets, outcomes[representative]))
            if cell is representative:
                self.brief_models[cell] = models
            trainings = [job for job in self._jobs[cell] if isinstance(job, TrainingJob)]
            if trainings:
                self._jobs[cell] += attack_jobs(cell, models.attacks)
            self._forecast.expect(self._jobs[cell])
            if not trainings:
                continue

            # Cells can share weights, which are then trained only once.
            new_weights = {job.target.folders.weights for job in trainings} - counted_weights
            counted_weights |= new_weights
            epoch_seconds = timings["epoch_seconds"] * outcomes[cell].info["epochs"] / max(timings["epochs"], 1)
            self.training_seconds[cell] = len(trainings) * timings["other_seconds"] + len(new_weights) * epoch_seconds
            self._forecast.learn(trainings[0], self.training_seconds[cell] / len(trainings))

    def _time_attacks(self) -> None:
        probes: dict[Cell, Work] = {}
        probed_workloads = set()
        for cell, models in self.brief_models.items():
            if models.is_unusual or cell.workload not in probed_workloads:
                probed_workloads.add(cell.workload)
                attacks = {choice.label: choice for job in self._attack_jobs(cell) for choice in job.attacks}
                probes[cell] = AttackProbe(brief_copy(cell), list(attacks.values()), "wrapped" in models.flags)

        for cell, outcome in self._run(probes).items():
            for job in self._attack_jobs(cell):
                _, seen = cell.workload.graphs(job.targets[0].pool)
                share_of_graphs = len(seen) / len(cell.workload.population)
                attack_seconds = sum(outcome.info["attack_seconds"][choice.label] for choice in job.attacks)
                per_target = outcome.info["restore_seconds"] + share_of_graphs * attack_seconds
                self._forecast.learn(job, len(job.targets) * per_target)

    def _attack_jobs(self, cell: Cell) -> list[AttackJob]:
        return [job for job in self._jobs[cell] if isinstance(job, AttackJob)]


def _saving_seconds(
    plan: Plan, cells: Sequence[Cell], brief_models: Mapping[Cell, TrainedCell], *, writes: bool
) -> float:
    """Estimate the time from the cells' scores to their board, by taking one made-up entry the same way.

    Args:
        plan: The run's plan.
        cells: The cells that would run.
        brief_models: The briefly trained targets of some cells. The first gives the made-up entry its size.
        writes: Whether the run would have an output folder.
    """
    if not brief_models:
        return 0.0
    models = next(iter(brief_models.values()))
    record, record_seconds = timed(partial(record_of, _with_random_scores(models, plan)))
    if not writes:
        _, ranking_seconds = timed(lambda: Results([record]).leaderboard)
        return len(cells) * (record_seconds + ranking_seconds)

    with tempfile.TemporaryDirectory() as folder:
        output = Output(Path(folder))
        _, table_seconds = timed(partial(output.add, lambda on_board: [record], ""))
        _, report_seconds = timed(partial(output.save, lambda on_board: [record]))
    workloads = {cell.workload for cell in cells}
    return len(cells) * (record_seconds + table_seconds) + len(workloads) * report_seconds


def _with_random_scores(models: TrainedCell, plan: Plan) -> Measured:
    """Return measurements of the size that a cell's would have. They serve only to be timed."""
    cell = models.cell
    measured = CellSubject(cell, plan).measured(models, [{} for _ in models.attack_jobs])
    clean_pool = measured.pools[0]
    random = np.random.default_rng(0)
    attacks = []
    for choice in models.attacks:
        attack = choice.make()
        positions, weight = cell.workload.sample("clean", attack.costly)
        shape = (1, len(positions))
        scores = [Scores(positions, weight, random.random(shape), np.zeros(shape), 1) for _ in clean_pool.targets]
        attacks.append(Attacked(choice.label, attack.access, attack.knowledge, "{}", False, scores, attack.asks_about))
    return replace(measured, pools=[replace(clean_pool, attacks=attacks)])
