"""The values that one parameter may take in a search, and how its range is widened."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

from pydantic import ConfigDict, TypeAdapter

from bench.plugins.spec import Range

WIDENING = 0.25
"""A range grows by this share of its width, on its own scale, each time that it is widened."""

_ROUNDING_STEPS = 200
"""A drawn number is rounded by no more than its range divided by this."""


class Bound(NamedTuple):
    """The least or the greatest value that a parameter's type allows.

    Attributes:
        value: The bound, which may be infinite.
        is_allowed: Whether the parameter may take that very value.
    """

    value: float
    is_allowed: bool


class NumberType(NamedTuple):
    """What a parameter's annotation says about the numbers that it takes.

    Attributes:
        is_integer: Whether they must be whole.
        lower: Their lower bound.
        upper: Their upper bound.
    """

    is_integer: bool = False
    lower: Bound = Bound(-math.inf, is_allowed=False)
    upper: Bound = Bound(math.inf, is_allowed=False)

    @classmethod
    def from_annotation(cls, annotation: Any) -> "NumberType":
        """Read an annotation such as `PositiveInt` or `Annotated[float, Field(gt=0, le=1)] | None`."""
        if not _mentions_number(annotation):
            return cls()
        adapter = TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
        schema = adapter.json_schema()
        numbers = [each for each in schema.get("anyOf", [schema]) if each.get("type") in ("integer", "number")]
        if not numbers:
            return cls()
        lower = _bound(numbers[0], "minimum", "exclusiveMinimum", -math.inf)
        upper = _bound(numbers[0], "maximum", "exclusiveMaximum", math.inf)
        return cls(all(each["type"] == "integer" for each in numbers), lower, upper)


def _mentions_number(annotation: Any) -> bool:
    return annotation in (int, float) or any(_mentions_number(argument) for argument in get_args(annotation))


def _bound(schema: dict[str, Any], inclusive_key: str, exclusive_key: str, default: float) -> Bound:
    if inclusive_key in schema:
        return Bound(schema[inclusive_key], is_allowed=True)
    return Bound(schema.get(exclusive_key, default), is_allowed=False)


@dataclass(frozen=True)
class Axis:
    """The values that one parameter may take. A *position* runs from 0 at the first of them to 1 at the last.

    Attributes:
        defense: The name of the defense that has the parameter.
        parameter: The parameter's name.
        values: A range of numbers, or a list to choose from. A list of one fixes the parameter.
        number_type: Which numbers are valid, if `values` is a range.
        is_given: Whether the user's SPEC gave the values. If not, they are the defense's own.
    """

    defense: str
    parameter: str
    values: list[object] | Range
    number_type: NumberType
    is_given: bool

    def __str__(self) -> str:
        return f"{self.parameter}={self.values}" if self.varies else f"{self.parameter}={self.values[0]!r}"

    @property
    def varies(self) -> bool:
        """Whether there is more than one value to try."""
        return isinstance(self.values, Range) or len(self.values) > 1

    def value_at(self, position: float) -> Any:
        """Return the value at a position, from 0 up to but not including 1."""
        if not isinstance(self.values, Range):
            return self.values[int(position * len(self.values))]
        scale, low, high = self.values
        value = _number_at(self.values, position)
        if not self.number_type.is_integer:
            return min(max(_with_few_digits(value, (high - low) / _ROUNDING_STEPS), low), high)
        if scale == "linear":
            value += position - 0.5  # This gives the integers at the two ends as much room as the others.
        return round(min(max(value, low), high))

    def position_of(self, value: Any) -> float:
        """Return where a value lies. A default may lie outside the range, and one that is off its scale gets 0.5."""
        if not isinstance(self.values, Range):
            return (self.values.index(value) + 0.5) / len(self.values) if value in self.values else 0.5
        scale, low, high = self.values
        if not isinstance(value, int | float) or (scale == "log" and value <= 0):
            return 0.5
        if scale == "log":
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def widened_past(self, position: float) -> "Axis":
        """Move the end of the range that is nearer to a position outwards, as far as the valid values allow.

        Args:
            position: That of the best trial. If it lies outside the range, the range grows from there.

        Returns:
            The wider axis. A list is returned as it is.
        """
        if not isinstance(self.values, Range):
            return self
        scale, low, high = self.values
        _, lower, upper = self.number_type
        # Most parameters that declare no bounds have no meaning on the other side of zero.
        if lower.value == -math.inf and low >= 0:
            lower = Bound(0, is_allowed=True)
        if upper.value == math.inf and high <= 0:
            upper = Bound(0, is_allowed=True)

        if position < 0.5:
            low = min(low, self._new_end(low, min(position, 0) - WIDENING, lower))
        else:
            high = max(high, self._new_end(high, max(position, 1) + WIDENING, upper))
        return replace(self, values=Range(scale, low, high))

    def _new_end(self, end: float, position: float, bound: Bound) -> float:
        """Return the number at a position past one end, or the nearest valid one. An open bound is met halfway."""
        assert isinstance(self.values, Range)
        wanted = _number_at(self.values, position)
        is_downwards = wanted < end
        is_past_bound = wanted <= bound.value if is_downwards else wanted >= bound.value
        if is_past_bound:
            wanted = bound.value if bound.is_allowed else (end + bound.value) / 2
        if self.number_type.is_integer:
            return math.ceil(wanted) if is_downwards else math.floor(wanted)
        if is_past_bound and bound.is_allowed:
            return wanted
        return _with_few_digits(wanted, min(abs(wanted - end), abs(wanted - bound.value)) / 10)


def _number_at(values: Range, position: float) -> float:
    scale, low, high = values
    if scale == "log":
        return low * (high / low) ** position
    return low + position * (high - low)


def _with_few_digits(value: float, tolerance: float) -> float:
    """Round a number to three significant digits, or to as many more as keep it within the tolerance."""
    for digits in range(3, 17):
        rounded = float(f"{value:.{digits}g}")
        if abs(rounded - value) <= tolerance:
            return rounded
    return value
