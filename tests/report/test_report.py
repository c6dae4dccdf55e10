import html
import math
import os
import re
import shlex
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pytest
from matplotlib.colors import to_rgb
from playwright.sync_api import sync_playwright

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
from tests.report.made_up import AWKWARD, awkward_board, page_of, program
from tests.results.boards import board_of, records_of
from tests.support import ROOT, cli, registry, run


def test_a_run_writes_every_figure_and_report_redraws_them_from_the_records(toy):
    attacks = ["gap", "glo_mia(scaler=[0.5, 2], perturbations=3)"]
    run(toy, defenses=["dropout(p=[0.1, 0.5])"], attacks=attacks, epochs=40, out="out")
    assert set(os.listdir("out/figures")) == {
        f"TOY-gcn-{kind}.{suffix}" for kind in SECTION_FIGURES for suffix in ("png", "pdf")
    }
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    for name in ("report.html", "leaderboard.tex", "figures/TOY-gcn-scores.pdf"):
        Path("out", name).unlink()
    assert cli("report", "out") == 0
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    Output(folder := tmp_path_factory.mktemp("page")).save(lambda _: awkward_board().records)
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def opened(browser, address, **options):
    page = browser.new_page(offline=True, **options)
    page.goto(address)
    return page


def names(page):
    return page.locator("table.entries > tbody:visible > tr > th.name").all_inner_texts()


