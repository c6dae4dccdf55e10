"""A method's search space, which is the range of each of its parameters, and the settings that are drawn from it."""

import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scipy.stats import qmc

from bench.errors import match
from bench.plugins.plugin import parameters
from bench.plugins.registry import Registry, label_of
from bench.plugins.spec import Range, parse_terms

_POINTS_PER_SETTING = 20
"""How many points are tried for each setting that is wanted. With lists or integers, many give the same setting."""

_ROUNDING_STEPS = 200
"""A drawn number is rounded by no more than its range divided by this."""


@dataclass(frozen=True)
class Axis:
    """The values that one parameter may take.

    Attributes:
        defense: The name of the defense that has the parameter.
        parameter: The parameter's name.
        values: A range of numbers, or a list to choose from. A list of one fixes the parameter.
        is_integer: Whether the parameter takes only whole numbers.
    """

    defense: str
    parameter: str
    values: list[object] | Range
    is_integer: bool

    def __str__(self) -> str:
        return f"{self.parameter}={self.values}" if self.varies else f"{self.parameter}={self.values[0]!r}"

    @property
    def varies(self) -> bool:
        """Whether there is more than one value to try."""
        return isinstance(self.values, Range) or len(self.values) > 1

    def value_at(self, share: float) -> Any:
        """Return the value that lies a share of the way along the axis, from 0 up to but not including 1."""
        if not isinstance(self.values, Range):
            return self.values[int(share * len(self.values))]
        scale, low, high = self.values
        if scale == "log":
            value = low * (high / low) ** share
        else:
            value = low + share * (high - low)
            if self.is_integer:
                value += share - 0.5  # This gives the integers at the two ends as much room as the others.
        if self.is_integer:
            return round(min(max(value, low), high))
        return min(max(_with_few_digits(value, (high - low) / _ROUNDING_STEPS), low), high)


def _with_few_digits(value: float, tolerance: float) -> float:
    """Round a number to three significant digits, or to as many more as keep it within the tolerance."""
    for digits in range(3, 17):
        rounded = float(f"{value:.{digits}g}")
        if abs(rounded - value) <= tolerance:
            return rounded
    return value


@dataclass(frozen=True)
class Space:
    """All settings of one method that a tuning may try.

    Attributes:
        defenses: The names of the method's defenses, in the order of their stack.
        axes: The parameters that are tuned or fixed. The others keep their defaults.
    """

    defenses: list[str]
    axes: list[Axis]

    @classmethod
    def from_spec(cls, spec: str, registry: Registry) -> "Space":
        """Read a SPEC that may hold ranges, such as `dropout(p=linear(0.1, 0.9))`.

        A defense that is given no range and no list takes its own `ranges`, for the parameters that are left out.

        Args:
            spec: The SPEC.
            registry: The defenses that it may name.

        Raises:
            InputError: If the SPEC is malformed, or names an unknown defense or parameter.
        """
        defenses = []
        axes = []
        for written_name, arguments in parse_terms(spec):
            name = match(written_name, registry.defenses, "defense")
            defenses.append(name)
            defense = registry.defenses[name].cls
            known = [field.name for field in parameters(defense)]
            given = {match(key, known, f"parameter of {name}"): values for key, values in arguments.items()}
            if all(len(values) == 1 for values in given.values()):
                _, own_ranges = parse_terms(f"{name}({defense.ranges})")[0]
                given = own_ranges | given
            types = typing.get_type_hints(defense)
            for parameter in known:
                if parameter in given:
                    axes.append(Axis(name, parameter, given[parameter], types[parameter] in (int, int | None)))
        return cls(defenses, axes)

    def __str__(self) -> str:
        return self._spec_with([str(axis) for axis in self.axes])

    @property
    def method(self) -> str:
        """The method's name, such as "dropout" or "dropout + label_only"."""
        return " + ".join(self.defenses)

    @property
    def dimensions(self) -> int:
        """The number of parameters that vary."""
        return sum(axis.varies for axis in self.axes)

    def draw(self, count: int, registry: Registry) -> dict[str, list[Any]]:
        """Draw distinct settings that cover the space evenly. A smaller count gives the first of the same settings.

        Args:
            count: How many are wanted. There are fewer if the space has no more.
            registry: It checks each setting, and gives its SPEC as a board would show it.

        Returns:
            For each setting's SPEC, its value on every axis.

        Raises:
            InputError: If a range holds a value that its defense refuses.
        """
        point_count = _POINTS_PER_SETTING * count if self.dimensions else 1
        settings: dict[str, list[Any]] = {}
        for point in qmc.Halton(max(self.dimensions, 1), seed=0).random(point_count):
            shares = iter(point.tolist())
            values = [axis.value_at(next(shares) if axis.varies else 0) for axis in self.axes]
            arguments = [f"{axis.parameter}={value!r}" for axis, value in zip(self.axes, values, strict=True)]
            stack = registry.stacks(self._spec_with(arguments))[0]
            settings.setdefault(label_of(stack), values)
            if len(settings) == count:
                break
        return settings

    def _spec_with(self, arguments: Sequence[str]) -> str:
        """Write the method as a SPEC, given the text of one argument for each axis."""
        terms = []
        for name in self.defenses:
            own_arguments = [text for text, axis in zip(arguments, self.axes, strict=True) if axis.defense == name]
            terms.append(f"{name}({', '.join(own_arguments)})" if own_arguments else name)
        return " + ".join(terms)
