"""A method's search space, which is the range of each of its parameters, and the settings that are drawn from it."""

import typing
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import qmc

from bench.errors import InputError, match
from bench.plugins.plugin import parameters
from bench.plugins.registry import Registry, label_of
from bench.plugins.spec import Range, parse_terms
from bench.tuning.axis import Axis, NumberType

Drawn = dict[str, list[Any]]
"""Some settings of a method: for the SPEC of each, its value on every axis."""

EDGE = 0.1
"""A trial is at the edge of a range if it lies within this share of an end, or no other trial lies beyond it."""

REACH = 0.15
"""A trial near the best one differs from it by at most this share of each range, unless the range was widened."""

_CANDIDATES = 256
"""How many points are looked at to find further settings. With lists or integers, many give the same setting."""


@dataclass(frozen=True)
class Space:
    """All settings of one method that a tuning may try.

    Attributes:
        defenses: The names of the method's defenses, in the order of their stack.
        axes: The parameters that are tuned or fixed. The others keep their defaults.
        registry: It checks each setting, and gives its SPEC as a board would show it.
    """

    defenses: list[str]
    axes: list[Axis]
    registry: Registry = field(compare=False)

    @classmethod
    def from_spec(cls, spec: str, registry: Registry, classes: int = 2) -> "Space":
        """Read a SPEC that may hold ranges, such as `dropout(p=linear(0.1, 0.9))`.

        A defense that is given no range and no list takes its own ranges, for the parameters that are left out.

        Args:
            spec: The SPEC.
            registry: The defenses that it may name.
            classes: The workload's number of classes, on which a defense's own ranges may depend.

        Raises:
            InputError: If the SPEC is malformed, or names an unknown defense or parameter.
        """
        defenses = []
        axes = []
        for written_name, arguments in parse_terms(spec):
            name = match(written_name, registry.defenses, "defense")
            defenses.append(name)
            defense = registry.defenses[name].cls
            known = [parameter.name for parameter in parameters(defense)]
            given = {match(key, known, f"parameter of {name}"): values for key, values in arguments.items()}
            values = given
            if all(len(each) == 1 for each in given.values()):
                values = _own_ranges(defense, known, classes) | given
            annotations = typing.get_type_hints(defense, include_extras=True)
            for parameter in known:
                if parameter not in values:
                    continue
                is_range = isinstance(values[parameter], Range)
                number_type = NumberType.from_annotation(annotations[parameter]) if is_range else NumberType()
                axes.append(Axis(name, parameter, values[parameter], number_type, is_given=parameter in given))
        return cls(defenses, axes, registry)

    def __str__(self) -> str:
        return self._spec_with({index: str(axis) for index, axis in enumerate(self.axes)})

    @property
    def method(self) -> str:
        """The method's name, such as "dropout" or "dropout + label_only"."""
        return " + ".join(self.defenses)

    @property
    def dimensions(self) -> int:
        """The number of parameters that vary."""
        return sum(axis.varies for axis in self.axes)

    def defaults(self) -> Drawn:
        """Return the setting that has every default, except where the user's SPEC gave a value or a list without it.

        There is none if a parameter has no default, or the defaults do not go with the given values.
        """
        fixed = {}
        for index, axis in enumerate(self.axes):
            if axis.is_given and not axis.varies:
                fixed[index] = str(axis)
        try:
            stack = self.registry.stacks(self._spec_with(fixed))[0]
            defenses = {choice.name: choice.make() for choice in stack}
            values = []
            for axis in self.axes:
                value = getattr(defenses[axis.defense], axis.parameter)
                is_ruled_out = axis.is_given and isinstance(axis.values, list) and value not in axis.values
                values.append(axis.values[0] if is_ruled_out else value)
            return {self._label(values): values}
        except InputError:
            return {}

    def draw(self, count: int) -> Drawn:
        """Draw distinct settings that cover the space evenly: each has a slice of every range to itself.

        Args:
            count: How many are wanted. There are fewer if the space has no more.

        Raises:
            InputError: If a range holds a value that its defense refuses.
        """
        slices = self._halton_points(count).argsort(axis=0).argsort(axis=0)
        drawn: Drawn = {}
        for point in (slices + 0.5) / max(count, 1):
            values = self._values_at(point)
            drawn.setdefault(self._label(values), values)
        return drawn | self.draw_further(count - len(drawn), drawn)

    def draw_further(self, count: int, tried: Drawn) -> Drawn:
        """Draw settings from the whole space, each as far as can be from those that were tried."""
        return self._farthest(count, tried, self._halton_points(_CANDIDATES))

    def draw_near(self, best: str, count: int, tried: Drawn, *, before: "Space", ruined: Collection[str]) -> Drawn:
        """Draw settings around the best one, each as far as can be from those that were tried.

        Args:
            best: The SPEC of the best setting.
            count: How many are wanted. If there are too few around the best, the rest are from the whole space.
            tried: The settings that were tried, with the best.
            before: This space before it was last widened. The draws reach to any end that has moved.
            ruined: The SPECs of the tried settings that gave no useful model. No draw goes towards one of them.
        """
        lowest = []
        highest = []
        for axis, earlier, value in zip(self.axes, before.axes, tried[best], strict=True):
            position = min(max(axis.position_of(value), 0), 1)
            is_range = isinstance(axis.values, Range)
            reach = REACH if is_range else 0
            lowest.append(0 if is_range and axis.values[1] != earlier.values[1] else max(position - reach, 0))
            highest.append(1 if is_range and axis.values[2] != earlier.values[2] else min(position + reach, 1))
        points = lowest + self._halton_points(_CANDIDATES) * np.subtract(highest, lowest)
        others = [spec for spec in tried if spec != best]
        if others:
            positions = np.array([self._position_of(tried[spec]) for spec in others])
            nearest = np.linalg.norm(points[:, None] - positions, axis=2).round(9).argmin(axis=1)
            points = points[[others[index] not in ruined for index in nearest]]
        near = self._farthest(count, tried, points)
        return near | self.draw_further(count - len(near), tried | near)

    def widened(self, best: str, tried: Drawn) -> "Space":
        """Return this space with each range widened at whose edge the best of the tried settings lies."""
        axes = []
        for index, axis in enumerate(self.axes):
            position = axis.position_of(tried[best][index])
            positions = [axis.position_of(values[index]) for values in tried.values()]
            is_at_lower_edge = position < 0.5 and position <= max(EDGE, min(positions))
            is_at_upper_edge = position > 0.5 and position >= min(1 - EDGE, max(positions))
            axes.append(axis.widened_past(position) if is_at_lower_edge or is_at_upper_edge else axis)
        return replace(self, axes=axes)

    def _halton_points(self, count: int) -> np.ndarray:
        """Return evenly spread positions, [count, axes]. The parameters that vary get the most even columns."""
        points = np.full((count, len(self.axes)), 0.5)
        if self.dimensions and count:
            varies = [axis.varies for axis in self.axes]
            sequence = qmc.Halton(self.dimensions, scramble=False)
            points[:, varies] = sequence.random(count + 1)[1:]  # The first point is a corner.
        return points

    def _values_at(self, point: np.ndarray) -> list[Any]:
        return [axis.value_at(position) for axis, position in zip(self.axes, point.tolist(), strict=True)]

    def _position_of(self, values: Sequence[Any]) -> list[float]:
        return [axis.position_of(value) for axis, value in zip(self.axes, values, strict=True)]

    def _farthest(self, count: int, tried: Drawn, points: np.ndarray) -> Drawn:
        """Pick new settings among some points, [points, axes], each the farthest from all that came before it."""
        if count <= 0 or len(points) == 0:
            return {}
        candidates = [self._values_at(point) for point in points]
        positions = np.array([self._position_of(values) for values in candidates])
        distances = np.full(len(candidates), np.inf)
        for values in tried.values():
            distances = np.minimum(distances, np.linalg.norm(positions - self._position_of(values), axis=1))

        drawn: Drawn = {}
        while len(drawn) < count and distances.max() > 0:
            # Rounding lets the first of two equal distances win on every processor.
            index = int(distances.round(9).argmax())
            distances[index] = 0
            try:
                label = self._label(candidates[index])
            except InputError:
                continue  # A widened range may hold values that the defense refuses, though their type allows them.
            if label not in tried:
                drawn[label] = candidates[index]
            distances = np.minimum(distances, np.linalg.norm(positions - positions[index], axis=1))
        return drawn

    def _label(self, values: Sequence[Any]) -> str:
        """Return the SPEC of the setting with these values. If a defense refuses them, raise InputError."""
        arguments = {index: f"{axis.parameter}={values[index]!r}" for index, axis in enumerate(self.axes)}
        return label_of(self.registry.stacks(self._spec_with(arguments))[0])

    def _spec_with(self, arguments: dict[int, str]) -> str:
        """Write the method as a SPEC, given the text of some arguments by the index of their axis."""
        terms = []
        for name in self.defenses:
            own_arguments = [text for index, text in arguments.items() if self.axes[index].defense == name]
            terms.append(f"{name}({', '.join(own_arguments)})" if own_arguments else name)
        return " + ".join(terms)


def _own_ranges(defense: Any, known: Sequence[str], classes: int) -> dict[str, list[object] | Range]:
    """Return the values that a defense class declares for its parameters, on a workload with this many classes."""
    ranges = {}
    for text in (defense.ranges, defense.ranges_for(classes)):
        [(_, arguments)] = parse_terms(f"{defense.name}({text})")
        for key, values in arguments.items():
            ranges[match(key, known, f"parameter of {defense.name}")] = values
    return ranges
