"""Find the sweeps on a board. A sweep is several settings of one defense or attack that differ in one number."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from bench.results.names import method_of

_Point = tuple[float, str]


class Sweep(NamedTuple):
    """Settings of one defense or attack that differ in one number.

    Attributes:
        name: Its name. If it is swept several times, the name has the fixed parameters that tell those sweeps apart.
        parameter: The name of the parameter that varies.
        points: Each value of that parameter, with the SPEC of its setting, in rising order.
    """

    name: str
    parameter: str
    points: list[_Point]

    @property
    def values(self) -> list[float]:
        """The values of the parameter, in rising order."""
        return [value for value, _ in self.points]

    @property
    def specs(self) -> list[str]:
        """The SPECs of the settings, in the same order."""
        return [spec for _, spec in self.points]


def find_sweeps(settings: Iterable[tuple[str, str]]) -> list[Sweep]:
    """Group settings into sweeps. A setting may be in several sweeps, or in none.

    Args:
        settings: The SPEC of each setting, with all of its parameters as a JSON object.

    Returns:
        The sweeps, each of which has at least two points.
    """
    # The points are grouped by the name and the varying parameter, and then by the other parameters as JSON.
    candidates: dict[tuple[str, str], dict[str, list[_Point]]] = defaultdict(lambda: defaultdict(list))
    for spec, parameters_json in dict(settings).items():
        name = method_of(spec)
        parameters = json.loads(parameters_json)
        for parameter, value in parameters.items():
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            # Leakboard sets `queries` itself when a defense answers at random, so that is no sweep of the user's.
            if is_number and parameter != "queries":
                fixed = {key: parameters[key] for key in parameters if key != parameter}
                candidates[name, parameter][json.dumps(fixed, sort_keys=True)].append((value, spec))

    sweeps = []
    for (name, parameter), points_by_fixed in candidates.items():
        groups = [(json.loads(fixed), points) for fixed, points in points_by_fixed.items() if len(points) > 1]
        for fixed, points in groups:
            distinguishing = []
            for key, value in fixed.items():
                if any(other_fixed.get(key) != value for other_fixed, _ in groups):
                    distinguishing.append(f"{key}={value!r}")
            full_name = f"{name}({', '.join(distinguishing)})" if distinguishing else name
            sweeps.append(Sweep(full_name, parameter, sorted(points)))
    return sweeps


def find_attack_sweeps(attacks: pd.DataFrame) -> list[Sweep]:
    """Find the sweeps among attacks.

    Args:
        attacks: Rows of `attacks.csv`.

    Returns:
        The sweeps, whose SPECs are those of attacks.
    """
    return find_sweeps(zip(attacks.attack, attacks.params, strict=True))
