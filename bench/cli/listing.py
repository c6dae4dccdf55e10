"""Print what `--dry-run` and `leakboard list` show: the plan of a run, and everything that a run can name."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from datetime import timedelta

from bench.cli.terminal import show_table
from bench.data.catalogue import KNOWN_DATASETS
from bench.data.sources import on_disk
from bench.plugins.plugin import parameters, summary
from bench.plugins.registry import Registry
from bench.protocol.cell import Cell
from bench.protocol.suite import BUILT_IN, load_suite
from bench.running.machine import Machine
from bench.running.preview import Preview
from bench.training.defense import Defense, takes_labels
from bench.training.recipe import BUILT_IN_MODELS, Architecture


def show_plan(preview: Preview) -> None:
    """Print what a run would train and attack, and how long that would take.

    Args:
        preview: The result of a dry run. Its plan has a *cell* for each defense on each dataset and model.
    """
    cells = preview.plan.cells
    print(*preview.plan.notes, sep="\n")
    for workload in dict.fromkeys(cell.workload for cell in cells):
        _show_workload([cell for cell in cells if cell.workload is workload], preview)

    model_count = sum(len(cell.all_targets) for cell in cells)
    stored_count = sum(preview.stored.values())
    duration = format_duration(preview.total_seconds)
    at_once = max(preview.at_once.values(), default=1)
    print(f"\n{len(cells)} entries and {model_count} models, of which {stored_count} are stored.")
    print(f"By a short timing, that takes about {duration} with {at_once} at a time. Nothing was saved.")
    failed_count = sum(math.isnan(seconds) for seconds in preview.seconds.values())
    if failed_count:
        print(f"That leaves out {failed_count} of the entries, whose timing failed.")


def show_choices(registry: Registry, machine: Machine) -> None:
    """Print the datasets, models, defenses, attacks and suites that a run can name, and any plug-in's problems.

    Args:
        registry: The built-in defenses and attacks, and those of the user's plug-ins.
        machine: It says in which folders to look for datasets.
    """
    present = ["DIGITS", *on_disk(machine.data_dir, machine.cache)]
    absent = [name for name in KNOWN_DATASETS if name not in present]
    dataset_rows = [["here", ", ".join(present)], ["by download", ", ".join(absent) + ", and any other TUDataset"]]
    _show_text_table("Datasets", ["Where", "Names"], dataset_rows)

    model_parameters = _signature(Architecture).removeprefix("name, ")
    _show_text_table("Models", ["Names", "Parameters"], [[", ".join(BUILT_IN_MODELS), model_parameters]])

    defense_rows = []
    for plugin in registry.defenses.values():
        defense = plugin.cls
        defense_rows.append([defense.name, _signature(defense), _labels_taken(defense), summary(defense)])
    _show_text_table("Defenses", ["Name", "Parameters", "Labels", "Idea"], defense_rows)

    attack_rows = []
    for plugin in registry.attacks.values():
        attack = plugin.cls
        attack_rows.append([attack.name, f"{attack.access}, {attack.knowledge}", _signature(attack), summary(attack)])
    _show_text_table("Attacks", ["Name", "Needs", "Parameters", "Score"], attack_rows)

    suite_rows = [[name, load_suite(name, {}).description] for name in BUILT_IN]
    _show_text_table("Suites", ["Name", "Description"], suite_rows)
    for problem in registry.problems:
        print(problem)


def _show_workload(cells: Sequence[Cell], preview: Preview) -> None:
    """Print the planned cells of one dataset and model, and the attacks on them."""
    workload = cells[0].workload
    on_gpu = ", on the GPU" if workload.device == "cuda" else ""
    rows = []
    for cell in cells:
        duration = format_duration(preview.seconds[cell])
        rows.append([cell.label, str(len(cell.all_targets)), str(preview.stored[cell]), duration])
    show_table(
        f"{workload.dataset}, {workload.model_name}: {workload.train_size} members, {workload.epochs} epochs{on_gpu}",
        [("Defense", True), ("Models", False), ("Stored", False), ("Time on one core", False)],
        rows,
    )
    print("Attacks:", ", ".join(attack.label for attack in (*workload.attacks, *cells[0].extra_attacks)))
    if workload.against_wrapped:
        labels = ", ".join(attack.label for attack in workload.against_wrapped)
        print(f"Also, against a defense whose answers are not simply those of one model: {labels}")


def _show_text_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose columns all hold text."""
    show_table(title, [(heading, True) for heading in headings], rows)


def format_duration(seconds: float) -> str:
    """Write a time as hours, minutes and seconds. NaN, the time of a cell whose timing failed, is "unknown"."""
    return "unknown" if math.isnan(seconds) else str(timedelta(seconds=round(seconds)))


def _labels_taken(defense: type[Defense]) -> str:
    """Say in a word or two which kinds of label a defense takes."""
    if takes_labels(defense, "numbers"):
        return "any"
    return "no numbers" if takes_labels(defense, "yes_no") else "classes"


def _signature(cls: type) -> str:
    """Write a dataclass's parameters with their defaults, such as "p=0.5, epochs=None"."""
    texts = []
    for field in parameters(cls):
        has_default = field.default is not dataclasses.MISSING
        texts.append(f"{field.name}={field.default!r}" if has_default else field.name)
    return ", ".join(texts)
