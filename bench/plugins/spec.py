"""Parse a SPEC: calls with literal keyword arguments, joined by +. It is never evaluated."""

import ast
import itertools
import math
import warnings
from typing import NamedTuple

from bench.data.limits import require_at_most
from bench.errors import InputError

MOST_CHARACTERS = 2000
MOST_POINTS = 256

Call = tuple[str, dict[str, object]]
_WORDS = {"true": True, "false": False, "none": None}


class Range(NamedTuple):
    """log(low, high) or linear(low, high), for `tune` to draw from."""

    scale: str
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.scale}({self.low!r}, {self.high!r})"


Term = tuple[str, dict[str, list[object] | Range]]


def parse_terms(spec: str) -> list[Term]:
    """Each call of the stack, with what each argument may be: the items of a list, or a range."""
    require_at_most(len(spec), MOST_CHARACTERS, "Characters in a SPEC")
    try:
        with warnings.catch_warnings(action="ignore"):
            return [_call(node) for node in _terms(ast.parse(" ".join(spec.splitlines()).strip(), mode="eval").body)]
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = error.msg if isinstance(error, SyntaxError) else str(error) or "it is nested too deeply"
        raise InputError(
            f"Cannot read the SPEC {spec!r}: {problem}. An example: 'dropout(p=0.5) + weight_decay'."
        ) from None


def parse(spec: str) -> list[list[Call]]:
    """For each point of the sweeps, the calls of the stack. A list is a sweep, and several give every combination."""
    terms = parse_terms(spec)
    if any(isinstance(values, Range) for _, sweeps in terms for values in sweeps.values()):
        raise InputError(f"The SPEC {spec!r} has a range, which only `leakboard tune` takes. Give values or a list.")
    points = math.prod(len(values) for _, sweeps in terms for values in sweeps.values())
    require_at_most(points, MOST_POINTS, "Points in a sweep")
    swept = [
        [(name, dict(zip(sweeps, point, strict=True))) for point in itertools.product(*sweeps.values())]
        for name, sweeps in terms
    ]
    return [list(stack) for stack in itertools.product(*swept)]


def _terms(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _terms(node.left) + _terms(node.right)
    return [node]


def _call(node: ast.expr) -> Term:
    function, keywords = (node.func, node.keywords) if isinstance(node, ast.Call) else (node, [])
    if isinstance(function, ast.BinOp) and isinstance(function.op, ast.Sub):
        raise ValueError("names have underscores, not hyphens")
    if isinstance(function, ast.Tuple):
        raise ValueError("it holds several; give each on its own, or stack them with +")
    if not isinstance(function, ast.Name) and ast.unparse(function) != "None":
        raise ValueError(f"{ast.unparse(function)} is not a name")
    if isinstance(node, ast.Call) and (node.args or not all(keyword.arg for keyword in keywords)):
        raise ValueError("every argument needs its name")
    sweeps: dict[str, list[object] | Range] = {}
    for keyword in keywords:
        key, value = str(keyword.arg), keyword.value
        if key.lower() in map(str.lower, sweeps):
            raise ValueError(f"{key} is given twice")
        if isinstance(value, ast.Call) and (scale := ast.unparse(value.func).lower()) in ("log", "linear"):
            sweeps[key] = _range(scale, value)
            continue
        sweeps[key] = [_literal(item) for item in (value.elts if isinstance(value, ast.List) else [value])]
        if not sweeps[key]:
            raise ValueError(f"the sweep of {key} is empty")
    return ast.unparse(function), sweeps


def _range(scale: str, node: ast.Call) -> Range:
    ends = [end for end in map(_literal, node.args) if isinstance(end, int | float) and not isinstance(end, bool)]
    if node.keywords or not len(ends) == len(node.args) == 2 or not ends[0] < ends[1]:
        raise ValueError(f"a range is two numbers, the lower first, as in {scale}(0.1, 0.9)")
    if scale == "log" and ends[0] <= 0:
        raise ValueError("a log range must start above 0")
    return Range(scale, *ends)


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
        return _WORDS[node.id.lower()]
    if isinstance(node, ast.Tuple):
        return tuple(_literal(item) for item in node.elts)
    if isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant):
        value = ast.literal_eval(node)
        if value is None or isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300):
            return value
    raise ValueError(f"{ast.unparse(node)} is not a finite number, a quoted string, True, False or None")
