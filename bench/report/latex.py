"""The board as tables for a paper: methods by name, and datasets side by side."""

from collections.abc import Sequence

from bench.report.display import shown
from bench.report.findings import clear_method
from bench.report.glossary import paper_name
from bench.report.sections import NO_EDITS, NO_REFERENCES, Section, sections, warnings_of
from bench.results.board import Results

SIDE_BY_SIDE = 2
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


def _columns(section: Section, methods: Sequence[str]) -> dict[str, list[str]]:
    entries, protections = section.best_entries, section.methods.set_index("method")

    def cell(method: str, key: str) -> str:
        source = protections if key == "protection" else entries
        text = _latex_text(str(shown(source.loc[method], key))) if method in source.index else "--"
        return rf"\textbf{{{text}}}" if (key, method) == ("protection", clear_method(section.methods)) else text

    keys = {
        "utility": section.utility_name.removeprefix("test ").replace("accuracy", "Accuracy").replace("²", "$^2$"),
        "leakage": "Leakage",
    }
    keys |= {"rare_class_leakage": "Rarest class"} if entries.rare_class_leakage.notna().any() else {}
    keys |= {"protection": "Protection"} if len(protections) else {}
    return {heading: [cell(method, key) for method in methods] for key, heading in keys.items()}


def _table(some: Sequence[Section]) -> list[str]:
    order = (m for section in some for m in (*section.methods.method, *section.best_entries.index))
    methods = sorted(dict.fromkeys(order), key=lambda method: method != "none")
    blocks = [_columns(section, methods) for section in some]
    titles, rules, at = [""], "", 2
    for section, block in zip(some, blocks, strict=True):
        titles.append(rf"\multicolumn{{{len(block)}}}{{c}}{{{_latex_text(section.title)}}}")
        rules, at = rules + rf"\cmidrule(lr){{{at}-{at + len(block) - 1}}}", at + len(block)
    columns = [["Method", *(_latex_text(paper_name(method)) for method in methods)]]
    columns += [[heading, *cells] for block in blocks for heading, cells in block.items()]
    headings, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    caption = (
        "Utility and leakage (the AUC of the strongest membership inference attack) of each method's best ranked "
        "setting, with 95% intervals. Protection is the share of the leak that a method removes at equal utility. "
        "Bold marks the best only where paired intervals separate it from the rest."
    )
    warnings = warnings_of(some)
    caption += " Only attacks with one shadow model were run." * (NO_REFERENCES in warnings)
    caption += " No attack on edited graphs was run." * (NO_EDITS in warnings)
    return [
        *(r"\begin{table*}", r"\centering", rf"\caption{{{_latex_text(caption)}}}"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}",
        *(r"\toprule", " & ".join(titles) + r" \\", rules, headings, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}}", r"\end{table*}"),
    ]


def latex(results: Results) -> str:
    """A table for each model, unless all sections fit in one."""
    every = list(sections(results))
    models = dict.fromkeys(section.model for section in every)
    groups = [every] if len(every) <= SIDE_BY_SIDE else [[s for s in every if s.model == model] for model in models]
    parts = (group[start : start + SIDE_BY_SIDE] for group in groups for start in range(0, len(group), SIDE_BY_SIDE))
    return (
        "\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *(line for part in parts for line in _table(part))])
        + "\n"
    )
