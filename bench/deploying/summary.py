"""What `leakboard train` says about the evidence in the terminal: a small table and a few sentences.

The evidence's page has the rest.
"""

from math import isnan

from bench.assessing.gate import Figure
from bench.deploying.evidence import Evidence
from bench.deploying.evidence_page import LeakageRow, leakage_table
from bench.deploying.release import Release
from bench.deploying.utility import Utility, metric_of

_HEADINGS = ("molecules", "from its answers", "with its weights", "members found")
_LONGEST_NAME = 36
_UNKNOWN = "too few to tell"


def metric_name(release: Release) -> str:
    """Return the name of the model's utility, as a sentence has it."""
    return "R²" if metric_of(release.dataset) == "r2" else "ROC-AUC"


def group_name(release: Release, group: str) -> str:
    """Return the name of one class or task, such as "active = 1", or "class 1" if the label's column was not named."""
    if release.dataset.tasks is not None:
        return group
    columns = release.card.settings["label"]
    return f"{columns[0]} = {group}" if columns else f"class {group}"


def summary_of(evidence: Evidence) -> list[str]:
    """Return the lines of the table of leakages, and then a paragraph each on the gate and on the utility."""
    result = evidence.assessment
    is_measured = "too_few" not in result.flags
    lines = _table(evidence) if is_measured else []
    if not is_measured or not result.sound:
        lines.append(result.verdict)
    if result.skipped and not result.weights_attacked:
        lines.append(result.skipped)

    gate = evidence.gate
    if gate is not None and gate.passed:
        lines.append(
            f"Gate at {evidence.max_leakage} passed: the leakage is shown to be under the limit in every "
            f"{result.group_kind}, even with the weights."
        )
    elif gate is not None:
        lines.append(gate.reasons)
    if len(evidence.split.held_out):
        lines.append(_utility_paragraph(evidence))
    return lines


def _table(evidence: Evidence) -> list[str]:
    """Return the table with its caption, between empty lines."""
    rows, groups_not_shown = leakage_table(evidence.assessment)
    cells = [_HEADINGS, *(_cells(evidence.release, row) for row in rows)]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]

    lines = ["", "Leakage, where 0.5 is guessing, with the upper end of its 95% interval:"]
    for row_cells in cells:
        padded = [cell.ljust(width) for cell, width in zip(row_cells, widths, strict=True)]
        lines.append(f"  {'   '.join(padded)}".rstrip())
    if groups_not_shown:
        lines.append(f"  The intervals of the other {groups_not_shown} end no higher.")
    lines.append("Members found are those that the best attack names while it wrongly accuses 1% of other molecules.")
    return [*lines, ""]


def _cells(release: Release, row: LeakageRow) -> tuple[str, str, str, str]:
    group = row.answers.group
    name = "all" if group is None else " ".join(group_name(release, group).split())
    if len(name) > _LONGEST_NAME:
        # The end of a name tells the classes of one column apart.
        name = f"{name[: _LONGEST_NAME // 2 - 1]}…{name[-_LONGEST_NAME // 2 :]}"
    with_weights = "not attacked" if row.weights is None else _leakage_text(row.weights)
    found = _UNKNOWN if isnan(row.found.value) else f"{row.found.value:.1%}"
    return name, _leakage_text(row.answers), with_weights, found


def _leakage_text(figure: Figure) -> str:
    return _UNKNOWN if isnan(figure.value) else f"{figure.value:.3f}, up to {figure.high:.3f}"


def _utility_paragraph(evidence: Evidence) -> str:
    metric = metric_name(evidence.release)
    paragraph = f"Its {metric} on the held-out molecules is {_utility_text(evidence.utility)}."
    if not isnan(evidence.scaffold_utility.value):
        paragraph += f" On those with a new scaffold it is {evidence.scaffold_utility.value:.2f}."
    if evidence.search is not None and not isnan(evidence.utility_cost):
        cost = f"{evidence.utility_cost:.2f}" if round(evidence.utility_cost, 2) > 0 else "nothing"
        paragraph += f" The limit cost {cost}: a model without a defense has {evidence.search.undefended.value:.2f}."
    return paragraph


def _utility_text(utility: Utility) -> str:
    if isnan(utility.value):
        return "too uncertain to give"
    return f"{utility.value:.2f} ({utility.low:.2f} to {utility.high:.2f})"
