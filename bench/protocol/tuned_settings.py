"""Give a suite the settings that its tunings chose, and mark the cells that have such a setting as tuned.

The two steps are independent. So a setting that was edited, or that was tuned for other code or another recipe, still
runs, but is not shown as tuned.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.errors import InputError
from bench.hashing import fingerprint
from bench.plugins.models import parse_models
from bench.protocol.cell import Cell
from bench.protocol.datasets import sources_of
from bench.protocol.plan import Plan
from bench.protocol.suite import Settings, Suite
from bench.protocol.tunings import MethodTuning, TuningFolder, tuning_of
from bench.protocol.workload import PlannedWorkload
from bench.results.names import method_of
from bench.sheets import listed


def one_part_for_each_workload(suite: Suite) -> list[Settings]:
    """Cut a suite's parts up, so that each has one dataset and at most one model.

    A part that names no model keeps none, because the default depends on the dataset.

    Raises:
        InputError: If a part has no dataset, or the SPEC of a model is bad.
    """
    parts = []
    for part in suite.parts:
        models = []
        for model in part.models:
            models += [model] if callable(model) else [each.label for each in parse_models(str(model))]
        for dataset in sources_of(part):
            if "models" in part.given():
                parts += [part.model_copy(update={"datasets": [dataset], "models": [model]}) for model in models]
            else:
                parts.append(part.model_copy(update={"datasets": [dataset]}))
    return parts


def workload_name(part: Settings) -> str:
    """Return the name under which a folder keeps the tunings of a part with one workload, such as "enzymes, gcn"."""
    [dataset] = part.datasets
    names = [Path(dataset).name if isinstance(dataset, str | Path) else "graphs"]
    if "models" in part.given():
        names += [str(model) for model in part.models]
    return ", ".join(names).lower()


def training_fingerprint(workload: PlannedWorkload) -> str:
    """Return a fingerprint of what a board must share with its trials: all that a model depends on, but the seed."""
    settings = {key: value for key, value in workload.training_settings.items() if key != "seed"}
    return fingerprint(settings, workload.utility)


def with_tuned_rate(part: Settings, folder: TuningFolder) -> Settings:
    """Give a part with one workload the learning rate that was tuned for it, unless it sets its own."""
    rate = folder.rate(workload_name(part))
    if "lr" in part.given() or rate is None or rate.lr is None:
        return part
    return part.model_copy(update={"lr": rate.lr})


def with_tuned_settings(suite: Suite) -> Suite:
    """Put the chosen settings in place of each method that has a tuning in the suite's folder of tunings.

    Args:
        suite: Any suite. One that names no such folder is returned as it is.

    Returns:
        A suite with one part for each workload, whose `tuning.method` has the tunings that were used. A method that
        has no tuning stays as it is written, and so runs at its defaults.

    Raises:
        InputError: If a SPEC or a file of the folder cannot be read, or two parts have the same workload.
    """
    if suite.tuning.folder is None:
        return suite
    folder = TuningFolder(suite.tuning.folder)
    parts = one_part_for_each_workload(suite)
    require_distinct_workloads(parts)
    stored = folder.tunings(spec for part in parts for spec in part.defenses if isinstance(spec, str))

    used = []
    tuned_parts = []
    for part in parts:
        defenses = []
        for spec in part.defenses:
            tuning = tuning_of(workload_name(part), spec, stored) if isinstance(spec, str) else None
            if tuning and tuning.settings:
                used.append(tuning)
                defenses += tuning.settings
            else:
                defenses.append(spec)
        tuned_parts.append(with_tuned_rate(part, folder).model_copy(update={"defenses": defenses}))
    budget = suite.tuning.model_copy(update={"method": used})
    return replace(suite, parts=tuple(tuned_parts), tuning=budget, picks_defenses=True)


def require_distinct_workloads(parts: Sequence[Settings]) -> None:
    """Raise InputError if two parts, each with one workload, would keep their tunings under one name."""
    names = [workload_name(part) for part in parts]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"A suite with a folder of tunings can have only one part for {name}.")


def with_tuned_marks(plan: Plan) -> Plan:
    """Mark each cell whose setting the tuner chose for this very workload and code, on another seed.

    Args:
        plan: The plan of a suite. The tunings are those in its `tuning.method`.

    Returns:
        The plan with the marks. If the suite rests on tunings and some of its cells have none, a note says so.
    """
    budget = plan.suite.tuning
    if not budget.method and budget.folder is None:
        return plan
    tunings_by_setting = defaultdict(list)
    for tuning in budget.method:
        if tuning.chose_its_settings:
            for setting in tuning.settings:
                tunings_by_setting[setting].append(tuning)

    cells = []
    for cell in plan.cells:
        was_chosen = any(_applies_to(tuning, cell) for tuning in tunings_by_setting[cell.label])
        cells.append(replace(cell, was_chosen=was_chosen))

    notes = list(plan.notes)
    untuned = [method_of(cell.label) for cell in cells if cell.tuned is False]
    if untuned:
        notes.append(
            f"{len(untuned)} of {len(cells)} entries are marked untuned, because no tuning of this code on this "
            f"workload chose their settings: those of {listed(list(dict.fromkeys(untuned)), 4)}."
        )
    return replace(plan, cells=cells, notes=notes)


def _applies_to(tuning: MethodTuning, cell: Cell) -> bool:
    """Return whether a tuning ran the cell's code on the cell's workload, and on other splits than the cell's."""
    is_same_work = tuning.code == cell.defense_hash and tuning.training == training_fingerprint(cell.workload)
    return is_same_work and tuning.seed != cell.workload.seed
