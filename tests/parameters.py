"""Write docs/parameters.md from the code. A parameter's meaning is the `#:` comment above it."""

import inspect
import re
import sys
import typing

from pydantic import TypeAdapter

from bench.attacks.built_in import adaptive_attacks, default_attacks
from bench.plugins.plugin import parameters
from bench.plugins.spec import parse_terms
from bench.results.names import method_of
from bench.training.recipe import BUILT_IN_MODELS, Architecture
from tests.support import ROOT, registry

PAGE = ROOT / "docs" / "parameters.md"
KINDS = {"number": "a number", "integer": "a whole number", "boolean": "`True` or `False`", "string": "a word"}
BOUNDS = {"exclusiveMinimum": "above", "minimum": "at least", "exclusiveMaximum": "below", "maximum": "at most"}
INTRODUCTION = """\
# Parameters

A SPEC names a defense, an attack or a model, and may set any of its parameters: `--defense 'dropout(p=0.3)'`,
`--attack 'rmia(gamma=2)'`, `--model 'gin(width=128)'`. `make docs` writes this page from the code, and
`leakboard list` prints a short form that includes your plug-ins."""


def allowed_values(type_hint):
    """Say in words which values a parameter takes, such as "a number, above 0"."""
    schema = TypeAdapter(type_hint).json_schema()
    if "anyOf" in schema:  # The parameter may also be None, which comes last.
        schema = schema["anyOf"][0]
    if "enum" in schema:
        return " or ".join(f"`{value!r}`" for value in schema["enum"])
    bounds = [f"{words} {schema[key]:g}" for key, words in BOUNDS.items() if key in schema]
    return ", ".join([KINDS[schema["type"]], *bounds])


def meaning(cls, name):
    """Return the `#:` comment above a parameter, in the file of the class that declares it."""
    owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    module = owner.__module__ if owner.__module__.startswith("bench.") else f"defenses.{cls.name}"
    source = (ROOT / f"{module.replace('.', '/')}.py").read_text()
    comment = re.search(rf"#: (.*)\n +{name}:", source)
    if comment is None:
        sys.exit(f"{module}: say what `{name}` means, in a `#:` comment above it.")
    return comment[1]


def parameter_table(cls, *, skip=(), ranges=None):
    """Return a list that holds the Markdown table of a class's parameters, or an empty list if it has none.

    With `ranges`, the table has a column that says where `tune` draws each parameter.
    """
    type_hints = typing.get_type_hints(cls, include_extras=True)
    rows = []
    for field in parameters(cls):
        if field.name in skip:
            continue
        row = {
            "parameter": f"`{field.name}`",
            "default": f"`{field.default!r}`",
            "takes": allowed_values(type_hints[field.name]),
        }
        if ranges is not None:
            row["`tune` draws"] = f"`{ranges[field.name]}`" if field.name in ranges else ""
        row["meaning"] = meaning(cls, field.name)
        rows.append(row)
    if not rows:
        return []
    headings = list(rows[0])
    lines = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    lines += [f"| {' | '.join(row.values())} |" for row in rows]
    return ["\n".join(lines)]


def defense_blocks():
    """Return the headings, paragraphs and tables about the defenses."""
    blocks = ["## Defenses", "[Built-in defenses](defenses.md) says where each departs from its source."]
    for name, plugin in registry().defenses.items():
        ranges = parse_terms(f"{name}({plugin.cls.ranges})")[0][1]
        blocks += [f"### `{name}`", inspect.getdoc(plugin.cls)]
        blocks += parameter_table(plugin.cls, ranges=ranges)
    return blocks


def when_it_runs(attack_name):
    """Say whether a run of three rounds has this attack without being asked for it."""
    if attack_name in map(method_of, default_attacks(3)):
        return "by default"
    if attack_name in map(method_of, adaptive_attacks(3)):
        return "by default against wrapped entries"
    return "if named"


def attack_blocks():
    """Return the headings, paragraphs and tables about the attacks."""
    blocks = [
        "## Attacks",
        "[Attacks](attacks.md) gives their methods.",
        "Each also has `queries`: how often it asks about each unchanged graph. By default, as often as helps.",
    ]
    for name, plugin in registry().attacks.items():
        attack = plugin.cls
        knowledge = {"shadow": "a shadow model", "reference": "reference models"}[attack.knowledge]
        needs = f"It sees {attack.access}, has {knowledge}, and runs {when_it_runs(name)}."
        blocks += [f"### `{name}`", f"{inspect.getdoc(attack)}\n{needs}"]
        blocks += parameter_table(attack, skip=["queries"])
    return blocks


def model_blocks():
    """Return the heading, the paragraph and the table about the models."""
    names = ", ".join(f"`{name}`" for name in BUILT_IN_MODELS)
    return ["## Models", f"{names} have the same parameters.", *parameter_table(Architecture, skip=["name"])]


def page():
    """Return the text of the whole page."""
    blocks = [INTRODUCTION, *defense_blocks(), *attack_blocks(), *model_blocks()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
