"""Cut a plan down to some of its cells: those of a few methods, or those that an update has to run."""

from collections.abc import Sequence
from dataclasses import replace

from bench.errors import InputError, match
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan
from bench.results.names import method_of


def with_only(plan: Plan, methods: Sequence[str]) -> Plan:
    """Keep only the cells of some methods, and the undefended cell of each workload that has one of them.

    The whole suite is planned first, so each cell that stays is exactly the one that a whole run measures.

    Args:
        plan: The plan of a whole suite.
        methods: Names of defenses without parameters, or "a + b" for a stack, in any letter case. With none, every
            cell stays.

    Raises:
        InputError: If the suite has no entry of one of the methods.
    """
    if not methods:
        return plan
    known = sorted({method_of(cell.label) for cell in plan.cells})
    wanted = set()
    for text in methods:
        if "(" in text:
            raise InputError(f"--only takes a method without its parameters, and runs all its entries, not {text!r}.")
        spelling = " + ".join(name.strip() for name in text.split("+"))
        wanted.add(match(spelling, known, "method of this suite"))

    workloads = {cell.identity[:2] for cell in plan.cells if method_of(cell.label) in wanted}
    wanted.add("none")
    cells = [cell for cell in plan.cells if cell.identity[:2] in workloads and method_of(cell.label) in wanted]
    return replace(plan, cells=cells, notes=notes_about(plan, cells))


def notes_about(plan: Plan, cells: Sequence[Cell]) -> list[str]:
    """Return the plan's notes, without those about a dataset that none of these cells has."""
    idle_datasets = set(plan.datasets) - {cell.workload.dataset for cell in cells}
    # A note about a dataset starts with its name, followed by a colon or by a comma and the model's name.
    openings = tuple(f"{name}{mark} " for name in idle_datasets for mark in ":,")
    return [note for note in plan.notes if not note.startswith(openings)]
