"""Find the line of a plug-in at which something goes wrong, by running the plug-in again one line at a time."""

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from bench.hashing import digest
from bench.training.recipe import Recipe

_DEEPEST_SNAPSHOT = 4


class Line(NamedTuple):
    """One line of a plug-in that ran."""

    place: str
    """The start of a message about it: "FILE, line N: "."""
    state: object
    """What was observed just after it ran."""


def snapshot(value: object, depth: int = 0) -> object:
    """Return something that compares equal for equal numbers, arrays, tensors and graphs.

    It looks inside lists, tuples, dicts and recipes. Anything else gives None, and so never counts as a difference.

    Args:
        value: What to take a snapshot of.
        depth: The number of containers that the value lies within.
    """
    if isinstance(value, Tensor):
        value = value.to_dense().numpy(force=True)
    elif isinstance(value, Data):
        value = value.to_dict()
    elif isinstance(value, Recipe):
        value = vars(value)

    if isinstance(value, np.ndarray):
        return digest(value)
    if isinstance(value, int | float | np.number):
        return repr(value)
    if depth >= _DEEPEST_SNAPSHOT:
        return None
    if isinstance(value, dict):
        return [(key if isinstance(key, str) else None, snapshot(item, depth + 1)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [snapshot(item, depth + 1) for item in value]
    return None


def trace(
    work: Callable[[], object], paths: Collection[str], observe: Callable[[FrameType, Any], object]
) -> list[Line]:
    """Run some work, and observe it after each line that runs in certain files.

    Args:
        work: What to run. If it raises, the lines up to the error are returned.
        paths: The files whose lines are followed.
        observe: Called with the line's frame, and with the value that the line returned or else None.

    Returns:
        The lines in the order in which they ended, each with what `observe` returned.
    """
    lines: list[Line] = []

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        running_line = None

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            # Python reports a line before it runs. So a line has ended when the next one starts or the call returns.
            nonlocal running_line
            if event in ("line", "return"):
                if running_line is not None:
                    place = f"{frame.f_code.co_filename}, line {running_line}: "
                    lines.append(Line(place, observe(frame, argument)))
                running_line = frame.f_lineno
            return on_event

        return on_event if frame.f_code.co_filename in paths else None

    earlier_tracer = sys.gettrace()
    sys.settrace(on_call)
    try:
        with suppress(Exception, SystemExit):
            work()
    finally:
        sys.settrace(earlier_tracer)
    return lines
