"""The files of a report, and the figures among them."""

import html
import math
import os
import re
import shlex
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from bench import Defense
from bench.plugins.description import titles_and_sources
from bench.report.drawing import SECTION_FIGURES
from bench.report.figures.overview import overview
from bench.report.figures.parameters import defense_sweeps
from bench.report.figures.style import looks_of
from bench.report.index import index
from bench.report.latex import latex
from bench.report.markdown import markdown
from bench.report.output import Output
from bench.report.sections import sections
from bench.report.sweeps import Sweep, find_sweeps
from bench.results.board import Results
from bench.results.names import method_of
from tests.report.made_up import page_of
from tests.results.boards import board_of, records_of
from tests.support import cli, registry, run


def test_a_run_writes_every_figure_and_report_redraws_them_from_the_records(toy):
    attacks = ["gap", "glo_mia(scaler=[0.5, 2], perturbations=3)"]
    run(toy, defenses=["dropout(p=[0.1, 0.5])"], attacks=attacks, epochs=40, out="out")
    assert set(os.listdir("out/figures")) == {
        f"TOY-gcn-{kind}.{suffix}" for kind in SECTION_FIGURES for suffix in ("png", "pdf")
    }
    assert Path("out/report.html").read_text().count('src="data:image/png') == len(SECTION_FIGURES)
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    for name in ("report.html", "leaderboard.tex", "methods/dropout.html", "figures/TOY-gcn-scores.pdf"):
        Path("out", name).unlink()
    assert cli("report", "out") == 0
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


@pytest.mark.parametrize(("attacks", "warned"), [(["loss", "stacked"], True), (["loss", "contrast(copies=1)"], False)])
def test_a_board_without_attacks_on_edits_says_so(toy, undrawn, attacks, warned):
    """`stacked` learns from many signals, but asks only about unchanged graphs."""
    results = run(toy, attacks=attacks)
    assert set(map(method_of, results.attacks.attack)) >= set(map(method_of, attacks))
    for text in (markdown(results), latex(results), page_of(results), index({"board": results})):
        assert ("No attack on edited graphs" in text) == warned


def test_a_figure_with_too_little_room_shows_the_best_entry_of_the_best_methods_and_no_defense():
    entries = {"none": (0.6, 0.9), "a(x=1)": (0.6, 0.6), "a(x=2)": (0.6, 0.65), "b": (0.6, 0.7), "c": (0.6, 0.8)}
    [section] = sections(board_of(entries))
    assert section.leading_entries(5) == ["a(x=1)", "a(x=2)", "b", "c", "none"]
    assert section.leading_entries(3) == ["a(x=1)", "b", "none"]


def test_a_method_keeps_its_look_on_every_board():
    one, other = looks_of(["dropout", "mine", "none"]), looks_of(["theirs", "mine", "selena", "dropout"])
    assert (one["dropout"], one["mine"]) == (other["dropout"], other["mine"])
    looks = looks_of([*registry().defenses, "mine", "theirs"])
    assert len({look["color"] for look in looks.values()}) == len(looks)


def test_built_in_methods_with_one_marker_differ_plainly_in_colour():
    for one, other in combinations(looks_of(registry().defenses).values(), 2):
        assert one["marker"] != other["marker"] or math.dist(to_rgb(one["color"]), to_rgb(other["color"])) > 0.4


def test_a_board_of_many_methods_leads_with_their_overall_protection():
    entries = {"none": (0.6, 0.9)} | {f"m{i}": (0.6, 0.9 - i / 20) for i in range(1, 9)}
    board_sections = list(sections(Results(record for name in "DE" for record in records_of(entries, dataset=name))))
    [ax] = overview(board_sections, {})[0].axes
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"M{i}" for i in range(8, 0, -1)]
    assert ax.collections[-1].get_offsets()[:, 0].tolist() == pytest.approx([i / 8 for i in range(8, 0, -1)])


def test_the_command_on_a_merged_board_makes_that_board_again(toy, undrawn):
    for name in ("dropout", "label_only"):
        settings = ["--dataset", toy, "--rounds", 1, "--epochs", 2, "--attack", "gap", "--jobs", 0]
        assert cli("run", *settings, "--defense", name, "--out", name) == 0
    assert cli("merge", "dropout", "label_only", "--out", "merged") == 0
    run_command_of("merged/report.html", toy)
    assert Path("board/leaderboard.csv").read_text() == Path("merged/leaderboard.csv").read_text()


