"""Run a tuning's trials as ordinary suites, and write the suite of the best settings."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bench.errors import MachineError
from bench.protocol.suite import FORMAT, Suite
from bench.protocol.workload import PlannedWorkload
from bench.running import api, preview
from bench.running.machine import Machine
from bench.tuning.best_settings import best_settings, edge_warnings
from bench.tuning.suite_file import require_replaceable, settings_as_table, write_suite
from bench.tuning.trials import LR_FACTORS, MethodTrials, Tuning, plan_tunings


class TuningOutcome(NamedTuple):
    """How a tuning ended.

    Attributes:
        messages: Lines that tell the user what was chosen.
        each_has_a_setting: Whether every method had a trial that did not fail.
    """

    messages: list[str]
    each_has_a_setting: bool


@dataclass
class _Account:
    """What the trials have shown so far.

    Attributes:
        messages: Lines for the user.
        lr_tables: For each workload whose learning rate was tuned, its `[[tuning.recipe]]` table of the suite file.
        method_tables: For each method on each workload, its `[[tuning.method]]` table.
        each_has_a_setting: Whether every method had a trial that did not fail.
    """

    messages: list[str] = field(default_factory=list)
    lr_tables: list[dict[str, Any]] = field(default_factory=list)
    method_tables: list[dict[str, Any]] = field(default_factory=list)
    each_has_a_setting: bool = True


def tune(suite: Suite, count: int | None, machine: Machine, out: Path) -> TuningOutcome:
    """Tune each of a suite's defenses on each of its workloads.

    Args:
        suite: Its defenses are the methods to tune.
        count: The number of trials for each method, or None for the default.
        machine: Where the trials run.
        out: The suite file to write. It gets each method's best settings, and the figures of every trial.

    Returns:
        What to tell the user, and whether every method got a setting.

    Raises:
        InputError: Before any training, if the input or `out` is bad.
        MachineError: If the undefended model fails, or the machine does.
    """
    require_replaceable(out)
    tunings = plan_tunings(suite, count)
    # Every workload is planned first, so that bad input is found before any training.
    workloads = [machine.plan(tuning.trial_suite()).cells[0].workload for tuning in tunings]

    account = _Account()
    parts = []
    with machine.started() as started:
        for tuning, workload in zip(tunings, workloads, strict=True):
            lr = _tune_lr(tuning, workload, started, account)
            board = _leaderboard(tuning.trial_suite(lr=lr), started)
            if pd.isna(board.leakage["none"]):
                raise MachineError(f"none failed on {_title(workload)}, so no trial can be judged.")
            defenses = ["none"]
            for method in tuning.methods:
                defenses += _choose_settings(method, board, workload, account)
            found = {"models": [workload.model_name], "lr": lr, "defenses": defenses}
            parts.append(settings_as_table(tuning.settings, out, machine) | found)

    budget = suite.tuning.model_dump(exclude_none=True)
    if count:
        budget["trials"] = count
    table: dict[str, Any] = {"format": FORMAT, "description": suite.description}
    table |= parts[0] if len(parts) == 1 else {"part": parts}
    table["tuning"] = budget | {"recipe": account.lr_tables, "method": account.method_tables}
    written = write_suite(table, out)
    account.messages.append(f"Wrote {written}. Next: leakboard run {shlex.quote(str(written))}")
    return TuningOutcome(account.messages, account.each_has_a_setting)


def dry_run(suite: Suite, count: int | None, machine: Machine) -> preview.Preview:
    """Check the input and estimate the time of a tuning, without saving anything.

    Args:
        suite: Its defenses are the methods to tune.
        count: The number of trials for each method, or None for the default.
        machine: Where the trials would run.

    Returns:
        The preview of a run that has all the methods' trials. Its total time includes the learning rate's trials.

    Raises:
        InputError: If the input is bad.
    """
    tunings = plan_tunings(suite, count)
    trial_suites = [tuning.trial_suite() for tuning in tunings]
    parts = tuple(trial_suite.parts[0] for trial_suite in trial_suites)
    picks_attacks = any(trial_suite.picks_attacks for trial_suite in trial_suites)
    trials = preview.dry_run(replace(suite, parts=parts, picks_attacks=picks_attacks), machine)

    # A trial of the learning rate is the undefended model again, with hardly an attack. The best one's is counted.
    lr_seconds = 0.0
    undefended_cells = [cell for cell in trials.plan.cells if cell.label == "none"]
    for tuning, cell in zip(tunings, undefended_cells, strict=False):
        if tuning.tunes_lr:
            lr_seconds += (len(LR_FACTORS) - 1) * trials.training_seconds[cell] / trials.at_once[cell]
    if not lr_seconds:
        return trials
    note = f"The total time includes {len(LR_FACTORS) - 1} more trials of none, which choose the learning rate."
    plan = replace(trials.plan, notes=[*trials.plan.notes, note])
    return replace(trials, plan=plan, other_seconds=trials.other_seconds + lr_seconds)


def _tune_lr(tuning: Tuning, workload: PlannedWorkload, machine: Machine, account: _Account) -> float:
    """Return the learning rate that gives the undefended model most utility, or the suite's own if it sets one."""
    utilities = {}
    for lr, suite in tuning.lr_suites(workload.lr).items():
        utility = _leaderboard(suite, machine).utility["none"]
        if pd.notna(utility):
            utilities[lr] = float(utility)
    if not utilities:
        return workload.lr

    best = max(utilities, key=lambda lr: utilities[lr])
    account.messages.append(
        f"{_title(workload)}: without a defense, lr={best:g} gives most utility: {utilities[best]:.3f}"
    )
    trials = [{"lr": lr, "utility": utility} for lr, utility in utilities.items()]
    account.lr_tables.append(_workload_keys(workload) | {"trials": trials})
    return best


