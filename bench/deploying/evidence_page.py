"""The evidence as one printed page, for a reader who knows nothing of machine learning.

This module chooses what the page shows. The words are in `evidence.html.jinja`.
"""

from datetime import date
from math import isnan
from typing import NamedTuple

from bench.assessing.assessment import Assessment
from bench.assessing.gate import Figure, deciding_figure, figures_of
from bench.deploying.evidence import Evidence
from bench.report.templating import render
from bench.version import __version__

MOST_GROUPS = 4
"""The page has room for this many classes or tasks. `classes.csv` has them all."""

_WIDEST_USEFUL_END = 0.7
"""If no leak shows, but one this large cannot be ruled out, the page says that the test was too small to tell."""


class LeakageRow(NamedTuple):
    """A row of the page's table: the figures for all molecules, or for one class or task.

    Attributes:
        answers: The leakage for an attacker who has the answers.
        weights: The leakage for one who has the weights, or None if they could not be attacked.
        found: The share of the members that the stronger of the two finds at 1% false positives.
    """

    answers: Figure
    weights: Figure | None
    found: Figure

    @property
    def highest_end(self) -> float:
        """The upper end of the higher of the two leakages."""
        return max(self.answers.high, self.weights.high if self.weights else 0)


def evidence_page(evidence: Evidence) -> bytes:
    """Return the content of the evidence's `report.html`."""
    result = evidence.assessment
    is_measured = "too_few" not in result.flags
    leakages = figures_of(result, "leakage") if is_measured else []
    known = [figure for figure in leakages if not isnan(figure.value)]
    rows, groups_not_shown = leakage_table(result) if is_measured else ([], 0)

    highest_end = max((figure.high for figure in leakages), default=1.0)
    deciding = None
    if leakages and evidence.max_leakage is not None:
        deciding = deciding_figure(leakages, evidence.max_leakage)
    page = render(
        "evidence.html.jinja",
        evidence=evidence,
        result=result,
        card=evidence.model.card,
        gate=evidence.gate,
        leaks=any(round(figure.low, 6) > 0.5 for figure in known),
        worst=max(known, key=lambda figure: figure.value, default=None),
        deciding=deciding,
        highest_end=highest_end,
        is_inconclusive=highest_end >= _WIDEST_USEFUL_END and not evidence.gate,
        today=date.today().isoformat(),
        rows=rows,
        groups_not_shown=groups_not_shown,
        version=__version__,
    )
    return page.encode()


def leakage_table(result: Assessment) -> tuple[list[LeakageRow], int]:
    """Return the row for all molecules and those of the worst classes or tasks, and the number of the others."""
    overall, *groups = _rows(result)
    groups.sort(key=lambda row: row.highest_end, reverse=True)
    if len(groups) == 1 and groups[0].answers.members == overall.answers.members:
        groups = []  # A lone task would repeat the first row.
    return [overall, *groups[:MOST_GROUPS]], len(groups[MOST_GROUPS:])


def _rows(result: Assessment) -> list[LeakageRow]:
    """Return the row for all molecules, and then one for each class or task."""
    leakages = figures_of(result, "leakage")
    with_weights = {figure.group: figure for figure in leakages if figure.with_weights}
    # The figures for the weights come last, so they are the ones that stay.
    found = {figure.group: figure for figure in figures_of(result, "tpr_at_1pct_fpr")}
    return [
        LeakageRow(figure, with_weights.get(figure.group), found[figure.group])
        for figure in leakages
        if not figure.with_weights
    ]
