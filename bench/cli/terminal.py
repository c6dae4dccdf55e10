"""Boards, plans and lists as the terminal shows them."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.results.display import plain, sections

if TYPE_CHECKING:
    from bench.plugins.registry import Registry
    from bench.running.api import Machine
    from bench.running.plan import Plan


def _show(title: str, headings: Iterable[tuple[str, bool]], rows: Iterable[Sequence[str]]) -> None:
    """Each heading comes with whether its column holds text. Text is folded to fit a terminal, and never cut."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    columns = [Column(h, justify="left" if is_text else "right", overflow="fold") for h, is_text in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def show_board(board: pd.DataFrame, out: Path) -> None:
    for section in sections(board):
        _show(section.title, section.headings, ([plain(shown) for shown in row] for row in section.rows))
        print(section.caption)
    print(f"\nWrote {out / 'leaderboard.csv'} and {out / 'report.html'}.")


def show_plan(plan: Plan, stored: Sequence[int]) -> None:
    for note in plan.notes:
        print(note)
    models = [4 * cell.group.rounds * len(cell.group.pools) for cell in plan.cells]
    for group in dict.fromkeys(cell.group for cell in plan.cells):
        rows = [(c, str(m), str(s)) for c, m, s in zip(plan.cells, models, stored, strict=True) if c.group is group]
        title = f"{group.dataset}, {group.model_name}: {len(group.population) // 4} members, {group.epochs} epochs"
        _show(title, [("Defense", True), ("Models", False), ("Stored", False)], [(c.label, *rest) for c, *rest in rows])
        print("Attacks:", ", ".join(attack.label for attack in (*group.attacks, *rows[0][0].extra_attacks)))
    print(
        f"\n{len(plan.cells)} cells and {sum(models)} models, of which {sum(stored)} are stored. Nothing was trained."
    )


def _signature(cls: type) -> str:
    from bench.plugins.plugin import parameters

    shown = [f.name if f.default is dataclasses.MISSING else f"{f.name}={f.default!r}" for f in parameters(cls)]
    return ", ".join(shown)


def _summary(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]


def show_choices(registry: Registry, machine: Machine) -> None:
    from bench.data.sources import KNOWN, on_disk
    from bench.models.gnn import MODELS
    from bench.running.suite import BUILT_IN, load_suite

    def show(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        _show(title, [(heading, True) for heading in headings], rows)

    here = ["DIGITS", *on_disk(machine.data_dir, machine.cache)]
    absent = ", ".join(name for name in KNOWN if name not in here)
    show(
        "Datasets",
        ["Where", "Names"],
        [("here", ", ".join(here)), ("by download", f"{absent}, and any other TUDataset")],
    )
    show("Models", ["Names"], [[", ".join(MODELS)]])
    defenses = [plugin.cls for plugin in registry.defenses.values()]
    show("Defenses", ["Name", "Parameters", "Idea"], ((c.name, _signature(c), _summary(c)) for c in defenses))
    attacks = [plugin.cls for plugin in registry.attacks.values()]
    rows = ((c.name, f"{c.access}, {c.knowledge}", _signature(c), _summary(c)) for c in attacks)
    show("Attacks", ["Name", "Needs", "Parameters", "Score"], rows)
    show("Suites", ["Name", "Description"], ((name, load_suite(name, {}).description) for name in BUILT_IN))
    for problem in registry.problems:
        print(problem)
