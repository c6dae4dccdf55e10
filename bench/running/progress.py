"""Progress, time remaining and tasks that seem stuck, on standard error."""

import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bench.protocol.cell import Cell
from bench.protocol.tasks import Task
from bench.running.forecast import Forecast

_SECONDS_BETWEEN_LINES = 30  # where the line cannot be redrawn, as in a log file
STUCK_FACTOR, STUCK_SECONDS = 5, 20
"""A task is named once it has run so many times as long as expected, and at least so long."""


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._forecast = Forecast()
        self._started: dict[Task, float] = {}
        self._named: set[Task] = set()
        self._worked, self._begun = 0.0, time.monotonic()
        self._shown = self._begun

    def __enter__(self) -> "Progress":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line)

    def expect(self, cell: Cell) -> None:
        self._forecast.expect(cell)

    def abandon(self, cell: Cell) -> None:
        self._forecast.abandon(cell)

    def skip(self, task: Task) -> None:
        self._forecast.skip(task)

    def start(self, task: Task) -> None:
        self._started[task] = time.monotonic()

    def finish(self, task: Task) -> None:
        seconds = time.monotonic() - self._started.pop(task)
        self._worked += seconds
        self._forecast.finish(task, seconds)

    def _name_the_stuck(self, running: dict[Task, float]) -> None:
        for task, seconds in running.items():
            usual = self._forecast.seconds(task) if seconds > STUCK_SECONDS and task not in self._named else None
            if usual is not None and seconds > STUCK_FACTOR * usual:
                self._named.add(task)
                self.say(
                    f"Still running after {_duration(seconds)}, where similar tasks took {_duration(usual)}: "
                    f"{task.models[0].cell}: {task}. --timeout fails a task that hangs."
                )

    def show(self) -> None:
        now = time.monotonic()
        running = {task: now - start for task, start in self._started.items()}
        self._name_the_stuck(running)
        if self._console.is_terminal or now - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown, elapsed = now, now - self._begun
            line = f"{self._forecast.done} of {self._forecast.total} tasks done in {_duration(elapsed)}"
            if self._worked:
                at_once = (self._worked + sum(running.values())) / elapsed
                line += f", about {_duration(self._forecast.remaining(running) / at_once)} remaining"
            if self._console.is_terminal:
                self._live.update(Text(line), refresh=True)
            else:
                self.say(line)