def _choose_settings(
    method: MethodTrials, board: pd.DataFrame, workload: PlannedWorkload, account: _Account
) -> list[str]:
    """Return the SPECs of a method's best settings, given the leaderboard of all trials on the workload."""
    best = best_settings(board.loc[list(method.settings)], board.loc["none"])
    if best:
        warnings = edge_warnings(method.space, method.settings, best[0])
    else:
        warnings = [f"every trial of {method.space.method} failed."]
        account.each_has_a_setting = False

    for spec in best:
        figures = f"utility {board.utility[spec]:.3f}, leakage {board.leakage[spec]:.3f}"
        account.messages.append(f"{_title(workload)}: {spec}: {figures}")
    account.messages += [f"Warning: {warning}" for warning in warnings]

    table = _workload_keys(workload)
    table["ranges"] = str(method.space)
    table["attacks"] = [attack.label for attack in workload.attacks]
    table["warnings"] = warnings
    table["trials"] = [_trial_table(spec, board.loc[spec], chosen=spec in best) for spec in method.settings]
    account.method_tables.append(table)
    return best


def _leaderboard(suite: Suite, machine: Machine) -> pd.DataFrame:
    """Run a suite of one workload without writing any file, and return its leaderboard, indexed by SPEC."""
    return api.execute(suite, machine, out=None).results.leaderboard.set_index("defense")


def _title(workload: PlannedWorkload) -> str:
    return f"{workload.dataset}, {workload.model_name}"


def _workload_keys(workload: PlannedWorkload) -> dict[str, Any]:
    """Return the keys by which a table of the suite file says where its trials ran."""
    return {"dataset": workload.dataset, "model": workload.model_name, "seed": workload.seed}


def _trial_table(spec: str, row: pd.Series, *, chosen: bool) -> dict[str, Any]:
    """Return what the suite file keeps of one trial."""
    if pd.isna(row.leakage):
        return {"defense": spec, "failed": True}
    figures = row[["utility", "leakage", "weights_utility", "weights_leakage"]].dropna().astype(float)
    return {"defense": spec, **figures.to_dict(), "chosen": chosen}
