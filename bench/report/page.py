"""The page, with its figures as files and the board as Markdown and LaTeX."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bench.report import display
from bench.report.drawing import Drawn, board_figure, section_figures, styled
from bench.report.figures.style import MOST_ENTRIES, looks_of
from bench.report.findings import board_findings, findings
from bench.report.glossary import summary_of
from bench.report.latex import latex
from bench.report.sections import Section, sections, warnings_of
from bench.results.board import Results
from bench.results.columns import FLAGS
from bench.results.methods import BASELINES
from bench.results.names import method_of, names_in

PAGE = "report.html"
MOST_BYTES = 2_900_000
"""Figures that would take the page past this are linked, and not shown."""
MOST_OPENED = 150
"""The entries of a page that open to their attacks and classes."""

_LOADER = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
_TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, trim_blocks=True, lstrip_blocks=True)
_TEMPLATES.filters["rate"] = lambda value: "" if pd.isna(value) else f"{value:.3f}"


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def one_command(commands: Sequence[str]) -> str:
    """The runs that a board came from, joined so that each adds its entries to one folder."""
    if len(commands) == 1:
        return commands[0]
    in_python = [f"{text[:-1]}, update=True, out='board')" for text in commands if text.startswith("bench.")]
    in_shell = [f"{text} --update --out board" for text in commands if not text.startswith("bench.")]
    return " &&\n".join(in_shell + [shlex.join(["python", "-c", f"import bench; {text}"]) for text in in_python])


def _beside_none(frame: pd.DataFrame, spec: str, key: str) -> Iterator[tuple[pd.Series, pd.Series | None]]:
    own, none = (frame[frame.defense == name].set_index(key, drop=False) for name in (spec, "none"))
    return ((row, none.loc[name] if name in none.index else None) for name, row in own.iterrows())


def _opened(section: Section, count: int) -> dict[str, dict[str, Any]]:
    attacks = section.attacks.loc[(section.attacks.auc - 0.5).abs().sort_values(ascending=False, kind="stable").index]
    classes, at_risk = section.rows_of("classes"), section.rows_of("at_risk")
    return {
        spec: {
            "attacks": list(_beside_none(attacks, spec, "attack"))[:MOST_ENTRIES],
            "classes": list(_beside_none(classes, spec, "class"))[:MOST_ENTRIES],
            "at_risk": at_risk[(at_risk.defense == spec) & at_risk.line.notna()][:5].to_dict("records"),
        }
        for spec in section.measured.index[:count]
    }


def _page(results: Results, every: Sequence[Section], tables: Collection[str], **figures: Any) -> str:
    board, about = results.leaderboard, results.about
    attacks = dict(zip(results.attacks.attack.map(method_of), results.attacks.itertuples(), strict=True))
    flags = {flag for text in board["flags"] for flag in text.split()}
    return render(
        "board.html.jinja",
        about=about,
        every=every,
        finding=board_findings(every),
        overall=display.overall_table(results),
        warnings=warnings_of(every),
        findings=findings,
        display=display,
        one_command=one_command,
        opened={section: _opened(section, max(MOST_OPENED // len(every), 1)) for section in every[:MOST_OPENED]},
        methods=list(dict.fromkeys(method for section in every for method in section.best_entries.index))[
            :MOST_ENTRIES
        ],
        baselines=BASELINES,
        defenses={name: summary_of(name, about) for spec in board.defense for name in names_in(spec)},
        attacks={name: (summary_of(name, about), row) for name, row in attacks.items()},
        flags={flag: meaning for flag, meaning in FLAGS.items() if flag in flags},
        downloads=[
            *sorted(tables, key=lambda name: (name != "leaderboard.csv", name)),
            "leaderboard.tex",
            "leaderboard.md",
        ],
        versions=sorted(set(board.version) - {""}),
        **figures,
    )


def _fitting(figures: Sequence[Drawn], room: int) -> Iterator[str]:
    for figure in figures:
        if len(figure.address) + 500 < room:
            room -= len(figure.address) + 500
            yield figure.path


def report_files(
    results: Results, tables: Collection[str], *, drawn: bool = True, brief: bool = False
) -> dict[str, bytes]:
    """By path within the output folder. `tables` are the files that the page links to."""
    every, looks = list(sections(results)), looks_of(results.leaderboard.defense.map(method_of))
    with styled():
        lead = board_figure(every, looks, brief) if drawn else None
        figures = {section: list(section_figures(section, looks, brief)) if drawn else [] for section in every}
    by_weight = sorted(
        ((place, figure) for own in figures.values() for place, figure in enumerate(own)), key=lambda p: p[0]
    )
    ordered = ([lead] if lead else []) + [figure for _, figure in by_weight]
    page = _page(results, every, tables, lead=lead, figures=figures, embedded={figure.path for figure in ordered})
    if (excess := len(page.encode()) - MOST_BYTES) > 0:
        room = sum(len(figure.address) for figure in ordered) - excess
        page = _page(results, every, tables, lead=lead, figures=figures, embedded=set(_fitting(ordered, room)))
    texts = {PAGE: page, "leaderboard.md": display.markdown(results), "leaderboard.tex": latex(results)}
    files = {path: content for figure in ordered for path, content in figure.files.items()}
    return files | {path: text.encode() for path, text in texts.items()}
