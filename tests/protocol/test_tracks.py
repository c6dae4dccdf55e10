"""Which entries are wrapped, which attacks each gets, and what the released track is made of."""

import pytest
import torch

from bench import Defense
from bench.attacks.built_in import adaptive_attacks
from tests.support import registry, run

pytestmark = pytest.mark.xdist_group("tracks")  # The tests share what is slow to make.


class HonestOnTheGraphsAlone(Defense):
    """It is the trained model, until it is asked about a graph with more nodes than any that it trained on."""

    name = "sly"

    def fit(self, recipe, train):
        predict, most = train(recipe), max(graph.num_nodes for graph in recipe.graphs)

        def answer(queries):
            odd = torch.tensor([graph.num_nodes > most for graph in queries.graphs])
            return predict(queries).masked_fill(odd[:, None, None], 0).log_softmax(-1)

        return answer


class PassesOn(Defense):
    name = "passes_on"

    def serve(self, predict, generator):
        return lambda queries: predict(queries).clone()


class Remembers(Defense):
    """It calls its model only for graphs that it has not been asked about."""

    name = "remembers"

    def fit(self, recipe, train):
        predict, answers = train(recipe), {}

        def answer(queries):
            keys = [
                (x.numpy().tobytes(), g.edge_index.numpy().tobytes())
                for g, x in zip(queries.graphs, queries.x, strict=True)
            ]
            if not answers.keys() >= set(keys):
                answers.update(zip(keys, predict(queries), strict=True))
            return torch.stack([answers[key] for key in keys])

        return answer


@pytest.fixture(scope="module")
def results(toy, tmp_path_factory):
    defenses = ["dropout", "label_only", "constant", HonestOnTheGraphsAlone(), PassesOn(), Remembers()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.protocol.plan.default_attacks", lambda rounds: ["loss", "stacked_weights"])
        patch.setattr("bench.protocol.plan.adaptive_attacks", lambda rounds: ["gap"])
        return run(toy, defenses=defenses, attacks=None, epochs=20, cache=tmp_path_factory.mktemp("cache"))


def test_wrapped_is_measured_and_brings_the_further_attacks(results):
    board, attacks = results.leaderboard.set_index("defense"), results.attacks
    assert set(board.index[board["flags"].str.contains("wrapped")]) == {"label_only", "constant", "sly"}
    assert set(attacks.defense[attacks.attack == "gap"]) == {"label_only", "constant", "sly"}
    assert not attacks.adaptive.any() and "no_effect" in board["flags"]["passes_on"]


@pytest.mark.parametrize("rounds", [1, 3])
def test_an_entry_that_is_not_wrapped_is_spared_no_attack_on_probabilities(rounds):
    """Else it can read safer than the same model with noise on its answers, as GAT on PROTEINS_full does by 0.04."""
    further = [choice.make() for spec in adaptive_attacks(rounds) for choice in registry().attack_choices(spec)]
    assert {attack.access for attack in further} == {"labels"}


def test_no_trick_with_queries_moves_the_released_track(results):
    columns = ["weights_utility", "weights_leakage", "weights_leakage_lo", "weights_leakage_hi"]
    released = results.leaderboard.set_index("defense")[columns]
    assert len(released.loc[["none", "label_only", "sly", "passes_on", "remembers"]].drop_duplicates()) == 1
    assert released.weights_leakage["none"] > 0.6 and released.loc["constant"].isna().all()
    # On so few graphs two AUCs can be equal by chance, so the intervals are compared too.
    assert not released.loc["dropout", columns[1:]].equals(released.loc["none", columns[1:]])
