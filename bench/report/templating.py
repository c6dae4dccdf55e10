"""Fill in the templates of the pages. Every value is escaped, so users' text stays text."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bench.report import links
from bench.report.values import count_of, value_of


def _format_rate(value: float) -> str:
    """Write a number with three decimals, or nothing if it was not measured."""
    return "" if pd.isna(value) else f"{value:.3f}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters["rate"] = _format_rate
_TEMPLATES.globals |= {"links": links, "value_of": value_of, "count_of": count_of}


def render(template: str, **values: Any) -> str:
    """Fill in a template.

    Args:
        template: The name of a file in the folder `templates`.
        **values: The template's variables.

    Returns:
        The text of the page.
    """
    return _TEMPLATES.get_template(template).render(**values)
