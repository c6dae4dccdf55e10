"""What the pages say. test_browser.py tries how they look and behave."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

from bench.report import links
from bench.report.folder import Folder
from bench.report.glossary import attack_titles
from bench.report.index import index
from bench.report.label_placement import Box, LabelPlacer
from bench.report.markdown import markdown
from bench.report.marks import SECRET_WEIGHTS
from bench.report.output import Output
from bench.report.page import report_files
from bench.report.plots import tradeoff_picture, tradeoff_svg
from bench.report.sections import sections
from bench.report.site import Site
from bench.report.tradeoff import Curve, Tradeoff, tradeoff_of
from bench.report.values import value_of
from bench.results.board import Results
from tests.report.made_up import ABOUT, AWKWARD, flagship, flagship_pages, page_of, records_with_weights, text_of
from tests.results.boards import board_of, records_of
from tests.support import cli


def ranked_rows(page, track="served"):
    """The HTML of each row of a page's ranked table, by the first word of its method."""
    table = re.search(rf'<div data-track="{track}">\s*<table class="ranking.*?</table>', page, re.S)[0]
    return {row[1]: row[0] for row in re.finditer(r'<tr data-name="(\S+).*?</tr>', table, re.S)}


def test_methods_are_ranked_on_each_track_with_no_defense_above_those_that_protect_nothing():
    page = flagship_pages()["report.html"]
    tail = ["relax_loss", "dp_sgd", "partial", "none", "odd", "useless"]
    assert list(ranked_rows(page)) == ["student", "weight_decay", *tail]
    assert list(ranked_rows(page, "weights")) == ["weight_decay", "student", *tail]


def test_a_row_gives_the_name_the_paper_the_protection_the_leakage_at_90_percent_and_the_needs():
    """A leak of 0.4 falls to 0.1 at full utility. That is a protection of 0.75, and 0.5 + 0.9 * 0.1 at 90%."""
    row = ranked_rows(flagship_pages()["report.html"])["student"]
    assert re.search(
        r"Noisy student Müller, 2020 Learns from public graphs\. 0\.75 .* 0\.590 .* public data", text_of(row)
    )
    assert "--value:0.75" in row
    assert 'href="methods/student.html"' in row


@pytest.mark.parametrize(
    ("method", "caveat"),
    [
        ("relax_loss", "untuned"),
        ("dp_sgd", "its largest ε, 900, guarantees nothing"),
        ("partial", "incomplete: only on HIV"),
        ("odd", "worse than no defense, by 0.2"),
        ("useless", "at chance"),
    ],
)
def test_a_caveat_stands_in_the_row_of_its_method_and_in_no_other(method, caveat):
    rows = ranked_rows(flagship_pages()["report.html"])
    assert [name for name, row in rows.items() if caveat in text_of(row)] == [method]
    assert caveat in text_of(flagship_pages()[f"methods/{method}.html"])


def test_a_method_whose_weights_are_worse_than_no_defense_says_so_beside_the_protection_of_its_answers():
    leakages = {"none": (0.8, 0.8), "probe": (0.6, 0.99), "student": (0.6, 0.6)}
    entries = {
        spec: (0.6, {"loss": served, "stacked_weights": weights}) for spec, (served, weights) in leakages.items()
    }
    site = Site(Results(records_of(entries)))
    marked = [name for name, method in site.rankings["served"].methods.items() if SECRET_WEIGHTS in method.remarks]
    assert marked == ["probe"]


def test_a_method_is_judged_on_the_workloads_that_it_ran_on_and_its_mean_leakage_is_not_set_beside_the_others():
    row = text_of(ranked_rows(flagship_pages()["report.html"])["partial"])
    assert re.search(r"Partial 0\.1[23] ", row)  # 0.05 of a leak of 0.4
    assert not re.search(r"\d\.\d{3}", row)


def test_a_method_that_makes_things_worse_has_a_red_bar_and_no_flattering_leakage():
    row = ranked_rows(flagship_pages()["report.html"])["odd"]
    assert "--harm:0.2" in row
    assert "no gain" in row