@pytest.mark.xdist_group("browser")
class TestThePage:
    def test_it_works_offline_and_shows_names_as_text(self, browser, address):
        page, events = browser.new_page(offline=True), []
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(address)
        assert page.inner_text(".finding b") == f"{AWKWARD}, gcn."
        assert f"odd(text='{AWKWARD}')" in names(page)
        assert page.evaluate("document.images.length > 4 && [...document.images].every(i => i.naturalWidth > 0)")
        assert events == [address]

    def test_it_says_what_it_is_leads_with_methods_and_links_to_files_that_exist(self, browser, address):
        page = opened(browser, address)
        weak, unedited, served = page.locator(".warning").all_inner_texts()
        assert "membership inference" in page.inner_text("main > p") and "weak attacks" in weak
        assert "edited graphs" in unedited and "had the weights" in served
        assert page.locator("table").first.get_attribute("class") == "methods"
        links = page.eval_on_selector_all("a:not([href^='#'])", "links => links.map(link => link.pathname)")
        assert len(links) > 10 and all(Path(link).is_file() for link in links)

    def test_the_keyboard_alone_sorts_opens_an_entry_and_filters(self, browser, address):
        page = opened(browser, address)
        entries = page.locator("table.entries")
        entries.get_by_role("button", name="Leakage").press("Enter")
        assert names(page)[0] == "decay(s=9)"
        page.keyboard.press("Enter")
        assert names(page)[0] == "none"
        entries.get_by_role("button", name="decay(s=6)").press("Space")
        assert page.locator(".more:visible td").all_inner_texts()[1:4] == ["loss", "0.600 ± 0.000", "0.800"]
        page.get_by_label("Filter").press_sequentially("S=3")
        assert names(page) == ["decay(s=3)"]

    def test_the_filter_takes_several_names_in_any_spelling_and_says_when_none_fits(self, browser, address):
        page = opened(browser, address)
        page.get_by_label("Filter").fill("gcn NO-NE s=3")
        assert sorted(names(page)) == ["decay(s=3)", "none"] and not page.get_by_role("status").inner_text()
        page.get_by_label("Filter").fill("unheard")
        assert not names(page) and page.get_by_role("status").inner_text() == "Nothing matches."

    def test_on_a_phone_the_names_stay_in_view_and_only_tables_scroll(self, browser, address):
        page = opened(browser, address, viewport={"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.get_by_role("region", name="Entries").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
        assert 0 <= page.locator("table.entries tbody th.name").first.bounding_box()["x"] < 40
        assert page.locator("figure img").first.bounding_box()["width"] > 330  # 8 pt text is then 9 px or more

    def test_headings_stay_in_view_and_no_name_breaks_within_a_number(self, browser, address):
        page = opened(browser, address, viewport={"width": 375, "height": 400})
        box = page.get_by_role("region", name="Entries")
        assert box.evaluate("box => (box.scrollTop = 200, box.scrollTop)") == 200
        assert box.locator("thead").first.bounding_box()["y"] == pytest.approx(box.bounding_box()["y"], abs=1)
        lines = page.evaluate("""[...document.querySelectorAll('.name button')].flatMap(name => [...name.childNodes])
            .filter(node => /^[0-9.]+\\)$/.test(node.textContent))
            .map(node => { const span = new Range(); span.selectNode(node); return span.getClientRects().length })""")
        assert lines == [1] * 10

    @pytest.mark.parametrize("board", ["defenses", "molecules", "core", "paper"])
    def test_the_summary_of_a_published_board_fits_a_laptop_and_can_be_filtered(self, browser, board):
        address = (ROOT / "leaderboards" / board / "report.html").as_uri()
        page = opened(browser, address, viewport={"width": 1280, "height": 720})
        assert page.get_by_role("region", name="Summary").evaluate("box => box.scrollWidth <= box.clientWidth")
        page.get_by_label("Filter").fill({"molecules": "none HIV", "defenses": "none Letter"}.get(board, "none DD gcn"))
        assert page.locator("table.across td:visible").count() == 1
        assert page.locator("table.across thead th:visible").count() == 2

    def test_it_has_a_dark_mode(self, browser, address):
        paper = "getComputedStyle(document.body).backgroundColor"
        colours = [opened(browser, address, color_scheme=scheme).evaluate(paper) for scheme in ("light", "dark")]
        assert colours == ["rgb(255, 255, 255)", "rgb(18, 18, 18)"]

    def test_print_keeps_every_column(self, browser, address):
        page = opened(browser, address, viewport={"width": 700, "height": 1000})  # A4 within its margins
        page.emulate_media(media="print")
        assert page.evaluate("[...document.querySelectorAll('table')].every(table => table.offsetWidth <= 700)")


@pytest.mark.parametrize(("attacks", "warned"), [(["loss", "stacked"], True), (["loss", "contrast(copies=1)"], False)])
def test_a_board_without_attacks_on_edits_says_so(toy, undrawn, attacks, warned):
    """`stacked` learns from many signals, but asks only about unchanged graphs."""
    results = run(toy, attacks=attacks)
    assert set(map(method_of, results.attacks.attack)) >= set(map(method_of, attacks))
    for text in (markdown(results), latex(results), page_of(results), index({"board": results})):
        assert ("No attack on edited graphs" in text) == warned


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
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"m{i}" for i in range(8, 0, -1)]
    assert ax.collections[-1].get_offsets()[:, 0].tolist() == pytest.approx([i / 8 for i in range(8, 0, -1)])


def test_the_command_on_a_merged_board_makes_that_board_again(toy, undrawn):
    for name in ("dropout", "label_only"):
        settings = ["--dataset", toy, "--rounds", 1, "--epochs", 2, "--attack", "gap", "--jobs", 0]
        assert cli("run", *settings, "--defense", name, "--out", name) == 0
    assert cli("merge", "dropout", "label_only", "--out", "merged") == 0
    [command] = re.findall(r'<pre id="command">(.*?)</pre>', Path("merged/report.html").read_text(), re.S)
    for part in html.unescape(command).split("&&"):
        assert cli(*shlex.split(part)[1:], "--jobs", 0, "--data-dir", Path(toy).parent) == 0
    assert Path("board/leaderboard.csv").read_text() == Path("merged/leaderboard.csv").read_text()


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
    assert "<i>Noisy &lt;SGD&gt; &amp; co</i> (Doe, 2020)." in page_of(board)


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


def test_the_front_page_says_beside_a_winner_how_it_does_on_the_other_boards():
    won = board_of({"none": (0.6, 0.9), "a": (0.6, 0.6), "b": (0.6, 0.88), "c": (0.6, 0.89)})
    weak, lost = ({"none": (0.6, 0.9), "a": entry} for entry in [(0.6, 0.8), (0.2, 0.5)])
    others = {"fair": board_of(weak, dataset="E"), "lost": board_of(lost, dataset="F")}
    first, *_, last = index({"won": won} | others).split("<h2>")[1:]
    sentence = r"On the other boards, a has a protection of 0.00 \(.*?\) on F with gcn, 0.25 \(.*?\) on E with gcn\."
    assert re.search(sentence, first) and "other boards" not in last + index({"won": won})


def drawn_sweep(aucs, utilities=(0.6, 0.5)):
    """The panel of a sweep over two settings. `aucs` has each attack's figure, which is also its accuracy."""
    entries = {f"decay(s={s})": (0.6, aucs) for s in (1, 2)}
    [section] = sections(board_of(entries, params={f"decay(s={s})": {"s": s} for s in (1, 2)}))
    for column in ("utility", "utility_lo", "utility_hi"):
        section.measured[column] = utilities
    return defense_sweeps(section, {}).axes[0]


def test_a_sweep_draws_the_most_accurate_glo_mia_whatever_its_parameters():
    ax = drawn_sweep({"loss": 0.9, "glo_mia(perturbations=100)": 0.6, "glo_mia(perturbations=300)": 0.7})
    [bars] = [bars for bars in ax.containers if bars.get_label() == "glo_mia accuracy"]
    assert list(bars.lines[0].get_ydata()) == pytest.approx([0.7, 0.7])


def test_a_sweep_shows_a_negative_utility():
    assert drawn_sweep(0.6).get_ylim() == (0, 1.03)
    assert drawn_sweep(0.6, utilities=(0.6, -0.4)).get_ylim()[0] < -0.4
