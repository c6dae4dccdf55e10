"""The pages in a real browser: on a laptop and a phone, in the dark, on paper, and by keyboard."""

import pytest
from playwright.sync_api import sync_playwright

from bench.report.index import index
from bench.report.output import Output
from tests.report.made_up import AWKWARD, awkward_board, flagship, flagship_pages, program
from tests.support import ROOT

pytestmark = pytest.mark.xdist_group("browser")
LAPTOP = {"width": 1280, "height": 720}
PHONE = {"width": 375, "height": 700}
EACH_KIND_OF_PAGE = ["index.html", "board/report.html", "board/workloads/HIV-gcn.html", "board/methods/odd.html"]
ALL_METHODS = ["Noisy student", "Weight decay", "RelaxLoss", "DP-SGD", "Partial", "No defense", AWKWARD, "Useless"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A front page, the board that it shows, and a board of one workload with its figures."""
    folder = tmp_path_factory.mktemp("site")
    for path, text in flagship_pages().items():
        (folder / "board" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "board" / path).write_text(text)
    (folder / "index.html").write_text(index({"board": flagship()}))
    Output(folder / "one", brief=True).save(lambda _: awkward_board().records)
    return folder


@pytest.fixture(scope="module")
def tab():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path).new_page(offline=True)


@pytest.fixture
def visit(tab, folder):
    """Opens a page. All tests share one tab, since a new one takes a second, and none may meet a script's error."""
    errors = []

    def note_error(error):
        errors.append(error)

    def open_page(path, size=LAPTOP, color_scheme="light", media="screen"):
        tab.set_viewport_size(size)
        tab.emulate_media(color_scheme=color_scheme, media=media)
        tab.goto((folder / path).as_uri())
        return tab

    tab.on("pageerror", note_error)
    yield open_page
    tab.remove_listener("pageerror", note_error)
    assert errors == []


def methods(page):
    return page.locator(".ranking tbody .method > :first-child:visible").all_inner_texts()


def entries(page):
    return page.locator(".entries > tbody:visible > tr > th.name").all_inner_texts()


def test_a_boards_page_needs_no_other_file_and_shows_names_as_text(visit, tab, folder):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    page = visit("one/report.html")
    assert f"Measured on {AWKWARD} with GCN." in page.inner_text(".lead + .caption")
    assert f"Odd\ntext='{AWKWARD}'" in entries(page)
    assert page.evaluate("document.images.length == 2 && [...document.images].every(i => i.naturalWidth > 0)")
    assert [url for url in requests if not url.startswith("data:")] == [(folder / "one/report.html").as_uri()]
    earlier, weak, unedited, served = page.locator(".warning[role=note]").all_inner_texts()
    assert "earlier version" in earlier
    assert "weak attacks" in weak
    assert "edited graphs" in unedited
    assert "had the weights" in served


def test_the_keyboard_alone_switches_the_track_and_the_division(visit):
    page = visit("index.html")
    assert methods(page) == ALL_METHODS
    page.get_by_label("Served answers").focus()
    page.keyboard.press("ArrowRight")
    assert methods(page)[:2] == ["Weight decay", "Noisy student"]
    assert "of the weights" in page.locator(".card svg:visible").first.text_content()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert "Noisy student" not in methods(page)
    assert page.locator(".ranking tbody .rank:visible").all_inner_texts()[:3] == ["1", "2", "3"]
    page.keyboard.press("ArrowRight")
    assert methods(page) == ["Noisy student", "No defense"]
    assert page.locator(".ranking tbody .rank:visible").first.inner_text() == "1"


def test_the_keyboard_alone_sorts_opens_an_entry_and_filters(visit):
    page = visit("one/report.html")
    page.locator(".entries").get_by_role("button", name="Leakage").press("Enter")
    assert entries(page)[0] == "Decay\ns=9"
    page.keyboard.press("Enter")
    assert entries(page)[0] == "No defense"
    page.locator(".entries th.name", has_text="s=6").get_by_role("button").press("Space")
    assert page.locator(".more:visible table td").all_inner_texts()[:3] == ["Loss", "0.600 (0.600 to 0.600)", "0.800"]
    page.get_by_label("Filter").press_sequentially("S=3")
    assert entries(page) == ["Decay\ns=3"]


def test_the_filter_matches_two_word_names_published_names_authors_and_datasets(visit):
    page = visit("board/report.html")
    expected = {
        "weight decay": ["Weight decay"],
        "weight_decay": ["Weight decay"],
        "relax loss": ["RelaxLoss"],
        "DP-SGD": ["DP-SGD"],
        "abadi": ["DP-SGD"],
        "muller": ["Noisy student"],
        "dpsgd, relaxloss": ["RelaxLoss", "DP-SGD"],
        "hiv": ALL_METHODS,
        "noisy student on HIV with GCN": ["Noisy student"],
    }
    for words, names in expected.items():
        page.get_by_label("Filter").fill(words)
        assert methods(page) == names, words
    assert page.locator(".card:visible h3").all_inner_texts() == ["HIV with GCN"]
    assert page.locator(".heat td:visible").all_inner_texts() == ["0.75"]
    assert page.get_by_role("status").get_by_role("link").get_attribute("href").startswith("workloads/HIV-gcn.html")
    page.get_by_label("Filter").fill("unheard")
    assert methods(page) == []
    assert page.get_by_role("status").inner_text() == "Nothing matches."


def test_a_reader_gets_from_the_front_page_to_a_method_to_its_open_entry_and_back(visit):
    page = visit("index.html")
    page.get_by_role("link", name="Weight decay").press("Enter")
    page.wait_for_url("**/weight_decay.html")
    page.get_by_role("link", name="Its defaults").first.press("Enter")
    page.wait_for_url("**/HIV-gcn.html#*")
    assert page.locator("tbody:has(> .more:visible) th.name button").all_inner_texts() == ["Weight decay"]
    page.get_by_role("link", name="Back to the board").press("Enter")
    page.wait_for_url("**/board/report.html")


def test_a_plot_labels_five_methods_and_shows_another_on_request(visit):
    page = visit("board/workloads/HIV-gcn.html")
    labels = page.locator(".curve:not(.undefended) text:visible")
    assert labels.count() == 5
    page.get_by_role("checkbox", name="Useless").press("Space")
    assert labels.all_text_contents()[5:] == ["Useless"]


@pytest.mark.parametrize("path", [*EACH_KIND_OF_PAGE, "one/report.html"])
def test_on_a_phone_no_page_scrolls_sideways_and_marks_and_plots_stay_in_sight(visit, path):
    page = visit(path, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.evaluate("document.querySelectorAll('img[onerror]').length") == 0
    marks = page.locator(":is(.ranking, .entries, .settings) mark:visible")
    assert marks.evaluate_all("marks => marks.every(mark => mark.getBoundingClientRect().right <= 375)")
    scale = page.locator("svg:visible").first.evaluate("plot => plot.clientWidth / plot.viewBox.baseVal.width")
    assert 12.5 * scale > 8.5  # the size of its text, in pixels


def test_names_and_headings_stay_in_view_while_the_entries_scroll(visit):
    page = visit("one/report.html", {"width": 375, "height": 400})
    box = page.get_by_role("region", name="Entries")
    assert box.evaluate("box => (box.scrollTo(999, 200), box.scrollLeft > 0 && box.scrollTop == 200)")
    assert 0 <= page.locator(".entries tbody th.name").first.bounding_box()["x"] < 40
    assert box.locator("thead").bounding_box()["y"] == pytest.approx(box.bounding_box()["y"], abs=1)


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_published_ranking_starts_on_the_first_screen(visit, size):
    page = visit(ROOT / "leaderboards" / "index.html", size)
    bar = page.locator(".ranking .bar:visible").nth(3 if size is LAPTOP else 0).bounding_box()
    assert bar["y"] + bar["height"] < size["height"]


@pytest.mark.parametrize("board", ["defenses", "molecules", "core", "paper"])
def test_the_tables_of_a_published_board_fit_a_laptop(visit, board):
    page = visit(ROOT / "leaderboards" / board / "report.html")
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    widths = page.locator("table:visible").evaluate_all("tables => tables.map(table => table.offsetWidth)")
    assert 0 < max(widths) <= page.evaluate("document.querySelector('h1').offsetWidth")


def test_the_pages_and_their_plots_have_a_dark_mode(visit):
    colours = """[getComputedStyle(document.body).backgroundColor,
        getComputedStyle(document.querySelector('.diamond')).fill]"""
    light = visit("board/methods/student.html").evaluate(colours)
    dark = visit("board/methods/student.html", color_scheme="dark").evaluate(colours)
    assert light == ["rgb(255, 255, 255)", "rgb(27, 31, 36)"]
    assert dark == ["rgb(18, 18, 18)", "rgb(230, 233, 237)"]


@pytest.mark.parametrize("path", ["board/report.html", "board/workloads/HIV-gcn.html"])
def test_print_keeps_every_column(visit, path):
    page = visit(path, {"width": 700, "height": 1000}, media="print")  # A4 within its margins
    assert page.evaluate("[...document.querySelectorAll('table')].every(table => table.offsetWidth <= 700)")