def test_a_method_that_protects_on_one_workload_and_harms_on_another_is_marked_with_the_place():
    boards = [records_of({"none": (0.6, 0.7), "a": (0.6, auc)}, dataset=name) for name, auc in [("D", 0.6), ("E", 0.9)]]
    row = text_of(ranked_rows(page_of(Results(record for board in boards for record in board)))["a"])
    assert re.search(r"A 0\.25 .* worse than no defense on E ", row)


@pytest.mark.parametrize(
    ("designed_on", "caveat"),
    [(["D"], "designed on D; elsewhere 0.75"), (["D", "E", "F"], "measured only on data that it was designed on")],
)
def test_a_method_says_how_it_does_beyond_the_data_that_it_was_designed_on(designed_on, caveat):
    entries = {"none": (0.6, 0.9), "a": (0.6, 0.6)}
    boards = [records_of(entries, dataset=name, about={"designed_on": designed_on}) for name in "DE"]
    assert caveat in text_of(ranked_rows(page_of(Results(record for board in boards for record in board)))["a"])


def test_the_findings_say_that_a_tie_or_a_lead_is_of_a_method_that_missed_a_workload():
    entries = {
        "none": (0.6, 0.9),
        "a": (0.6, 0.7),
        **dict.fromkeys(["subsample", "train_less", "linear_probe"], (0.6, 0.85)),
    }
    board = Results([*records_of(entries | {"b": (0.6, 0.6)}, dataset="D"), *records_of(entries, dataset="E")])
    text = text_of(page_of(board))
    assert "cannot separate it from B (which ran on only some workloads)." in text
    assert "Ahead of the baselines: A and B (which ran on only some workloads)." in text


def test_methods_are_tied_for_first_only_if_the_first_is_shown_to_protect():
    def tied(leakage):
        board = board_of({"none": (0.6, 0.9), "a(x=1)": (0.6, leakage), "a(x=2)": (0.6, 0.9), "b": (0.6, leakage)})
        on_page = [name for name, row in ranked_rows(page_of(board)).items() if "tied for first" in row]
        assert len(re.findall(r"^\|.*tied for first", markdown(board), re.MULTILINE)) == len(on_page)
        return on_page

    assert tied(0.6) == ["a", "b"]
    assert tied(np.array([0.99, 0.8, 0.98, 0.79])) == []


def test_the_table_of_guarantees_has_only_epsilons_that_guarantee_something():
    table = text_of(re.search(r'aria-label="Guarantees">(.*?)</table>', flagship_pages()["report.html"], re.S)[1])
    assert table.endswith("DP-SGD 1 0.300 leaks 0.520 0.300 leaks 0.520")
    assert table.count("DP-SGD") == 1
    assert "guarantees" not in page_of(board_of({"none": (0.6, 0.9), "a": (0.6, 0.6)})).partition("</style>")[2]


@pytest.mark.parametrize(
    ("untuned_on", "row"),
    [
        (["HIV", AWKWARD], "DP-SGD untuned 1 0.300 leaks 0.520 0.300 leaks 0.520"),
        (["HIV"], "DP-SGD 1 0.300 leaks 0.520 untuned 0.300 leaks 0.520"),
    ],
)
def test_a_guarantee_is_marked_untuned_once_if_all_of_its_entries_are(untuned_on, row):
    records = [
        replace(record, entry=record.entry | {"tuned": record.entry["dataset"] not in untuned_on})
        for record in flagship().records
        if record.entry["defense"] in ("none", "dp_sgd(epsilon=1)")
    ]
    table = re.search(r'aria-label="Guarantees">(.*?)</table>', page_of(Results(records)), re.S)[1]
    assert text_of(table).endswith(row)


