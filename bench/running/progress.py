"""Show a run's progress on standard error: the jobs done, the time remaining, and any job that seems stuck."""

import math
import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bench.protocol.cell import Cell
from bench.protocol.jobs import Job, TrainingJob, attack_jobs
from bench.running.forecast import Forecast

_SECONDS_BETWEEN_LINES = 30
"""How often the progress is printed at first where a line cannot be redrawn, as in a log file."""

_GROWTH_BETWEEN_LINES = 0.5
"""Later, the next line waits for this share of the time so far. So a run of eight hours prints under twenty."""

# A job is named as stuck once it has run this many times as long as expected, and for at least this many seconds.
_STUCK_FACTOR = 5
_STUCK_SECONDS = 60

_STUCK_FACTOR_BY_OTHER_ENTRIES = 30
"""The factor where only other entries have been timed. A healthy defense may train 26 models where they train one."""


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


class Progress:
    """The progress line, and the messages that are printed above it. Use it as a context manager."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._forecast = Forecast()
        self._began = time.monotonic()
        self._last_update = self._began
        self._last_line = self._began
        self._compiling_seconds = 0.0
        self._finished_seconds = 0.0
        self._start_times: dict[Job, float] = {}
        self._named_as_stuck: set[Job] = set()
        self._said: set[str] = set()

    def __enter__(self) -> "Progress":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def say(self, *lines: str) -> None:
        """Print some lines that stay on the screen. A line that was printed before is not repeated."""
        for line in lines:
            if line not in self._said:
                self._said.add(line)
                self._console.print(line)

    def expect(self, cell: Cell) -> None:
        """Count the jobs of a cell that is about to run."""
        self._forecast.expect(TrainingJob(target) for target in cell.all_targets)
        self._forecast.expect(attack_jobs(cell, [*cell.workload.attacks, *cell.extra_attacks]))

    def abandon(self, cell: Cell) -> None:
        """Stop counting the jobs of a cell that has ended, or has failed."""
        self._forecast.abandon(cell)

    def skip(self, job: Job) -> None:
        """Count a job as done because the store has its outcomes."""
        self._forecast.count_done(job)

    def start(self, job: Job) -> None:
        """Note that a job starts now."""
        self._start_times[job] = self._working_seconds()

    def finish(self, job: Job) -> None:
        """Note that a job has just ended."""
        seconds = self._working_seconds() - self._start_times.pop(job)
        self._finished_seconds += seconds
        self._forecast.learn(job, seconds)
        self._forecast.count_done(job)

    def show(self, *, compiling: bool = False) -> None:
        """Bring the progress line up to date, and name any job that seems stuck. Call it about once a second.

        Args:
            compiling: Whether the workers are compiling kernels. That happens once for an install, so the time since
                the last call then counts towards no job.
        """
        now = time.monotonic()
        if compiling:
            self._pause(now - self._last_update)
        self._last_update = now
        running = {job: self._working_seconds() - start for job, start in self._start_times.items()}
        self._name_stuck_jobs(running)

        if self._console.is_terminal:
            self._live.update(Text(self._line(running, compiling)), refresh=True)
        elif now - self._last_line >= self._seconds_to_next_line():
            self._last_line = now
            self.say(self._line(running, compiling))

    def _seconds_to_next_line(self) -> float:
        return max(_SECONDS_BETWEEN_LINES, _GROWTH_BETWEEN_LINES * (self._last_line - self._began))

    def _working_seconds(self) -> float:
        """Return the time since the run began, without that spent on compiling."""
        return time.monotonic() - self._began - self._compiling_seconds

    def _pause(self, seconds: float) -> None:
        """Set the working time back. A job that started in those seconds counts as starting now."""
        self._compiling_seconds += seconds
        now = self._working_seconds()
        self._start_times = {job: min(start, now) for job, start in self._start_times.items()}

    def _line(self, running: dict[Job, float], compiling: bool) -> str:
        elapsed = _duration(time.monotonic() - self._began)
        line = f"{self._forecast.done} of {self._forecast.total} jobs done in {elapsed}"
        if compiling:
            return f"{line}, compiling kernels, which only the first run does"
        if not self._finished_seconds or not self._working_seconds():
            return line
        at_once = (self._finished_seconds + sum(running.values())) / self._working_seconds()
        remaining = math.ceil(self._forecast.remaining(running, at_once))
        return f"{line}, about {_duration(remaining)} remaining" if remaining else line

    def _name_stuck_jobs(self, running: dict[Job, float]) -> None:
        for job, seconds in running.items():
            if seconds <= _STUCK_SECONDS or job in self._named_as_stuck:
                continue
            usual = self._forecast.usual_seconds(job)
            has_sibling = self._forecast.has_timed_sibling(job)
            factor = _STUCK_FACTOR if has_sibling else _STUCK_FACTOR_BY_OTHER_ENTRIES
            others = "similar jobs" if has_sibling else "jobs of other entries"
            if usual is not None and seconds > factor * usual:
                self._named_as_stuck.add(job)
                self.say(
                    f"Still running after {_duration(seconds)}, where {others} took {_duration(usual)}: "
                    f"{job.targets[0].cell}: {job}. --timeout fails a job that hangs."
                )