def test_the_command_on_a_methods_page_measures_just_that_method_again(toy, undrawn):
    settings = ["--dataset", toy, "--rounds", 1, "--epochs", 2, "--attack", "gap", "--jobs", 0]
    assert cli("run", *settings, "--defense", "dropout(p=[0.1, 0.2])", "--defense", "label_only", "--out", "all") == 0
    run_command_of("all/methods/dropout.html", toy, "--out", "again")
    whole = pd.read_csv("all/leaderboard.csv", index_col="defense")[["utility", "leakage"]]
    again = pd.read_csv("again/leaderboard.csv", index_col="defense")[["utility", "leakage"]]
    pd.testing.assert_frame_equal(again, whole.drop("label_only"), check_like=True)


def run_command_of(page, toy, *further_flags):
    [command] = re.findall(r'<pre id="command">(.*?)</pre>', Path(page).read_text(), re.S)
    for part in html.unescape(command).split("&&"):
        assert cli(*shlex.split(part)[1:], "--jobs", 0, "--data-dir", Path(toy).parent, *further_flags) == 0


def test_a_brief_board_lacks_only_tables_that_a_merge_writes_again(toy, undrawn):
    assert cli("run", "--dataset", toy, "--rounds=1", "--epochs=2", "--attack=loss", "--jobs=0", "--out=board") == 0
    runs = Path("board/runs.csv").read_text()
    assert cli("merge", "board", "--out=board", "--brief") == 0
    assert not Path("board/runs.csv").exists() and not Path("board/replaced").exists()
    assert not any("runs.csv" in Path("board", name).read_text() for name in ("report.html", "datapackage.json"))
    assert cli("merge", "board", "--out=whole") == 0 and Path("whole/runs.csv").read_text() == runs


def test_a_brief_board_has_no_pdf_and_links_to_none(tmp_path):
    records = list(records_of({"none": (0.6, 0.9)}))
    for brief, suffixes in ((False, {".pdf", ".png"}), (True, {".png"})):
        Output(tmp_path, brief=brief).save(lambda _: records)
        linked = {
            tmp_path / name for name in re.findall(r'href="(figures/.*?)"', (tmp_path / "report.html").read_text())
        }
        assert linked == set(tmp_path.glob("figures/*")) and {path.suffix for path in linked} == suffixes


def test_a_defense_is_shown_with_the_title_and_source_in_its_record():
    about = {"titles": {"dp_sgd": "Noisy <SGD> & co", "my_idea": "my_idea"}, "sources": {"dp_sgd": "Doe, 2020"}}
    board = board_of({"none": (0.6, 0.9), "dp_sgd + my_idea": (0.6, 0.7)}, about=about)
    assert r"Noisy \textless{}SGD\textgreater{} \& co + My idea &" in latex(board)
    assert "Noisy &lt;SGD&gt; &amp; co + My idea</a> <cite>Doe, 2020</cite>" in page_of(board)


def test_a_parameter_named_title_or_source_is_not_taken_for_a_description():
    @dataclass(frozen=True)
    class Odd(Defense):
        name = "odd"
        title: str = "a value"
        source: str = "a/secret/path"

    described = titles_and_sources([Odd(), registry().defenses["dropout"].cls()])
    assert described["titles"] == {"odd": "odd", "dropout": "Dropout"}
    assert described["sources"] == {"odd": "", "dropout": "Srivastava et al., 2014"}


def test_a_sweep_is_the_settings_that_differ_in_one_number():
    entries = {
        "a(x=2)": '{"x": 2, "y": 0}',
        "a": '{"x": 1, "y": 0}',
        "a(x=3, y=1)": '{"x": 3, "y": 1}',
        "b": '{"x": 5, "y": 0}',
    }
    assert find_sweeps(entries.items()) == [Sweep("a", "x", [(1, "a"), (2, "a(x=2)")])]


def drawn_sweep(aucs, utilities=(0.6, 0.5)):
    """The panel of a sweep over two settings. `aucs` has each attack's figure, which is also its accuracy."""
    entries = {f"decay(s={s})": (0.6, aucs) for s in (1, 2)}
    [section] = sections(board_of(entries, params={f"decay(s={s})": {"s": s} for s in (1, 2)}))
    for column in ("utility", "utility_lo", "utility_hi"):
        section.measured[column] = utilities
    return defense_sweeps(section, {}, 40).axes[0]


def test_a_sweep_draws_the_most_accurate_glo_mia_whatever_its_parameters():
    ax = drawn_sweep({"loss": 0.9, "glo_mia(perturbations=100)": 0.6, "glo_mia(perturbations=300)": 0.7})
    [bars] = [bars for bars in ax.containers if bars.get_label() == "GLO-MIA's accuracy"]
    assert list(bars.lines[0].get_ydata()) == pytest.approx([0.7, 0.7])


def test_a_sweep_shows_a_negative_utility():
    assert drawn_sweep(0.6).get_ylim() == (0, 1.03)
    assert drawn_sweep(0.6, utilities=(0.6, -0.4)).get_ylim()[0] < -0.4
