"""Progress and time remaining, on standard error."""

import time
from collections import Counter
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bench.protocol.cell import Cell
from bench.protocol.tasks import Task, attack_tasks, training_tasks

_SECONDS_BETWEEN_LINES = 30  # where the line cannot be redrawn, as in a log file


def _kind(task: Task) -> tuple[str, int]:
    return task.models[0].pool, len(task.models)


class Progress:
    """Expects each kind of task to go on taking as long, for each node of its population, as it has so far."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._left: dict[Cell, Counter[tuple[str, int]]] = {}
        self._started: dict[Task, float] = {}
        self._seconds: dict[tuple[str, int], float] = {}
        self._nodes: Counter[tuple[str, int]] = Counter()
        self._total, self._begun = 0, time.monotonic()
        self._shown = self._begun

    def __enter__(self) -> "Progress":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def say(self, text: str) -> None:
        self._console.print(text)

    def expect(self, cell: Cell) -> None:
        tasks: list[Task] = [*training_tasks(cell), *attack_tasks(cell, random=False)]
        self._left[cell] = Counter(map(_kind, tasks))
        self._total += self._left[cell].total()

    def abandon(self, cell: Cell) -> None:
        self._left[cell].clear()

    def skip(self, task: Task) -> None:
        self._left[task.models[0].cell] -= Counter([_kind(task)])

    def start(self, task: Task) -> None:
        self._started[task] = time.monotonic()

    def finish(self, task: Task) -> None:
        kind = _kind(task)
        self._seconds[kind] = self._seconds.get(kind, 0) + time.monotonic() - self._started.pop(task)
        self._nodes[kind] += int(task.models[0].cell.group.population.sizes.sum())
        self.skip(task)

    def _remaining(self) -> str:
        if not self._nodes:
            return ""
        rate = {kind: self._seconds[kind] / nodes for kind, nodes in self._nodes.items()}
        a_model = sum(value / kind[1] for kind, value in rate.items()) / len(rate)
        work = sum(
            count * rate.get(kind, a_model * kind[1]) * cell.group.population.sizes.sum()
            for cell, left in self._left.items()
            for kind, count in left.items()
        )
        now = time.monotonic()
        at_once = (sum(self._seconds.values()) + sum(now - start for start in self._started.values())) / (
            now - self._begun
        )
        return f", about {timedelta(seconds=round(work / at_once))} remaining"

    def show(self) -> None:
        now = time.monotonic()
        if self._console.is_terminal or now - self._shown >= _SECONDS_BETWEEN_LINES:
            done, self._shown = self._total - sum(left.total() for left in self._left.values()), now
            elapsed = timedelta(seconds=round(now - self._begun))
            line = f"{done} of {self._total} tasks done in {elapsed}{self._remaining()}"
            if self._console.is_terminal:
                self._live.update(Text(line), refresh=True)
            else:
                self.say(line)
