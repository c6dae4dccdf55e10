"""Reading a SPEC, the text that names a defense, an attack or a model and sets its parameters.

A SPEC is one or more calls joined by +, as in `dropout(p=0.5) + weight_decay`. Each argument is a literal with its
name. A list, as in `p=[0.1, 0.5]`, is a *sweep*: each of its values is tried. Python's parser reads the text, but it is
never evaluated.
"""

import ast
import itertools
import math
import warnings
from typing import NamedTuple

from bench.data.limits import require_at_most
from bench.errors import InputError

MOST_CHARACTERS = 2000
MOST_POINTS = 256
"""The most combinations of values that the sweeps of one SPEC may have."""

_KEYWORDS = {"true": True, "false": False, "none": None}


class Range(NamedTuple):
    """An argument written as log(low, high) or linear(low, high), from which `leakboard tune` draws values."""

    scale: str
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.scale}({self.low!r}, {self.high!r})"


Term = tuple[str, dict[str, list[object] | Range]]
"""A name as it is written, with the values that each of its arguments may take."""

Call = tuple[str, dict[str, object]]
"""A name as it is written, with one value for each of its arguments."""


def parse_terms(spec: str) -> list[Term]:
    """Read a SPEC, leaving its sweeps and ranges as they are.

    Args:
        spec: The text.

    Returns:
        A term for each call. An argument that has one value is given as a list of one.

    Raises:
        InputError: If the text is not a SPEC, or is too long.
    """
    require_at_most(len(spec), MOST_CHARACTERS, "Characters in a SPEC")
    one_line = " ".join(spec.splitlines()).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            expression = ast.parse(one_line, mode="eval").body
            return [_read_term(node) for node in _split_at_plus(expression)]
    except SyntaxError as error:
        problem = error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        problem = str(error) or "it is nested too deeply"
    raise InputError(f"Cannot read the SPEC {spec!r}: {problem}. An example: 'dropout(p=0.5) + weight_decay'.")


def parse(spec: str) -> list[list[Call]]:
    """Read a SPEC, and expand its sweeps.

    Args:
        spec: The text.

    Returns:
        For each combination of the swept values, the calls in the order in which they are written.

    Raises:
        InputError: If the text is not a SPEC, has a range, or has too many combinations.
    """
    terms = parse_terms(spec)
    combinations = 1
    for _, arguments in terms:
        if any(isinstance(values, Range) for values in arguments.values()):
            raise InputError(
                f"The SPEC {spec!r} has a range, which only `leakboard tune` takes. Give values or a list."
            )
        combinations *= math.prod(len(values) for values in arguments.values())
    require_at_most(combinations, MOST_POINTS, "Points in a sweep")

    calls_of_each_term = [_expand(term) for term in terms]
    return [list(calls) for calls in itertools.product(*calls_of_each_term)]


def _expand(term: Term) -> list[Call]:
    """Return a call for each combination of a term's values."""
    name, arguments = term
    return [(name, dict(zip(arguments, values, strict=True))) for values in itertools.product(*arguments.values())]


def _split_at_plus(node: ast.expr) -> list[ast.expr]:
    """Return the expressions that are joined by +, from left to right."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _split_at_plus(node.left) + _split_at_plus(node.right)
    return [node]


def _read_term(node: ast.expr) -> Term:
    """Read a bare name, or a call with named arguments. Raise ValueError for anything else."""
    if not isinstance(node, ast.Call):
        return _read_name(node), {}

    name = _read_name(node.func)
    if node.args or any(keyword.arg is None for keyword in node.keywords):
        raise ValueError("every argument needs its name")
    arguments: dict[str, list[object] | Range] = {}
    for keyword in node.keywords:
        parameter = str(keyword.arg)
        if parameter.lower() in [earlier.lower() for earlier in arguments]:
            raise ValueError(f"{parameter} is given twice")
        arguments[parameter] = _read_values(parameter, keyword.value)
    return name, arguments


def _read_name(node: ast.expr) -> str:
    """Read the name of a defense, an attack or a model. Raise ValueError with a hint for the common slips."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
        raise ValueError("names have underscores, not hyphens")
    if isinstance(node, ast.Tuple):
        raise ValueError("it holds several; give each on its own, or stack them with +")
    text = ast.unparse(node)
    # To Python `None` is a constant, but here it is a way to spell the defense `none`.
    if not isinstance(node, ast.Name) and text != "None":
        raise ValueError(f"{text} is not a name")
    return text


def _read_values(parameter: str, node: ast.expr) -> list[object] | Range:
    """Read what follows `parameter=`: a range, a list of literals, or one literal."""
    if isinstance(node, ast.Call):
        scale = ast.unparse(node.func).lower()
        if scale in ("log", "linear"):
            return _read_range(scale, node)
    if not isinstance(node, ast.List):
        return [_read_literal(node)]
    if not node.elts:
        raise ValueError(f"the sweep of {parameter} is empty")
    return [_read_literal(item) for item in node.elts]


def _read_range(scale: str, node: ast.Call) -> Range:
    """Read the two ends of log(low, high) or linear(low, high)."""
    values = [_read_literal(argument) for argument in node.args]
    ends = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    if node.keywords or len(values) != 2 or len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"a range is two numbers, the lower first, as in {scale}(0.1, 0.9)")
    low, high = ends
    if scale == "log" and low <= 0:
        raise ValueError("a log range must start above 0")
    return Range(scale, low, high)


def _read_literal(node: ast.expr) -> object:
    """Read a number, a string, a tuple of literals, or True, False or None in any letter case."""
    if isinstance(node, ast.Name) and node.id.lower() in _KEYWORDS:
        return _KEYWORDS[node.id.lower()]
    if isinstance(node, ast.Tuple):
        return tuple(_read_literal(item) for item in node.elts)
    without_sign = node.operand if isinstance(node, ast.UnaryOp) else node
    if isinstance(without_sign, ast.Constant):
        value = ast.literal_eval(node)
        is_finite_number = isinstance(value, int | float) and abs(value) < 1e300
        if is_finite_number or isinstance(value, str) or value is None:
            return value
    raise ValueError(f"{ast.unparse(node)} is not a finite number, a quoted string, True, False or None")
