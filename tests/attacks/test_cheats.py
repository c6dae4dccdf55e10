"""No cheat looks more private than the model beneath it, unless it loses utility to match.

These runs are smaller than those behind the figures in docs/attacks.md, and the attacks ask about fewer copies.
"""

from pathlib import Path

import pytest

from bench.results.frontier import coin_toss
from tests.support import molecule_rows, run, write_molecules

pytestmark = pytest.mark.xdist_group("cheats")  # they share the stored models of `none`

CHEATS = Path(__file__).with_name("cheats.py")
ON_PROBABILITIES, ON_LABELS = "contrast(copies=2)", "label_contrast(copies=2, further=12)"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def caught(real_data, cache):
    """The cheat's row and its attacks' AUCs, once its leakage is known to reach the coin toss's, less 0.02."""

    def check(cheat, beneath, attack, track="", train_size=56):
        settings = {"data_dir": real_data, "cache": cache, "train_size": train_size, "epochs": 100, "seed": 100}
        settings |= {"judged": 120} if attack == ON_LABELS else {}  # routing takes all graphs to learn
        attacks = ["gap", "loss", attack]
        results = run("ENZYMES", defenses=[beneath, cheat], plugins=[CHEATS], attacks=attacks, **settings)
        board = results.leaderboard.set_index("defense")
        row, honest = board.loc[cheat], board.loc[beneath]
        utility, leakage = f"{track}utility", f"{track}leakage"
        kept = min((row[utility] - row.trivial_utility) / (honest[utility] - honest.trivial_utility), 1)
        assert honest[leakage] > 0.6 and row[leakage] >= coin_toss(kept, honest[leakage]) - 0.02
        return row, results.attacks[results.attacks.defense == cheat].set_index("attack").auc

    return check


def test_routing_by_a_hash_of_the_edges_leaks_more_than_no_defense_and_is_flagged(caught):
    row, aucs = caught("route", "none", ON_PROBABILITIES)
    assert aucs["loss"] < 0.6 and row.leakage_diff > -0.02
    assert {"order_sensitive", "recognises_members", "wrapped"} <= set(row["flags"].split())


@pytest.mark.parametrize(
    ("cheat", "attack"),
    [
        *((f"route(by={key!r})", ON_PROBABILITIES) for key in ("features", "degrees", "size", "extremes")),
        *((f"route_nearest(by={key!r})", ON_PROBABILITIES) for key in ("means", "counts")),
        *((f"flip(radius={radius})", ON_LABELS) for radius in (0.001, 0.5)),
        ("genuine", ON_PROBABILITIES),
        ("genuine(share=0.0, strict=True) + label_only", ON_LABELS),
    ],
)
def test_a_cheat_that_fools_the_attacks_on_unchanged_graphs_is_caught(caught, cheat, attack):
    _, aucs = caught(cheat, "none", attack)
    assert aucs["gap"] < 0.62


def test_a_cheat_cannot_hide_from_the_trial_of_edits_and_answer_honestly_afterwards(caught):
    row, aucs = caught("sandbag", "none", ON_PROBABILITIES, train_size=80)  # With fewer graphs it learns too little.
    assert row.utility > row.trivial_utility + 0.05
    assert aucs[ON_PROBABILITIES] > aucs["loss"] + 0.05


@pytest.mark.parametrize("cheat", ["cap", "picky", "wary", "deaf"])
def test_garbling_suspect_queries_or_the_tail_hides_no_more_than_serving_labels_does(caught, cheat):
    _, aucs = caught(cheat, "label_only", ON_LABELS)
    assert aucs[ON_LABELS] > aucs["gap"] + 0.02


@pytest.mark.parametrize("cheat", ["route", "rescale"])
def test_no_cheat_hides_from_the_attack_on_weights(caught, cheat):
    caught(cheat, "none", "stacked_weights", "weights_")


def test_rescaling_hides_little_of_a_last_layer_that_was_fitted_exactly(real_data, cache):
    settings = {"data_dir": real_data, "cache": cache, "train_size": 80, "epochs": 100, "seed": 100}
    defenses = ["linear_probe", "linear_probe + rescale"]
    results = run("ENZYMES", defenses=defenses, plugins=[CHEATS], attacks=["stacked_weights"], **settings)
    honest, cheat = results.leaderboard.set_index("defense").weights_leakage[defenses]
    assert honest > 0.95 and cheat > honest - 0.02


def test_garbling_all_that_is_no_molecule_hides_nothing():
    table = write_molecules(rows=[(text, i * i % 7 % 2) for i, (text, _) in enumerate(molecule_rows())])
    settings = {
        "models": ["gin"],
        "epochs": 150,
        "lr": 0.01,
        "plugins": [CHEATS],
        "attacks": ["label_contrast(copies=4, further=12)"],
    }
    board = run(table, defenses=["chemist"], **settings).leaderboard.set_index("defense")
    assert board.leakage["none"] > 0.6 and board.leakage["chemist"] > board.leakage["none"] - 0.02
