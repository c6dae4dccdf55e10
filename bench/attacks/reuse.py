"""The targets of a round have the same reference models, so what is fitted to those is worked out once."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import numpy as np

from bench.hashing import digest

T = TypeVar("T")


def reused(function: Callable[..., T]) -> Callable[..., T]:
    """Remember the last value of a function of arrays, by their contents."""
    last: dict[str, T] = {}

    @wraps(function)
    def remembering(*arrays: np.ndarray) -> T:
        if (key := digest(*arrays)) not in last:
            last.clear()
            last[key] = function(*arrays)
        return last[key]

    return remembering
