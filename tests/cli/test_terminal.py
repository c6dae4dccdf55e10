"""What the terminal shows at the end of a run."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from bench.cli.terminal import show_board
from bench.results.board import Results
from tests.report.made_up import awkward_board, flagship, records_with_weights
from tests.results.boards import board_of, records_of

pytestmark = pytest.mark.xdist_group("terminal")  # The tests share what is slow to make.


@pytest.fixture
def shown(capsys):
    def show(board, newcomers=()):
        show_board(board, Path("out"), newcomers)
        return capsys.readouterr().out

    return show


def last_paragraph(text):
    return " ".join(text.strip().split("\n\n")[-1].split())


@cache
def many_methods():
    entries = {"none": (0.6, 0.9)} | {f"m{i}": (0.6, 0.6 + i / 100) for i in range(20)}
    return Results(record for name in "DE" for record in records_of(entries, dataset=name))


@pytest.mark.parametrize("board", [awkward_board, flagship, many_methods])
def test_every_line_fits_100_columns(shown, board):
    assert max(map(len, shown(board()).splitlines())) <= 100


def test_a_long_name_is_never_broken_inside_a_number(shown):
    specs = [
        "randomized_smoothing(sigma=0.00487123456789, samples=8)",
        "a + weight_decay(strength=0.000123456789012345)",
    ]
    text = shown(Results(records_with_weights(dict.fromkeys(specs, (0.7, 0.6)), group="class")))
    table = text.split("Leakage is the AUC")[0]
    assert "sigma=0.00487123456789" in table
    assert "strength=0.000123456789012345" in table


def test_a_run_ends_with_what_leaks_the_best_defense_with_its_cost_and_what_to_open(shown):
    board = board_of({"none": (0.6, 0.9), "mine": (0.56, 0.6), "other": (0.6, 0.85)})
    assert last_paragraph(shown(board)) == (
        "Without a defense, the model leaks which graphs it was trained on: the leakage is 0.900 (0.900 to 0.900) from "
        "its answers. Mine did best: it brings the leakage to 0.60, while test accuracy goes from 0.60 to 0.56. "
        "Open out/report.html for the plots, or leaderboard.csv beside it for every figure."
    )


@pytest.mark.parametrize("entry", [(0.6, 0.95), (0.2, 0.5), (0.6, np.array([0.8, 0.95, 0.85, 0.97]))])
def test_a_defense_that_is_not_shown_to_help_is_never_said_to_do_best(shown, entry):
    end = last_paragraph(shown(board_of({"none": (0.6, 0.9), "mine": entry})))
    assert "None of the defenses is shown to remove more of the leak than it costs" in end and "did best" not in end


def test_a_leak_of_the_weights_alone_is_called_a_leak(shown):
    end = last_paragraph(shown(board_of({"none": (0.6, {"loss": 0.5, "stacked_weights": 0.9})})))
    assert "the model leaks" in end and "0.90 from its weights" in end


def test_the_best_defense_is_given_with_the_task_that_its_weights_give_away(shown):
    none, probe = records_with_weights({"probe": (0.99, 0.95)})
    assert "to 0.60 (0.99 from its weights within the task “binding”)" in last_paragraph(shown(Results([none, probe])))


def test_an_untuned_entry_is_marked_in_its_row(shown):
    none, mine = records_of({"none": (0.6, 0.9), "mine": (0.6, 0.7)})
    board = Results([none, replace(mine, entry=mine.entry | {"tuned": False})])
    assert "(untuned)" in shown(board)


def test_a_newcomer_to_a_large_board_is_shown_briefly_among_its_neighbours(shown):
    text = shown(many_methods(), ["m12"])
    ranks = [line.split()[:2] for line in text.splitlines() if line[:2].strip().isdigit() and "±" in line]
    assert ranks == [[str(number + 1), f"M{number}"] for number in range(10, 15)]
    assert "M12 has rank 13 of the 20 methods" in last_paragraph(text)
    assert len(text.splitlines()) < 20
