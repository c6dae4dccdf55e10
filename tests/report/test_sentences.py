"""What a board says in words, in Markdown and in LaTeX."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.cli.terminal import show_board
from bench.report.figures.overview import overview
from bench.report.findings import findings, overall_findings
from bench.report.index import index
from bench.report.latex import latex
from bench.report.markdown import markdown
from bench.report.sections import NO_WEIGHTS_BY_CLASS, sections
from bench.report.tables import format_cell, method_table
from bench.results.board import Results
from bench.results.comparison import compare
from bench.results.files import read_results
from tests.report.made_up import awkward_board, page_of, program, records_with_weights
from tests.results.boards import board_of, records_of
from tests.support import ROOT


def test_a_leader_with_public_data_is_followed_by_the_best_without():
    entries = {"none": (0.6, 0.9), "lent": (0.6, 0.6), "also_lent": (0.6, 0.7), "own": (0.6, 0.8)}
    records = [record for name in "DE" for record in records_of(entries, dataset=name)]
    flagged = (replace(r, entry=r.entry | {"flags": "public_data" * ("lent" in r.entry["defense"])}) for r in records)
    text = " ".join(overall_findings(Results(flagged)))
    assert "lent (which uses public data) has" in text and "the highest is that of own, 0.25" in text


def test_the_findings_say_how_far_the_order_agrees_between_workloads():
    def records(dataset, order):
        entries = {"none": (0.6, 0.9)} | {name: (0.6, 0.6 + i / 20) for i, name in enumerate(order)}
        return list(records_of(entries, dataset=dataset))

    paragraphs = overall_findings(Results(records("D", "abcde") + records("E", "bacde")))
    assert [text.split()[0] for text in paragraphs] == ["This", "If", "Between"]  # a paragraph for each question
    assert "(Kendall's) of 0.80, where" in paragraphs[-1]  # nine pairs of ten agree, and one does not


@pytest.mark.parametrize(
    ("rivals", "expected"),
    [
        ({}, r"most on F with gcn\. .* still ahead of none: the difference is 0\.62"),
        (
            {"subsample": (0.9, 0.6, 0.58)},
            r"most on D with gcn\. .* not shown to be ahead of subsample: the difference is 0\.00",
        ),
    ],
)
def test_the_findings_name_the_workload_that_a_lead_rests_on(rivals, expected):
    """`mine` has a protection of 0.5, 0.75 and 0.8, and `subsample` of 0, 0.75 and 0.8."""
    leakages = {"none": (0.9, 0.9, 0.9), "mine": (0.7, 0.6, 0.58)} | rivals
    boards = [records_of({m: (0.6, own[i]) for m, own in leakages.items()}, dataset=d) for i, d in enumerate("DEF")]
    text = " ".join(overall_findings(Results(record for board in boards for record in board)))
    assert "mine has the highest protection, 0.68" in text and re.search(expected, text)


def test_the_findings_leave_out_workloads_of_an_earlier_protocol_and_say_so():
    entries = {"none": (0.6, 0.9)} | {name: (0.6, 0.6 + i / 20) for i, name in enumerate("abcde")}
    earlier = [replace(r, entry=r.entry | {"protocol_version": 1}) for r in records_of(entries, dataset="D")]
    later = [*records_of(entries, dataset="E"), *records_of(dict(list(entries.items())[:3]), dataset="F")]
    text = " ".join(overall_findings(Results(earlier + later)))
    assert "latest protocol: E with gcn, F with gcn." in text
    assert "Kendall" not in text and "depends most" not in text


def test_a_method_that_uses_public_data_is_marked():
    none, own, public = records_of({"none": (0.6, 0.9), "own": (0.6, 0.8), "dmp": (0.6, 0.7)})
    board = Results([none, own, replace(public, entry=public.entry | {"flags": "public_data"})])
    assert board.methods.query("public_data").method.tolist() == ["dmp"]
    assert [str(row["method"]) for row in method_table(*sections(board)).rows] == ["dmp (uses public data)", "own"]


@pytest.mark.parametrize("group", ["task", "class"])
@pytest.mark.parametrize("datasets", ["D", "DE"])
def test_weights_that_give_away_one_class_or_task_are_named_in_every_view(group, datasets, capsys):
    worst = {"probe(c=1)": (0.99, 0.95), "probe(c=2)": (0.8, 0.7)}
    board = Results(record for name in datasets for record in records_with_weights(worst, group=group, dataset=name))
    show_board(board, Path("out"))
    views = [" ".join(capsys.readouterr().out.split()), markdown(board), page_of(board)]
    place = " on D with gcn" if len(datasets) > 1 else ""
    finding = f"probe(c=1){place} leak 0.99 (0.95 to 1.00) for {group} binding, where the overall figure is 0.60."
    assert finding in index({"board": board})
    for text in views:
        assert finding in text
        assert f"Weights, worst {group}" in text
        assert f"(0.95 to 1.00, {group} binding)" in text
        # The protection of the weights stands in each section's table of methods, and in the overall one.
        assert text.count(f"but one {group} leaks 0.99") == (3 if len(datasets) > 1 else 1)


@pytest.mark.parametrize(("worst", "is_named"), [((0.7, 0.51), True), ((0.69, 0.65), False), ((0.9, 0.5), False)])
def test_a_hidden_leak_is_a_tenth_above_the_overall_figure_with_an_interval_above_chance(worst, is_named):
    [section] = sections(Results(records_with_weights({"probe": worst})))
    assert ("The weights of probe leak" in " ".join(findings(section))) == is_named


def test_a_hidden_leak_is_named_even_where_nothing_can_be_ranked():
    none, probe = records_with_weights({"probe": (0.99, 0.95)})
    collapsed = replace(none, entry=none.entry | {"flags": "collapsed"})
    for records in ([probe], [collapsed, probe]):
        assert "The weights of probe leak 0.99" in findings(*sections(Results(records)))[-1]


def test_every_method_with_a_hidden_leak_is_named_and_marked_in_the_overview():
    worst = {f"m{i}": (0.9 + i / 100, 0.8) for i in range(7)} | {"safe": (0.6, 0.55)}
    board = Results(record for name in "DE" for record in records_with_weights(worst, dataset=name))
    [paragraph] = [text for text in overall_findings(board) if text.startswith("Published weights")]
    assert re.findall(r"\b(m\d|safe)\b", paragraph) == [f"m{i}" for i in range(6, -1, -1)]
    figure, caption = overview(list(sections(board)), {})
    labels = {label.get_text() for label in figure.axes[0].get_yticklabels()}
    assert labels == {"safe", *(f"m{i} †" for i in range(7))}
    assert "†" in caption


def test_a_comparison_names_the_task_that_the_weights_give_away():
    board = Results(records_with_weights({"probe": (0.99, 0.95), "safe": (0.6, 0.55)}))
    lines = [line for line in compare(board, "probe", "safe") if line.startswith("The weights of")]
    assert lines == ["The weights of probe leak 0.99 for task binding, where the overall figure is 0.60."]


def test_a_board_that_has_only_the_overall_figure_of_the_weights_says_so():
    assert NO_WEIGHTS_BY_CLASS in markdown(read_results(ROOT / "tests" / "release" / "adffe07" / "board"))
    assert NO_WEIGHTS_BY_CLASS not in markdown(Results(records_with_weights({"probe": (0.99, 0.95)})))


def test_latex_is_bold_only_where_the_intervals_separate_the_best():
    def bold(rival):
        board = board_of({"none": (0.6, 0.8), "dp_sgd(epsilon=3)": (0.6, 0.7), "mine": (0.6, rival)})
        return [line.partition(" &")[0] for line in latex(board).splitlines() if "textbf" in line]

    assert bold(0.75) == ["DP-SGD"] and bold(np.array([0.6, 0.8, 0.65, 0.79])) == []


def test_the_latex_table_compiles_and_shows_names_as_text():
    pdflatex, pdftotext = program("pdflatex"), program("pdftotext")
    body = latex(awkward_board())
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(
        [pdflatex, "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], check=True, capture_output=True
    )
    text = subprocess.run([pdftotext, "-layout", "paper.pdf", "-"], check=True, capture_output=True, text=True).stdout
    assert "& 5% #" in text and r"\input [*]" in text and "0.800" in text


def test_markdown_keeps_names_as_text():
    lines = markdown(board_of({"none": (0.6, 0.8), "a_b(c='<x>|*')": (0.6, 0.7)})).splitlines()
    assert lines[4].startswith(r"| 1 | a_b(c='\<x\>\|\*') | 0.33 | 0.600 ± 0.000 | 0.700 (0.70 to 0.70) |")


@pytest.mark.parametrize(
    ("epsilon", "text"),
    [(8.004, "8.01"), (8.0, "8"), (7.996, "8"), (0.1, "0.1"), (0.01231, "0.0124"), (999.5, "1000"), (1234.1, "1235")],
)
def test_epsilon_is_never_rounded_down(epsilon, text):
    assert format_cell(pd.Series({"epsilon": epsilon}), "epsilon").text == text


@pytest.mark.parametrize(("worst", "is_named"), [((0.95, 0.8), True), ((0.95, 0.45), False), ((0.9, 0.8), False)])
def test_the_page_and_a_comparison_agree_on_whether_the_weights_leak_one_task_more(worst, is_named):
    none, probe = records_with_weights({"probe": (0.6, 0.55)})
    figures = dict(zip(["weights_worst_class_leakage", "weights_worst_class_leakage_lo"], worst, strict=True))
    board = Results([replace(none, entry=none.entry | {"weights_worst_class": "binding"} | figures), probe])
    assert ("most about" in " ".join(findings(*sections(board)))) == is_named
    assert ("The weights of none leak" in " ".join(compare(board, "none", "probe"))) == is_named
