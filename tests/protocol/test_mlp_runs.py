"""Boards and checks with the model `mlp`."""

import pytest

from bench import InputError
from bench.checks.command import check_spec
from bench.training.schedule import default_epochs
from tests.support import cli, count_trainings, molecule_rows, run, write_molecules, write_plugin

KNOWS_ONLY_WHAT_IT_SAW = """
    @dataclass(frozen=True)
    class Shy(Defense):
        name = "shy"

        def fit(self, recipe, train):
            predict = train(recipe)
            largest = max(float(graph.x.abs().sum()) for graph in recipe.graphs)

            def answer(queries):
                is_far = torch.stack([x.abs().sum((1, 2)) for x in queries.x]) > 1.5 * largest
                return (predict(queries) * ~is_far[..., None]).log_softmax(-1)

            return answer
"""


def test_both_tracks_and_glo_mia_find_what_an_mlp_has_memorised():
    attacks = ["glo_mia(perturbations=20, search_perturbations=5)", "contrast(copies=1)", "stacked_weights"]
    results = run(write_molecules(), attacks=attacks, epochs=150, lr=0.01)
    [entry] = results.leaderboard.to_dict("records")
    assert entry["model"] == "mlp"
    assert "wrapped" not in entry["flags"]
    assert entry["weights_leakage"] >= entry["leakage"] > 0.6
    assert len(results.attacks) == 3
    assert results.attacks.auc.min() > 0.55


def test_the_epochs_follow_the_number_of_members_unless_they_are_given(monkeypatch):
    trained = count_trainings(monkeypatch)
    run(write_molecules(), epochs=None, attacks=["loss"])
    run(write_molecules(), epochs=2, attacks=["loss"])
    assert [recipe.epochs for recipe in trained] == [default_epochs(40)] * 4 + [2] * 4


def test_a_defense_that_changes_only_answers_about_edited_molecules_is_wrapped():
    plugin = write_plugin("shy", KNOWS_ONLY_WHAT_IT_SAW)
    board = run(write_molecules(), defenses=["shy"], plugins=[plugin]).leaderboard.set_index("defense")
    assert "wrapped" in board["flags"]["shy"]
    assert board.utility["shy"] == pytest.approx(board.utility["none"])


def test_a_defense_on_edges_is_refused_before_any_training(monkeypatch):
    trained = count_trainings(monkeypatch)
    with pytest.raises(InputError, match=r"drop_edge changes only edges.*--model gine"):
        run(write_molecules(), defenses=["dropout + drop_edge"])
    assert not trained


def test_it_is_skipped_with_the_reason_if_another_model_takes_it(capsys):
    board = run(write_molecules(), models=["mlp", "gine"], defenses=["drop_edge"], epochs=1).leaderboard
    assert board.model[board.defense == "drop_edge"].tolist() == ["gine"]
    assert "screen, mlp, drop_edge: skipped. drop_edge changes only edges" in capsys.readouterr().err


def test_graphs_that_are_not_molecules_are_refused(toy):
    with pytest.raises(InputError, match="not a table of molecules"):
        run(toy, models=["mlp"])


def test_of_two_molecules_with_the_same_vector_only_one_is_kept(capsys):
    # The vector counts the distances of only some kinds of atom, and silicon and germanium are not among them.
    chain = "CCCCCC{}CCCCCC{}CCCCCCCC"
    twins = [(chain.format("[SiH2]", "[GeH2]"), 0), (chain.format("[GeH2]", "[SiH2]"), 1)]
    run(write_molecules(rows=molecule_rows(40) + twins), epochs=1)
    assert "dropped 1 molecules that have the fingerprint and descriptors of an earlier one" in capsys.readouterr().err


def test_check_tries_a_defense_with_mlp_unless_it_has_no_meaning_there(monkeypatch):
    monkeypatch.setattr("bench.checks.command.MODELS", ("gcn", "mlp"))
    monkeypatch.setattr("bench.checks.command.LONGER_EPOCHS", 2)
    assert "ok      dropout trains (gcn, mlp)" in map(str, check_spec("dropout", []))
    lines = [str(line) for line in check_spec("drop_edge", [])]
    assert "ok      drop_edge trains (gcn)" in lines
    assert lines[0].startswith("note    drop_edge is not tried with mlp")


def test_an_audit_refutes_a_small_epsilon_for_an_undefended_mlp(capsys):
    arguments = ("--dataset", write_molecules(), "--epochs=100", "--epsilon=0.5")
    assert cli("audit", "none", *arguments) == 1
    assert "REFUTED" in capsys.readouterr().out
