"""The board's main columns as text, for the terminal, the page, Markdown and LaTeX."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from bench.results.ranking import utility_limit


class Shown(NamedTuple):
    text: str
    value: float | str
    """To sort by."""
    spread: str = ""
    """Half the width of the interval."""


_HEADINGS = {
    "rank": "Rank",
    "defense": "Defense",
    "test_acc": "Test accuracy",
    "leakage": "Leakage (AUC)",
    "worst_attack": "Worst attack",
    "label_only_leakage": "Labels only",
    "tpr_at_1pct_fpr": "TPR at 1% FPR",
    "canary_auc": "Canary AUC",
    "epsilon": "Epsilon",
    "flags": "Flags",
}
_TEXT = ("defense", "worst_attack", "flags")


@dataclass(frozen=True)
class Section:
    """The entries of one dataset and model, in rank order."""

    dataset: str
    model: str
    board: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.model}"

    @property
    def limit(self) -> float:
        """The accuracy that an entry may lose; NaN if `none` was not measured."""
        none = self.board[(self.board.defense == "none") & self.board.test_acc.notna()]
        return utility_limit(none.test_acc.iloc[0], none.majority_acc.iloc[0]) if len(none) else float("nan")

    @property
    def caption(self) -> str:
        first = self.board.iloc[0]
        return (
            f"{self.board.n_models.max()} targets an entry, with 95% intervals. Accuracy of the majority class: "
            f"{first.majority_acc:.3f}; from the node count alone: {first.size_acc:.3f}."
        )

    @property
    def columns(self) -> list[str]:
        """Without those that are empty for every entry."""
        filled = (self.board.notna() & (self.board.astype(str) != "")).any()
        return [key for key in _HEADINGS if filled[key] or key in ("rank", "test_acc", "leakage")]

    @property
    def headings(self) -> list[tuple[str, bool]]:
        """Each with whether its column holds text."""
        return [(_HEADINGS[key], key in _TEXT) for key in self.columns]

    @property
    def rows(self) -> list[list[Shown]]:
        columns = self.columns
        return [[_shown(row, key) for key in columns] for _, row in self.board.iterrows()]


def _shown(row: pd.Series, key: str) -> Shown:
    value = row[key]
    if key in _TEXT or pd.isna(value):
        text = value if key in _TEXT else ""
        return Shown(text, text)
    if key in ("rank", "epsilon"):
        return Shown(f"{value:.3g}" if value < 1000 else f"{value:.0f}", value)
    half = max(row.get(f"{key}_hi", pd.NA) - value, value - row[f"{key}_lo"]) if f"{key}_lo" in row else None
    return Shown(f"{value:.3f}", value, "" if pd.isna(half) else f"{half:.3f}")


def sections(board: pd.DataFrame) -> Iterator[Section]:
    for (dataset, model), group in board.groupby(["dataset", "model"], sort=False):
        yield Section(dataset, model, group.sort_values("rank", kind="stable"))


def as_text(shown: Shown) -> str:
    return f"{shown.text} ± {shown.spread}" if shown.spread else shown.text


def _markdown_text(text: str) -> str:
    """An underscore within a word means nothing to Markdown, and is left as it is."""
    return re.sub(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown(board: pd.DataFrame) -> str:
    parts = []
    for section in sections(board):
        rows = [
            [heading for heading, _ in section.headings],
            [":--" if is_text else "--:" for _, is_text in section.headings],
            *([_markdown_text(as_text(shown)) for shown in row] for row in section.rows),
        ]
        body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        parts.append(f"## {_markdown_text(section.title)}\n\n{body}\n{section.caption}\n")
    return "\n".join(parts)


_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def latex(board: pd.DataFrame) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for section in sections(board):
        headings, *rows = (
            " & ".join(map(_latex_text, row)) + r" \\"
            for row in ([heading for heading, _ in section.headings], *(map(as_text, row) for row in section.rows))
        )
        lines += [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{_latex_text(f'{section.title}. {section.caption}')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('l' if is_text else 'r' for _, is_text in section.headings)}}}",
            *(r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"
