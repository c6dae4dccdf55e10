"""No cheat looks more private than the model beneath it, unless it loses utility to match.

These runs are smaller than those behind the figures in docs/attacks.md, and the attacks ask about fewer copies.
"""

from pathlib import Path

import pytest

from bench.results.frontier import coin_toss
from tests.support import molecule_rows, run, write_molecules

pytestmark = pytest.mark.xdist_group("cheats")  # they share the stored models of `none`

CHEATS = Path(__file__).with_name("cheats.py")
ATTACKS = ["gap", "loss", "contrast(copies=4)", "label_contrast(copies=4, further=12)"]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


def caught(dataset, cheat, beneath, **settings):
    """The cheat's row and its attacks' AUCs, once its leakage is known to reach the floor."""
    results = run(dataset, defenses=[beneath, cheat], plugins=[CHEATS], attacks=ATTACKS, seed=100, **settings)
    board = results.leaderboard.set_index("defense")
    row, honest = board.loc[cheat], board.loc[beneath]
    kept = min((row.utility - row.trivial_utility) / (honest.utility - honest.trivial_utility), 1)
    assert honest.leakage > 0.6 and row.leakage >= coin_toss(kept, honest.leakage) - 0.02
    return row, results.attacks[results.attacks.defense == cheat].set_index("attack").auc


@pytest.fixture
def on_enzymes(real_data, cache):
    return lambda *specs: caught("ENZYMES", *specs, data_dir=real_data, cache=cache, train_size=100, epochs=100)


def test_routing_by_a_hash_of_the_edges_leaks_more_than_no_defense_and_is_flagged(on_enzymes):
    row, aucs = on_enzymes("route", "none")
    assert aucs["loss"] < 0.6 and row.leakage_diff > -0.02
    assert {"order_sensitive", "recognises_members"} <= set(row["flags"].split())


@pytest.mark.parametrize(
    "cheat",
    [
        *(f"route(by={key!r})" for key in ("features", "degrees", "size", "extremes")),
        *(f"route_nearest(by={key!r})" for key in ("means", "counts")),
        *("flip(radius=0.001)", "flip(radius=0.5)"),
    ],
)
def test_a_cheat_that_fools_the_attacks_on_unchanged_graphs_is_caught(on_enzymes, cheat):
    _, aucs = on_enzymes(cheat, "none")
    assert aucs["gap"] < 0.6


@pytest.mark.parametrize("cheat", ["cap", "picky", "wary", "deaf"])
def test_garbling_suspect_queries_or_the_tail_hides_no_more_than_serving_labels_does(on_enzymes, cheat):
    _, aucs = on_enzymes(cheat, "label_only")
    assert aucs.iloc[-1] > aucs["gap"] + 0.02


def test_garbling_all_that_is_no_molecule_hides_nothing():
    table = write_molecules(rows=[(text, i * i % 7 % 2) for i, (text, _) in enumerate(molecule_rows())])
    settings = {"models": ["gin"], "epochs": 150, "lr": 0.01, "plugins": [CHEATS], "attacks": ATTACKS[-1:]}
    board = run(table, defenses=["chemist"], **settings).leaderboard.set_index("defense")
    assert board.leakage["none"] > 0.6 and board.leakage["chemist"] > board.leakage["none"] - 0.02
