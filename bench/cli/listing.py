"""Plans, and what a run can name, as the terminal shows them."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from datetime import timedelta

from bench.cli.terminal import show_table
from bench.data.catalogue import KNOWN
from bench.data.sources import on_disk
from bench.models.gnn import MODELS
from bench.plugins.plugin import parameters, summary
from bench.plugins.registry import Registry
from bench.protocol.suite import BUILT_IN, load_suite
from bench.running.api import Machine, Preview
from bench.training.recipe import Architecture


def _time(seconds: float) -> str:
    return "unknown" if math.isnan(seconds) else str(timedelta(seconds=round(seconds)))


def show_plan(preview: Preview) -> None:
    plan, stored, seconds, jobs = preview
    print(*plan.notes, sep="\n")
    for group in dict.fromkeys(cell.group for cell in plan.cells):
        cells = [cell for cell in plan.cells if cell.group is group]
        show_table(
            f"{group.dataset}, {group.model_name}: {len(group.population) // 4} members, {group.epochs} epochs",
            [("Defense", True), ("Models", False), ("Stored", False), ("Time on one core", False)],
            [(cell.label, str(len(cell.all_models)), str(stored[cell]), _time(seconds[cell])) for cell in cells],
        )
        print("Attacks:", ", ".join(attack.label for attack in (*group.attacks, *cells[0].extra_attacks)))
        if group.against_wrapped:
            print("Against wrapped entries also:", ", ".join(attack.label for attack in group.against_wrapped))
    models, known = sum(len(cell.all_models) for cell in plan.cells), (s for s in seconds.values() if not math.isnan(s))
    print(f"\n{len(plan.cells)} cells and {models} models, of which {sum(stored.values())} are stored.")
    print(f"By a short trial, that takes about {_time(sum(known) / jobs)} with {jobs} at a time. Nothing was saved.")
    if failed := sum(map(math.isnan, seconds.values())):
        print(f"That leaves out {failed} of the cells, whose trial failed.")


def _signature(cls: type) -> str:
    shown = [f.name if f.default is dataclasses.MISSING else f"{f.name}={f.default!r}" for f in parameters(cls)]
    return ", ".join(shown)


def show_choices(registry: Registry, machine: Machine) -> None:
    def show(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        show_table(title, [(heading, True) for heading in headings], rows)

    here = ["DIGITS", *on_disk(machine.data_dir, machine.cache)]
    absent = ", ".join(name for name in KNOWN if name not in here)
    show(
        "Datasets",
        ["Where", "Names"],
        [("here", ", ".join(here)), ("by download", f"{absent}, and any other TUDataset")],
    )
    show("Models", ["Names", "Parameters"], [[", ".join(MODELS), _signature(Architecture).removeprefix("name, ")]])
    defenses = [plugin.cls for plugin in registry.defenses.values()]
    show("Defenses", ["Name", "Parameters", "Idea"], ((c.name, _signature(c), summary(c)) for c in defenses))
    attacks = [plugin.cls for plugin in registry.attacks.values()]
    rows = ((c.name, f"{c.access}, {c.knowledge}", _signature(c), summary(c)) for c in attacks)
    show("Attacks", ["Name", "Needs", "Parameters", "Score"], rows)
    show("Suites", ["Name", "Description"], ((name, load_suite(name, {}).description) for name in BUILT_IN))
    for problem in registry.problems:
        print(problem)