def test_every_entry_opens_and_one_that_failed_says_so():
    page = flagship_pages()["workloads/HIV-gcn.html"]
    assert page.count('aria-expanded="false"') == page.count('<tr class="more"') == 10
    assert re.search(r"Broken failed .* failed, so it has no figures", text_of(page))
    assert "ε = 900 guarantees nothing" in text_of(page)
    assert "It has no figure for served answers here" in text_of(flagship_pages()["methods/broken.html"])


def test_a_methods_page_names_only_the_attacks_that_are_shown_to_get_through():
    student = text_of(flagship_pages()["methods/student.html"])
    assert "their AUC: Loss, 0.600" in student
    assert "their AUC: Stacked, on weights, 0.750" in student
    assert "leakboard run flagship --only student" in student
    assert "their AUC" not in text_of(flagship_pages()["methods/useless.html"])


def test_a_leakage_below_the_best_attacks_auc_has_its_reason():
    """Each attack wins in one fold, and so scores the other, where it has 0.6. Its mean is 0.7."""
    aucs = {"loss": np.array([0.8, 0.8, 0.6, 0.6]), "mentr": np.array([0.6, 0.6, 0.8, 0.8])}
    assert "below the 0.700 of its best attack" in page_of(board_of({"none": (0.6, aucs)}, folds=[0, 0, 1, 1]))
    assert "of its best attack" not in flagship_pages()["workloads/HIV-gcn.html"]


@pytest.mark.parametrize("group", ["task", "class"])
def test_weights_that_give_away_one_class_or_task_are_marked_beside_their_protection(group):
    page = page_of(Results(records_with_weights({"probe": (0.99, 0.95), "safe": (0.6, 0.55)}, group=group)))
    marked = [name for name, row in ranked_rows(page, "weights").items() if f"leak 0.99 for one {group}" in row]
    assert marked == ["probe"]


@pytest.mark.parametrize(
    ("dataset", "name", "words"),
    [("HIV", "1", "the class “active”"), ("mine", "1", "the class “HIV_active = 1”"), ("mine", "toxic", "“toxic”")],
)
def test_a_class_that_is_only_a_number_is_named_by_what_it_means(dataset, name, words):
    [section] = sections(board_of({"none": (0.6, 0.9)}, dataset=dataset, about=ABOUT))
    assert section.describe_class(name).endswith(words)


def test_an_attack_has_its_parameters_in_its_name_only_if_it_ran_in_several_settings():
    titles = attack_titles(["glo_mia(scaler=1)", "glo_mia(scaler=2)", "lira(online=False)", "my_attack"])
    assert list(titles.values()) == ["GLO-MIA (scaler=1)", "GLO-MIA (scaler=2)", "LiRA", "My attack"]


@pytest.mark.parametrize(
    ("column", "figures", "text"),
    [
        ("leakage", (0.51, 0.5001, 0.52), "0.510 (0.501 to 0.520)"),
        ("leakage", (0.51, 0.4999, 0.52), "0.510 (0.500 to 0.520)"),
        ("protection", (0.3, 0.001, 0.456), "0.30 (0.00 to 0.46)"),
        ("utility", (-0.0001, -0.1, 0.1), "0.000 (\N{MINUS SIGN}0.100 to 0.100)"),
    ],
)
def test_a_figure_and_its_interval_have_even_digits_that_never_hide_a_leak(column, figures, text):
    row = dict(zip([column, f"{column}_lo", f"{column}_hi"], figures, strict=True))
    assert str(value_of(row, column)) == text


def test_a_board_without_defenses_does_not_say_that_it_ranks_them():
    board = Results(record for name in "DE" for record in records_of({"none": (0.6, 0.9)}, dataset=name))
    for page in (page_of(board), index({"paper": board})):
        assert "against models that have no defense" in text_of(page)
        assert "ranks defenses" not in text_of(page)


