"""An assessment's files."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bench.assessing.assessment import FLAGS, Assessment
from bench.errors import InputError
from bench.files import require_lockable
from bench.report.drawing import render_figure, styled
from bench.report.figures.style import COLOURS, GREY
from bench.report.folder import Folder
from bench.report.links import PAGE
from bench.report.structures import GRAPH_COLUMNS
from bench.report.templating import render
from bench.results.tables import FILES
from bench.spreadsheet_text import escape_frame, unescape_cell
from bench.version import __version__

FORMAT = 3
MOST_EXPOSED = 20
_TABLES = ("attacks", "classes", "graphs", "roc")
SUMMARY = "assessment.json"
DATA_FILES = (*(f"{name}.csv" for name in _TABLES), SUMMARY)
_FIGURES = [field.name for field in fields(Assessment) if field.name not in _TABLES]
_OWN_COLUMNS = (*GRAPH_COLUMNS, "smiles")


def passed_through(rows: pd.DataFrame, given: pd.DataFrame, smiles: Any) -> pd.DataFrame:
    """Return the list of graphs with the user's further columns, as `structures` asks.

    Args:
        rows: One row for each graph given.
        given: The user's columns, in the same order of rows. One that has the name of one of ours is renamed.
        smiles: The name of the column of SMILES among them.
    """
    names = []
    for name in given:
        if name == smiles:
            names.append("smiles")
        else:
            names.append(f"given_{name}" if name in _OWN_COLUMNS else name)
    return pd.concat([rows, given.set_axis(names, axis=1).set_axis(rows.index)], axis=1)


def require_free(path: Path) -> None:
    """Raise an InputError unless an assessment can be written to this folder."""
    require_lockable(path, "the output folder")
    if (path / FILES["leaderboard"]).exists():
        raise InputError(f"{path} holds a board, which has files of the same names. Choose another folder.")


def data_files(result: Assessment, further: Mapping[str, Any] | None = None) -> dict[str, bytes]:
    """Return the content of the files that `read_assessment` opens, by their names.

    Args:
        result: The assessment.
        further: More keys for `assessment.json`.
    """
    files = {f"{name}.csv": _csv(getattr(result, name)) for name in _TABLES}
    summary = {"format": FORMAT, "leakboard": __version__}
    summary |= {name: getattr(result, name) for name in (*_FIGURES, "sound")}
    summary |= further or {}
    without_nan = json.loads(json.dumps(summary), parse_constant=lambda _: None)  # JSON has no NaN.
    files[SUMMARY] = (json.dumps(without_nan, indent=1) + "\n").encode()
    return files


def write_assessment(result: Assessment, path: Path) -> list[str]:
    """Write the tables, `assessment.json` and the page to a folder, and return sentences that the user should see."""
    files = data_files(result)
    with styled():
        roc = render_figure(
            _roc(result), "figures/roc", "The ROC curve of the strongest attack. Higher means more leaks."
        )
    members = result.graphs[result.graphs.member & ~result.graphs.left_out]
    page = render(
        "assessment.html.jinja",
        result=result,
        warnings=[FLAGS[flag] for flag in result.flags],
        exposed=members[:MOST_EXPOSED].drop(columns=["member", "left_out", "score", "attack"]),
        roc=roc,
        downloads=list(files),
        version=__version__,
    )
    has_structures = not set(result.graphs) <= set(GRAPH_COLUMNS)
    notes = Folder(path).write(files | roc.files | {PAGE: page.encode()}, shareable=not has_structures)
    return [*notes, f"Wrote {path / PAGE}."]


def read_assessment(folder: str | Path) -> Assessment:
    """Open the assessment that this or an earlier release wrote.

    Args:
        folder: The folder that was given as `out`.

    Returns:
        The assessment. A figure that its release did not measure is NaN.

    Raises:
        InputError: If the folder holds no whole assessment, or one of a later format.
    """
    try:
        summary = json.loads(Path(folder, SUMMARY).read_bytes())
        if summary["format"] not in range(1, FORMAT + 1):
            raise ValueError("it is of a later format. Upgrade Leakboard")
        tables = {name: _read_csv(Path(folder, f"{name}.csv")) for name in _TABLES}
        if summary["format"] == 1:
            summary |= _lacking_in_format_1(summary, tables["classes"])
        figures = {name: summary[name] for name in _FIGURES if summary.get(name) is not None}
        figures["flags"] = tuple(figures["flags"])
        return Assessment(**figures, **tables)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read an assessment from {folder}: {error}.") from None


def _lacking_in_format_1(summary: dict[str, Any], classes: pd.DataFrame) -> dict[str, Any]:
    """Return `leaks` and the figures of the rare and the worst class, which format 1 had only in its table."""
    added: dict[str, Any] = {"leaks": bool(summary["leakage_lo"] > 0.5 or (classes.leakage_lo > 0.5).any())}
    for name, row in (("rare_class", classes.members.idxmin()), ("worst_class", classes.leakage.fillna(0).idxmax())):
        added[name] = classes["class"][row]
        for column in ("leakage", "leakage_lo", "leakage_hi"):
            added[f"{name}_{column}"] = classes[column][row]
    return added


def _csv(frame: pd.DataFrame) -> bytes:
    return escape_frame(frame).to_csv(index=False, lineterminator="\n", float_format="%.6g").encode()


def _read_csv(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, dtype={"class": str, "label": str}, keep_default_na=False, na_values="")
    if "class" in table:
        table["class"] = table["class"].map(unescape_cell)
    return table


def _roc(result: Assessment) -> Figure:
    curve = result.roc[result.roc.attack == result.worst_attack].sort_values(["fpr", "tpr"])
    figure = Figure((4, 3.6), layout="constrained")
    ax = figure.subplots()
    ax.plot(curve.fpr, curve.tpr, color=COLOURS[0], label=result.worst_attack)
    ax.plot([0, 1], [0, 1], ":", color=GREY, label="guessing")
    ax.set(xlabel="share of non-members accused", ylabel="share of members found", xlim=(0, 1), ylim=(0, 1.01))
    ax.legend(loc="lower right")
    return figure
