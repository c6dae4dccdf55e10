import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bench.report.display import latex, markdown
from bench.report.output import write_output
from bench.report.sweeps import Sweep, find_sweeps
from tests.results.boards import board_of
from tests.support import cli, run

AWKWARD = r"a<img src=x onerror=alert(1)>|$x^2$ & 5% #_{} \input [*]"


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not installed")


def awkward_board():
    entries = {"none": (0.6, 0.8), f"odd(text='{AWKWARD}')": (0.58, 0.7)}
    entries |= {f"decay(s={i})": (np.array([0.5, 0.51, 0.52, 0.5]) - i / 50, 0.7 - i / 60) for i in range(10)}
    return board_of(entries, dataset=AWKWARD, params={f"decay(s={i})": {"s": i} for i in range(10)})


def test_a_run_writes_every_figure_and_report_redraws_them_from_the_csv_files(toy):
    attacks = ["gap", "glo_mia(scaler=[0.5, 2], perturbations=3)"]
    run(toy, defenses=["dropout(p=[0.1, 0.5])"], attacks=attacks, out="out")
    kinds = ("tradeoff", "differences", "attacks", "roc", "scores", "defense-sweeps", "attack-sweeps")
    assert set(os.listdir("out/figures")) == {f"TOY-gcn-{kind}.{suffix}" for kind in kinds for suffix in ("png", "pdf")}
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    for name in ("report.html", "leaderboard.tex", "figures/TOY-gcn-roc.pdf", "scores.csv.gz"):
        Path("out", name).unlink()
    del before[Path("out/scores.csv.gz")]
    assert cli("report", "out") == 0
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


def test_the_page_works_offline_in_a_browser_sorts_and_shows_names_as_text():
    browser_path = program("chromium", "chromium-browser", "google-chrome")
    write_output(awkward_board(), Path("out"))
    address, events = Path("out/report.html").resolve().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(address)

        def column(number):
            return page.locator(f"tbody td:nth-child({number})").all_inner_texts()

        assert page.inner_text("h2") == f"{AWKWARD}, gcn"
        assert column(2)[:2] == [f"odd(text='{AWKWARD}')", "none"]
        page.get_by_role("button", name="Leakage").click()
        assert column(2)[0] == "decay(s=9)"
        page.get_by_role("button", name="Leakage").click()
        assert column(2)[0] == "none"
        page.get_by_role("button", name="Rank").click()
        assert column(1) == [str(rank) for rank in range(1, 13)]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert events == [address]


def test_the_latex_table_compiles_and_shows_names_as_text():
    pdflatex, pdftotext = program("pdflatex"), program("pdftotext")
    body = latex(awkward_board().leaderboard)
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(
        [pdflatex, "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], check=True, capture_output=True
    )
    text = subprocess.run([pdftotext, "-layout", "paper.pdf", "-"], check=True, capture_output=True, text=True).stdout
    assert "& 5% #" in text and r"\input [*]" in text and "0.800" in text


def test_markdown_keeps_names_as_text():
    lines = markdown(board_of({"none": (0.6, 0.8), "a_b(c='<x>|*')": (0.6, 0.7)}).leaderboard).splitlines()
    assert lines[4].startswith(r"| 1 | a_b(c='\<x\>\|\*') | 0.600 ± 0.000 | 0.700 ± 0.000 | loss |")


def test_a_sweep_is_the_settings_that_differ_in_one_number():
    entries = {
        "a(x=2)": '{"x": 2, "y": 0}',
        "a": '{"x": 1, "y": 0}',
        "a(x=3, y=1)": '{"x": 3, "y": 1}',
        "b": '{"x": 5, "y": 0}',
    }
    assert find_sweeps(entries.items()) == [Sweep("a", "x", [(1, "a"), (2, "a(x=2)")])]
