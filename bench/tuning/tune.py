"""`leakboard tune`: tune a suite's methods, and write a suite of the chosen settings that stands on its own."""

import shlex
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bench.errors import InputError
from bench.protocol.suite import FORMAT, Suite
from bench.protocol.tuned_settings import one_part_for_each_workload, with_tuned_rate
from bench.protocol.tunings import MethodTuning, RateTuning, TuningFolder
from bench.results.names import method_of
from bench.running import preview
from bench.running.machine import Machine
from bench.tuning.suite_file import require_replaceable, settings_as_table, write_suite
from bench.tuning.trials import LR_FACTORS, SEED_OFFSET, WorkloadTrials, plan_trials
from bench.tuning.tuner import tune_workload


class TuningOutcome(NamedTuple):
    """How a tuning ended.

    Attributes:
        messages: Lines that tell the user what was chosen.
        each_has_a_setting: Whether every method had a trial that did not fail.
    """

    messages: list[str]
    each_has_a_setting: bool


class SearchCost(NamedTuple):
    """What one search would take.

    Attributes:
        workload: The dataset and the model.
        searched: The method with its ranges, or "the learning rate".
        trials: The number of trials.
        seconds: Their time on one core. It is NaN if the timing failed.
    """

    workload: str
    searched: str
    trials: int
    seconds: float


class TuningPreview(NamedTuple):
    """What a tuning would take, if the store had none of its models.

    Attributes:
        notes: Sentences about the data and the settings.
        costs: The cost of each search.
        total_seconds: How long the user would wait, without the searches whose timing failed.
    """

    notes: list[str]
    costs: list[SearchCost]
    total_seconds: float


def tune(suite: Suite, machine: Machine, out: Path) -> TuningOutcome:
    """Tune each of a suite's defenses on each of its workloads.

    Args:
        suite: Its defenses are the methods to tune.
        machine: Where the trials run.
        out: The suite file to write. It gets each method's chosen settings, and the figures of every trial.

    Returns:
        What to tell the user, and whether every method got a setting.

    Raises:
        InputError: Before any training, if the input or `out` is bad.
        MachineError: If the undefended model fails, or the machine does.
    """
    require_replaceable(out)
    planned = _plan(suite, machine, SEED_OFFSET)

    messages = _notes(planned)
    parts = []
    rates = []
    tunings = []
    with machine.started() as started:
        for trials in planned:
            # The store lets this command go on after an interruption, so the figures need not outlast it.
            with tempfile.TemporaryDirectory() as scratch:
                rate, own_tunings = tune_workload(trials, TuningFolder(Path(scratch)), started)
            messages += _choices_in_words(trials.title, rate, own_tunings)
            parts.append(settings_as_table(trials.settings, out, machine) | _chosen_keys(trials, rate, own_tunings))
            rates += [rate.as_table()] if rate else []
            tunings += own_tunings

    budget = suite.tuning.model_dump(exclude={"folder", "method"}, exclude_defaults=True)
    table: dict[str, Any] = {"format": FORMAT, "description": suite.description}
    table |= parts[0] if len(parts) == 1 else {"part": parts}
    table["tuning"] = budget | {"recipe": rates, "method": [tuning.as_table() for tuning in tunings]}
    written = write_suite(table, out)
    messages.append(f"Wrote {written}. Next: leakboard run {shlex.quote(str(written))}")
    return TuningOutcome(messages, all(tuning.settings for tuning in tunings))


def dry_run(suite: Suite, machine: Machine) -> TuningPreview:
    """Check the input and estimate the time of a tuning, without saving anything.

    Only the first trial of each search is timed, and the others are taken to cost as much.

    Args:
        suite: Its defenses are the methods to tune.
        machine: Where the trials would run.

    Raises:
        InputError: If the input is bad.
    """
    # No real trial has this seed, so the first one is timed even if the store has it.
    planned = _plan(suite, machine, 2 * SEED_OFFSET)
    total_seconds = time.process_time()
    costs = []
    with machine.started() as started:
        for trials in planned:
            timed = preview.dry_run(trials.plan.suite, started)
            own_costs = _costs(trials, timed)
            costs += own_costs
            known_seconds = sum(cost.seconds for cost in own_costs if cost.seconds >= 0)
            total_seconds += known_seconds / max(timed.at_once.values())
    return TuningPreview(_notes(planned), costs, total_seconds)


