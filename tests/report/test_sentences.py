"""What a board says in words, in Markdown and in LaTeX."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.cli.terminal import show_board
from bench.report.figures.overview import overview
from bench.report.findings import findings, overall_findings
from bench.report.latex import latex
from bench.report.markdown import markdown
from bench.report.sections import NO_WEIGHTS_BY_CLASS, sections
from bench.report.values import epsilon_text
from bench.results.board import Results
from bench.results.comparison import compare
from bench.results.files import read_results
from bench.results.names import method_of
from tests.report.made_up import awkward_board, program, records_with_weights
from tests.results.boards import board_of, records_of
from tests.support import ROOT


def with_public_data(records, methods):
    """Flag the records of these methods, and of no others, as having used public data."""
    return [
        replace(record, entry=record.entry | {"flags": "public_data" * (method_of(record.entry["defense"]) in methods)})
        for record in records
    ]


def test_a_leader_with_public_data_is_followed_by_the_best_without():
    entries = {"none": (0.6, 0.9), "lent": (0.6, 0.6), "also_lent": (0.6, 0.7), "own": (0.6, 0.8)}
    records = [record for name in "DE" for record in records_of(entries, dataset=name)]
    text = " ".join(overall_findings(Results(with_public_data(records, ["lent", "also_lent"]))))
    assert "Lent (which uses public data) ranks first" in text
    assert "Without public data, Own ranks first, with 0.25" in text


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
        ({}, r"most on F with GCN\. .* still ahead of no defense: the difference is 0\.62"),
        (
            {"subsample": (0.9, 0.6, 0.58)},
            r"most on D with GCN\. .* not shown to be ahead of Subsample: the difference is 0\.00",
        ),
    ],
)
def test_the_findings_name_the_workload_that_a_lead_rests_on(rivals, expected):
    """`mine` has a protection of 0.5, 0.75 and 0.8, and `subsample` of 0, 0.75 and 0.8."""
    leakages = {"none": (0.9, 0.9, 0.9), "mine": (0.7, 0.6, 0.58)} | rivals
    boards = [records_of({m: (0.6, own[i]) for m, own in leakages.items()}, dataset=d) for i, d in enumerate("DEF")]
    text = " ".join(overall_findings(Results(record for board in boards for record in board)))
    assert "Mine ranks first, with a protection of 0.68" in text and re.search(expected, text)


def test_a_lead_with_public_data_must_also_hold_over_the_baseline_that_has_public_data():
    """`mine` is far ahead of `subsample` everywhere, but ahead of `pseudo_label` only on F."""
    leakages = {"none": [0.9] * 3, "subsample": [0.85] * 3, "mine": [0.6] * 3, "pseudo_label": [0.6, 0.6, 0.9]}
    boards = [records_of({m: (0.6, own[i]) for m, own in leakages.items()}, dataset=d) for i, d in enumerate("DEF")]
    records = with_public_data((record for board in boards for record in board), ["mine", "pseudo_label"])
    text = " ".join(overall_findings(Results(records)))
    assert "Ahead of the baselines: Mine." in text
    assert re.search(r"most on F with GCN\. .* not shown to be ahead of Pseudo label: the difference is 0\.00", text)


def test_the_lead_of_the_first_method_without_public_data_is_also_tested_without_each_workload():
    """`mine` ranks after `student`, and is ahead of `subsample` only on F."""
    leakages = {"none": [0.9] * 3, "student": [0.55] * 3, "mine": [0.7] * 3, "subsample": [0.7, 0.7, 0.9]}
    boards = [records_of({m: (0.6, own[i]) for m, own in leakages.items()}, dataset=d) for i, d in enumerate("DEF")]
    records = with_public_data((record for board in boards for record in board), ["student"])
    text = " ".join(overall_findings(Results(records)))
    assert "The lead of Mine depends most on F with GCN. On the other workloads it is not shown to be ahead" in text


def test_the_findings_leave_out_workloads_of_an_earlier_protocol_and_say_so():
    entries = {"none": (0.6, 0.9)} | {name: (0.6, 0.6 + i / 20) for i, name in enumerate("abcde")}
    earlier = [replace(r, entry=r.entry | {"protocol_version": 1}) for r in records_of(entries, dataset="D")]
    later = [*records_of(entries, dataset="E"), *records_of(dict(list(entries.items())[:3]), dataset="F")]
    text = " ".join(overall_findings(Results(earlier + later)))
    assert "latest protocol: E with GCN and F with GCN." in text
    assert "Kendall" not in text and "depends most" not in text


def test_a_method_that_uses_public_data_is_marked():
    none, own, public = records_of({"none": (0.6, 0.9), "own": (0.6, 0.8), "dmp": (0.6, 0.7)})
    board = Results([none, own, replace(public, entry=public.entry | {"flags": "public_data"})])
    assert board.methods.query("public_data").method.tolist() == ["dmp"]
    tables = markdown(Results([*board.records, *records_of({"none": (0.6, 0.9)}, dataset="E")]))
    assert re.findall(r"\*\*(.*)\*\*\n\n.*\n.*\n\| 1 \| (\w+)", tables) == [
        ("Methods without public data", "Own"),
        ("Methods with public data", "DMP"),
    ]
    assert r"DMP$^\dagger$ &" in latex(board) and r"$^\dagger$Uses public data." in latex(board)


@pytest.mark.parametrize("group", ["task", "class"])
@pytest.mark.parametrize("datasets", ["D", "DE"])
def test_weights_that_give_away_one_class_or_task_are_named_in_every_view(group, datasets, capsys):
    worst = {"probe(c=1)": (0.99, 0.95), "probe(c=2)": (0.8, 0.7)}
    board = Results(record for name in datasets for record in records_with_weights(worst, group=group, dataset=name))
    show_board(board, Path("out"))
    place = " on D with GCN" if len(datasets) > 1 else ""
    finding = f"Probe (c=1){place} leak 0.990 (0.950 to 1.000) for the {group} “binding”, where the overall figure"
    assert finding in " ".join(capsys.readouterr().out.split())
    assert finding in markdown(board)
    assert f"weights leak 0.99 for one {group}" in markdown(board)
    assert f"Leakage of weights, worst {group}" in latex(board)


@pytest.mark.parametrize(("worst", "is_named"), [((0.7, 0.51), True), ((0.69, 0.65), False), ((0.9, 0.5), False)])
def test_a_hidden_leak_is_a_tenth_above_the_overall_figure_with_an_interval_above_chance(worst, is_named):
    [section] = sections(Results(records_with_weights({"probe": worst})))
    assert ("The weights of Probe leak" in " ".join(findings(section))) == is_named


def test_a_hidden_leak_is_named_even_where_nothing_can_be_ranked():
    none, probe = records_with_weights({"probe": (0.99, 0.95)})
    collapsed = replace(none, entry=none.entry | {"flags": "collapsed"})
    for records in ([probe], [collapsed, probe]):
        assert "The weights of Probe leak 0.99" in findings(*sections(Results(records)))[-1]


def test_every_method_with_a_hidden_leak_is_named_and_marked_in_the_overview():
    worst = {f"m{i}": (0.9 + i / 100, 0.8) for i in range(7)} | {"safe": (0.6, 0.55)}
    board = Results(record for name in "DE" for record in records_with_weights(worst, dataset=name))
    [paragraph] = [text for text in overall_findings(board) if text.startswith("Published weights")]
    assert re.findall(r"\b(M\d|Safe)\b", paragraph) == [f"M{i}" for i in range(6, -1, -1)]
    figure, caption = overview(list(sections(board)), {})
    labels = {label.get_text() for label in figure.axes[0].get_yticklabels()}
    assert labels == {"Safe", *(f"M{i} †" for i in range(7))}
    assert "†" in caption


def test_a_comparison_names_the_task_that_the_weights_give_away():
    worst = {"probe(c=1)": (0.7, 0.65), "probe(c=2)": (0.99, 0.95), "safe": (0.602, 0.55)}
    board = Results(records_with_weights(worst))
    lines = [line for line in compare(board, "probe", "safe") if line.startswith("The weights of")]
    assert lines == ["The weights of probe(c=2) leak 0.99 for the task “binding”, where the overall figure is 0.60."]


def test_a_comparison_names_a_flag_once_if_all_entries_of_a_method_have_it():
    entries = {"none": (0.6, 0.9), "lent(share=1)": (0.6, 0.7), "lent(share=0.5)": (0.5, 0.6), "own": (0.6, 0.8)}
    lines = compare(Results(with_public_data(records_of(entries), ["lent"])), "lent", "own")
    assert [line for line in lines if "flagged" in line] == ["lent is flagged: public_data."]
    assert not any("-0.000" in line for line in lines)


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
    text = markdown(board_of({"none": (0.6, 0.8), "a_b(c='<x>|*')": (0.6, 0.7)}))
    assert r"| 1 | a_b(c='\<x\>\|\*') | 0.600 (0.600 to 0.600) | 0.700 (0.700 to 0.700) |" in text


def test_the_latex_table_says_what_an_epsilon_is_worth_and_gives_the_tail_and_the_weights():
    none, *private = records_with_weights({"dp_sgd(epsilon=3)": (0.6, 0.55), "pate(epsilon=900)": (0.6, 0.55)})
    private = [replace(r, entry=r.entry | {"epsilon": e}) for r, e in zip(private, (3.0, 900.0), strict=True)]
    text = latex(Results([none, *private]))
    assert "DP-SGD & 3 &" in text and r"PATE & 900$^\ast$ &" in text
    assert r"$^\ast$An $\varepsilon$ above 8 guarantees nothing." in text
    assert r"TPR at 1\% FPR & Leakage of weights" in text


@pytest.mark.parametrize(
    ("epsilon", "text"),
    [(8.004, "8.01"), (8.0, "8"), (7.996, "8"), (0.1, "0.1"), (0.01231, "0.0124"), (999.5, "1000"), (1234.1, "1235")],
)
def test_epsilon_is_never_rounded_down(epsilon, text):
    assert epsilon_text(epsilon) == text


@pytest.mark.parametrize(("worst", "is_named"), [((0.95, 0.8), True), ((0.95, 0.45), False), ((0.9, 0.8), False)])
def test_the_page_and_a_comparison_agree_on_whether_the_weights_leak_one_task_more(worst, is_named):
    none, probe = records_with_weights({"probe": (0.6, 0.55)})
    figures = dict(zip(["weights_worst_class_leakage", "weights_worst_class_leakage_lo"], worst, strict=True))
    board = Results([replace(none, entry=none.entry | {"weights_worst_class": "binding"} | figures), probe])
    assert ("most about" in " ".join(findings(*sections(board)))) == is_named
    assert ("The weights of none leak" in " ".join(compare(board, "none", "probe"))) == is_named
