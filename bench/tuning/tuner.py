"""Run the trials of one workload, and keep each one's figures in a folder as soon as it has them.

Whatever the folder already holds for the same code and settings is not run again, even if the store is gone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.errors import MachineError
from bench.hashing import fingerprint
from bench.protocol.cell import Cell
from bench.protocol.tuned_settings import training_fingerprint, workload_name
from bench.protocol.tunings import MethodTuning, RateTuning, TrialResult, TuningFolder, tuning_of
from bench.protocol.workload import PlannedWorkload
from bench.results.record import Record
from bench.running.api import measure
from bench.running.machine import Machine
from bench.tuning.search import Search, SearchState
from bench.tuning.trials import WorkloadTrials

_DECIMALS = 4


def tune_workload(
    trials: WorkloadTrials, folder: TuningFolder, machine: Machine
) -> tuple[RateTuning | None, list[MethodTuning]]:
    """Tune a workload's learning rate, and then all of its methods side by side.

    Args:
        trials: The searches.
        folder: Where earlier trials are looked for, and new ones are saved.
        machine: Where the trials run.

    Returns:
        The tuning of the learning rate, or None if the suite sets it, and that of each method. A method without
        parameters to vary has none, since there is nothing to choose.

    Raises:
        MachineError: If the undefended model fails, or the machine does.
    """
    rate = _tune_rate(trials, folder, machine) if trials.tunes_lr else None
    lr = rate.lr if rate else None
    workloads = {goal: trials.workload(goal, lr) for goal in ("protection", "utility")}
    searches = [search for search in trials.searches if search.space.dimensions]
    runs = [_SearchRun.resumed(search, workloads[search.goal], trials, folder) for search in searches]

    unfinished = runs
    while unfinished:
        waiting: dict[tuple[PlannedWorkload, str], list[_SearchRun]] = defaultdict(list)
        for run in unfinished:
            for spec in run.advance():
                waiting[run.workload, spec].append(run)
        for cell, result in _run_trials(list(waiting), trials, machine):
            if cell.label == "none" and result.failed:
                raise MachineError(f"none failed on {trials.title}, so no trial can be judged.")
            for run in waiting[cell.workload, cell.label]:
                run.add(result)
        unfinished = [run for run in unfinished if not run.is_finished]
    return rate, [run.tuning for run in runs]


@dataclass
class _SearchRun:
    """One search that is under way.

    Attributes:
        search: The rule that picks its trials.
        workload: What they run on.
        folder: Where `tuning` is saved whenever it changes.
        tuning: What is known so far.
        is_finished: Whether its settings have been chosen.
    """

    search: Search
    workload: PlannedWorkload
    folder: TuningFolder
    tuning: MethodTuning
    is_finished: bool = False

    @classmethod
    def resumed(
        cls, search: Search, workload: PlannedWorkload, trials: WorkloadTrials, folder: TuningFolder
    ) -> "_SearchRun":
        """Start a search, with any trials of the same code and settings that the folder holds."""
        first_stack = trials.registry.stacks(next(iter(search.first_trials())))[0]
        tuning = MethodTuning(
            **_place_of(workload, trials),
            spec=search.spec,
            goal=search.goal,
            code=Cell(workload, first_stack).defense_hash,
            protocol=fingerprint(workload.protocol),
            ranges=str(search.space),
            attacks=[attack.label for attack in workload.attacks],
        )
        saved = tuning_of(tuning.workload, search.spec, folder.tunings([search.spec]))
        if saved is None or (saved.code, saved.protocol) != (tuning.code, tuning.protocol) or not saved.is_intact:
            return cls(search, workload, folder, tuning)
        # A failure may have been the machine's, so it stands only once settings have been chosen beside it.
        kept = [trial for trial in saved.trials if saved.settings or not trial.failed]
        return cls(search, workload, folder, tuning.model_copy(update={"undefended": saved.undefended, "trials": kept}))

    def advance(self) -> list[str]:
        """Return the SPECs of the trials to run next. If there are none, choose the settings and save them."""
        results = {trial.defense: trial for trial in self.tuning.trials}
        if self.tuning.undefended:
            results["none"] = self.tuning.undefended
        state = self.search.state(results)
        if not state.waiting:
            self._finish(state)
        return state.waiting

    def add(self, result: TrialResult) -> None:
        """Save the figures of one more trial."""
        if result.defense == "none":
            self.tuning = self.tuning.model_copy(update={"undefended": result})
        else:
            self.tuning = self.tuning.model_copy(update={"trials": [*self.tuning.trials, result]})
            self.folder.save(self.tuning.sealed())

    def _finish(self, state: SearchState) -> None:
        trials = [trial.model_copy(update={"chosen": trial.defense in state.settings}) for trial in state.trials]
        widened = str(state.space) if state.space != self.search.space else ""
        ending = {"trials": trials, "settings": state.settings, "widened": widened, "warnings": state.warnings}
        self.tuning = self.tuning.model_copy(update=ending).sealed()
        self.folder.save(self.tuning)
        self.is_finished = True


def _tune_rate(trials: WorkloadTrials, folder: TuningFolder, machine: Machine) -> RateTuning:
    """Find the learning rate that gives the undefended model most utility, unless the folder has it."""
    saved = folder.rate(workload_name(trials.settings))
    if saved:
        place = _place_of(trials.workload("utility", saved.lr), trials)
        if (saved.training, saved.seed) == (place["training"], place["seed"]):
            return saved

    workloads = trials.lr_workloads()
    measured = _run_trials([(workload, "none") for workload in workloads], trials, machine)
    results = {cell.workload: result for cell, result in measured}
    utilities = {}
    for workload in workloads:
        utility = results[workload].utility
        if utility is not None:
            utilities[workload] = utility
    if not utilities:
        raise MachineError(f"none failed on {trials.title} at every learning rate, so no trial can be judged.")

    best = max(utilities, key=lambda workload: utilities[workload])
    tried = [{"lr": workload.lr, "utility": utility} for workload, utility in utilities.items()]
    rate = RateTuning(**_place_of(best, trials), lr=best.lr, trials=tried)
    folder.save_rate(rate)
    return rate


def _place_of(workload: PlannedWorkload, trials: WorkloadTrials) -> dict[str, Any]:
    """Return the attributes by which a tuning says where its trials ran."""
    return {
        "dataset": workload.dataset,
        "model": workload.model_name,
        "seed": workload.seed,
        "workload": workload_name(trials.settings),
        "training": training_fingerprint(workload),
    }


def _run_trials(
    wanted: Sequence[tuple[PlannedWorkload, str]], trials: WorkloadTrials, machine: Machine
) -> Iterator[tuple[Cell, TrialResult]]:
    """Measure each SPEC on its workload, and yield the figures of each as soon as it has them."""
    cells = [Cell(workload, trials.registry.stacks(spec)[0]) for workload, spec in wanted]
    for cell, record, _ in measure(trials.plan, cells, machine):
        yield cell, _result_of(record)


def _result_of(record: Record) -> TrialResult:
    entry = record.entry
    if record.failed:
        return TrialResult(defense=entry["defense"], failed=True)
    figures: dict[str, float] = {key: entry[key] for key in ("utility", "leakage", "weights_utility") if key in entry}
    if "weights_leakage" in entry:
        figures["weights_leakage"] = max(entry["weights_leakage"], entry.get("weights_worst_class_leakage", 0))
    if entry["defense"] == "none":
        figures["trivial_utility"] = entry["trivial_utility"]
    rounded: dict[str, Any] = {key: round(value, _DECIMALS) for key, value in figures.items()}
    return TrialResult(defense=entry["defense"], collapsed="collapsed" in entry.get("flags", ""), **rounded)