def _choices_in_words(title: str, rate: RateTuning | None, tunings: list[MethodTuning]) -> list[str]:
    """Return lines that say what was chosen on one workload, with the figures of the chosen trials."""
    lines = [f"Chosen for {title}, with the figures of their trials:"]
    if rate:
        lines.append(f"  lr={rate.lr:g}, which gives most utility without a defense")
    for tuning in tunings:
        trials = {trial.defense: trial for trial in tuning.trials}
        for spec in tuning.settings:
            figures = f"utility {trials[spec].utility:.3f}"
            if tuning.goal == "protection":
                figures += f", leakage {trials[spec].leakage:.3f}"
            lines.append(f"  {spec}: {figures}")
    for tuning in tunings:
        if tuning.widened:
            lines.append(f"A best trial was at an edge, so the search widened to {tuning.widened}.")
        lines += [f"Warning: {warning}" for warning in tuning.warnings]
    return lines


def _plan(suite: Suite, machine: Machine, seed_offset: int) -> list[WorkloadTrials]:
    """Plan the trials, at the learning rates of the suite's own tunings if it has any."""
    if suite.tuning.folder:
        folder = TuningFolder(suite.tuning.folder)
        suite = replace(suite, parts=tuple(with_tuned_rate(part, folder) for part in one_part_for_each_workload(suite)))
    planned = plan_trials(suite, machine, seed_offset=seed_offset)
    searches = [search for trials in planned for search in trials.searches]
    if not any(search.space.dimensions and search.count > 1 for search in searches):
        example = "--defense 'weight_decay(strength=log(1e-5, 0.1))'"
        refusal = f"There is nothing to tune. Give two or more trials, and `ranges` or a range as in {example}."
        raise InputError("\n".join([refusal, *_notes(planned)]))
    return planned


def _notes(planned: list[WorkloadTrials]) -> list[str]:
    return list(dict.fromkeys(note for trials in planned for note in trials.plan.notes))


def _chosen_keys(trials: WorkloadTrials, rate: RateTuning | None, tunings: list[MethodTuning]) -> dict[str, Any]:
    """Return the keys of a suite's part that the tuning decides. A method with nothing to vary stays as it is."""
    chosen = {tuning.spec: tuning.settings for tuning in tunings}
    defenses = ["none"]
    for search in trials.searches:
        defenses += chosen[search.spec] if search.spec in chosen else list(search.first_trials())
    workload = trials.workload("protection", rate.lr if rate else None)
    return {"models": [workload.model_name], "lr": workload.lr, "defenses": defenses}


def _costs(trials: WorkloadTrials, timed: preview.Preview) -> list[SearchCost]:
    """Scale the time of each search's first trial to all of its trials."""
    [undefended, *_] = timed.plan.cells
    cells = {method_of(cell.label): cell for cell in timed.plan.cells}
    costs = []
    if trials.tunes_lr:
        # The trial of `none` has the models of the best rate, so those are counted there.
        rounds_ratio = trials.lr_workloads()[0].rounds / undefended.workload.rounds
        trainings = max(len(LR_FACTORS) * rounds_ratio - 1, 0)
        seconds = trainings * timed.training_seconds.get(undefended, 0)
        costs.append(SearchCost(trials.title, "the learning rate", len(LR_FACTORS), seconds))
    costs.append(SearchCost(trials.title, "none", 1, timed.seconds[undefended]))
    for search in trials.searches:
        if search.space.dimensions:
            cell = cells[search.space.method]
            seconds = timed.seconds[cell]
            if search.goal == "utility":
                seconds = min(seconds, timed.training_seconds[cell])
            costs.append(SearchCost(trials.title, str(search.space), search.count, search.count * seconds))
    return costs
