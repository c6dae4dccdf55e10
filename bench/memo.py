"""How training and attacks ask for a result to be remembered, without knowing where."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Entry(NamedTuple):
    arrays: dict[str, np.ndarray]
    info: dict[str, Any]
    """JSON values."""


Memo = Callable[[str, Callable[[], Entry]], Entry]
"""`memo(key, compute)` gives the entry remembered under `key`, computing it if there is none."""


def forgetful(key: str, compute: Callable[[], Entry]) -> Entry:
    return compute()