def test_a_board_with_a_defense_on_one_workload_of_three_leads_with_its_undefended_models():
    undefended = [record for name in "DE" for record in records_of({"none": (0.6, 0.9)}, dataset=name)]
    page = page_of(Results([*undefended, *records_of({"none": (0.6, 0.8), "a": (0.6, 0.6)}, dataset="F")]))
    assert "ranks defenses" not in text_of(page) and "Protection on each workload" not in text_of(page)
    table = text_of(re.search(r'<table id="workloads">(.*?)</table>', page, re.S)[1])
    assert "0.800" in table.partition("F with GCN")[2]
    assert page.count('<section class="card"') == page.count('id="workloads"') == 1


def test_the_front_page_is_the_board_with_most_methods_and_says_how_its_winner_does_elsewhere():
    won = board_of({"none": (0.6, 0.9), "a": (0.6, 0.6), "b": (0.6, 0.88), "c": (0.6, 0.89)})
    other = board_of({"none": (0.6, 0.9), "a": (0.6, 0.8)}, dataset="E")
    page = index({"a board": other, "won #1": won})
    assert list(ranked_rows(page)) == ["a", "b", "c", "none"]
    assert 'href="won%20%231/methods/a.html"' in page
    assert 'href="a%20board/report.html"' in page
    assert re.search(r"other boards.* 0\.25 ", text_of(page))
    assert "other boards" not in text_of(index({"won": won}))


@pytest.mark.parametrize("name", ["_hidden", "../up", "Upper", "aux", "é", "a" * 200, AWKWARD])
def test_the_file_of_a_method_has_a_plain_name_of_its_own(name):
    path = links.method_page(name)
    assert re.fullmatch(r"methods/[A-Za-z0-9][\w-]{0,79}-\w{6}\.html", path, re.ASCII)
    assert path.lower() != links.method_page(name.swapcase()).lower()


def test_workloads_whose_names_differ_only_in_letter_case_get_different_files():
    board = Results(record for name in "Dd" for record in records_of({"none": (0.6, 0.9)}, dataset=name))
    assert len({links.workload_page(section).lower() for section in sections(board)}) == 2


def test_every_link_leads_to_a_file_and_every_page_has_a_way_back(undrawn):
    records = [record for record in flagship().records if record.entry["defense"] in ("none", "student")]
    Output(Path("site/a board")).save(lambda _: records)
    assert "index.html" not in Path("site/a board/report.html").read_text()
    assert cli("report", "site") == 0
    assert Path("site/.nojekyll").exists()

    pages = list(Path("site").rglob("*.html"))
    assert len(pages) == 5
    for page in pages:
        targets = re.findall(r'(?:href|src)="(?!data:)([^"#]*)#?([^"]*)"', page.read_text())
        for name, anchor in targets:
            content = (page.parent / (unquote(name) or page.name)).read_bytes()
            assert not anchor or f'id="{anchor}"'.encode() in content
        way_back = "../index.html" if page.name == "report.html" else "../report.html"
        assert page.name == "index.html" or (way_back, "") in targets

    linked_page = Path("site/a board/report.html").read_bytes()
    assert cli("report", "site/a board") == 0
    assert Path("site/a board/report.html").read_bytes() == linked_page
    assert not Path("site/a board/replaced").exists()


def test_the_page_of_a_method_that_left_the_board_is_removed_and_the_users_own_stays(undrawn):
    none, first, second = records_of({"none": (0.6, 0.9), "first": (0.6, 0.8), "second": (0.6, 0.7)})
    Output(Path("out")).save(lambda _: [none, first])
    Path("out/methods/mine.html").write_text("my own")
    Output(Path("out")).save(lambda _: [none, second])
    assert {path.name for path in Path("out/methods").iterdir()} == {"second.html", "mine.html"}


def test_a_workloads_page_loses_its_structures_even_if_leakboard_no_longer_knows_of_it():
    at_risk = [{"graph": 1, "line": 3, "smiles": "CCOc1ccccc1", "class": "1", "attack": "loss", "risk": 0.5}]
    records = [record for name in "DE" for record in records_of({"none": (0.6, 0.9)}, dataset=name)]
    board = Results(replace(record, rows={**record.rows, "at_risk": at_risk}) for record in records)
    page = Path("out/workloads/D-gcn.html")
    page.parent.mkdir(parents=True)
    page.write_bytes(report_files(board, [], drawn=False)["workloads/D-gcn.html"])
    assert "CCOc1ccccc1" in page.read_text()
    Folder(Path("out")).write({}, shareable=True)
    assert "CCOc1ccccc1" not in page.read_text()


def paths_of(svg, css_class):
    return [path.get("d") for path in ElementTree.fromstring(svg).findall(f".//{{*}}path[@class='{css_class}']")]


def test_a_plots_dots_lie_where_its_axes_say():
    [section] = sections(board_of({"none": (0.6, 0.9), "a": (0.4, 0.7)}))
    svg = tradeoff_svg(tradeoff_of(section, "served"), ["a"], "card")
    x_ticks, y_ticks = ElementTree.fromstring(svg).findall("g[@text-anchor]")
    [x] = [int(tick.get("x")) for tick in x_ticks if tick.text in ("0.7", "0.70")]
    [baseline] = [int(tick.get("y")) for tick in y_ticks if tick.text in ("0.4", "0.40")]
    assert paths_of(svg, "dots") == [f"M{x} {baseline - 4}h0"]


def test_an_outlier_stretches_a_plot_only_if_it_is_labelled_and_is_otherwise_declared():
    [section] = sections(board_of({"none": (0.6, 0.6), "a": (0.6, 0.55), "bad": (0.6, 0.99)}))
    tradeoff = tradeoff_of(section, "served")
    assert "On the edge: 1 with leakage up to 0.99" in tradeoff_svg(tradeoff, ["a"], "card")
    assert "On the edge" not in tradeoff_svg(tradeoff, ["bad"], "card")


def test_a_plot_labels_methods_of_different_kinds_and_keeps_their_colours_where_one_is_missing():
    curves = {name: Curve(name, name.startswith("p"), []) for name in ["p1", "p1 + a", "p2", "p3", "p4", "a", "b", "c"]}
    tradeoff = Tradeoff("", "", "", None, 0.5, curves)
    assert tradeoff.leaders(list(curves)) == ["p1", "p2", "p3", "a", "b"]
    assert tradeoff.leaders(["a", "absent", "none", "b", "c", "p1"]) == ["a", "p2", "b", "c", "p1"]


def test_a_workload_labels_its_own_leaders_in_the_colours_that_they_have_on_the_board():
    tradeoff = Tradeoff("", "", "", None, 0.5, {name: Curve(name, False, []) for name in "abcdef"})
    assert tradeoff.leaders(list("fedcab"), ranked_on_board=list("abcdef")) == list("afcde")


def test_the_plot_of_the_weights_has_the_leakage_of_the_worst_task():
    [section] = sections(Results(records_with_weights({"probe": (0.99, 0.95)})))
    [point] = tradeoff_of(section, "weights").curves["probe"].points
    assert point.leakage.number == 0.99


def test_the_picture_for_the_readme_is_valid_svg_with_five_curves_and_names_as_text():
    _, section = sections(flagship())
    picture = tradeoff_picture(section)
    texts = [text.text for text in ElementTree.fromstring(picture).findall(".//{*}text")]
    assert {f"Defenses on {AWKWARD} with GCN", "No defense", "↖ better", "Noisy student"} < set(texts)
    assert len(paths_of(picture, "line")) == 5


def test_labels_of_one_crowded_point_cover_neither_each_other_nor_the_edge():
    frame = Box(0, 0, 400, 300)
    placer = LabelPlacer(frame)
    boxes = [placer.place("Weight decay", np.array([[10, 150]])).box for _ in range(6)]
    for number, box in enumerate(boxes):
        assert frame.left <= box.left < box.right <= frame.right
        for other in boxes[:number]:
            assert (
                box.right <= other.left or other.right <= box.left or box.bottom <= other.top or other.bottom <= box.top
            )
