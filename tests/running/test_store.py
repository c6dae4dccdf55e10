import errno
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from bench import Defense
from bench.errors import MachineError
from bench.memo import Stored
from bench.running.store import Store
from tests.support import count_trainings, csv_bytes, run, write_plugin, write_tu


@pytest.fixture
def trained(monkeypatch):
    return count_trainings(monkeypatch)


def test_an_entry_comes_back_whole():
    store, arrays = Store(Path("s")), {"count": np.array(3), "turned": np.arange(6.0).reshape(2, 3).T}
    store.put("folder", "key", Stored(arrays, {"pair": (1, None)}))
    np.testing.assert_equal(tuple(store.get("folder", "key")), (arrays, {"pair": [1, None]}))


def test_every_flipped_byte_and_every_cut_is_noticed_or_harmless():
    store, entry = Store(Path("s")), Stored({"weight": np.arange(4, dtype=np.float32)}, {"epsilon": 8})
    store.put("folder", "key", entry)
    path = Path("s/folder/key.safetensors")
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert store.get("folder", "key") is None


def test_a_repeat_a_new_attack_and_a_defense_that_only_serves_train_nothing(toy, trained):
    first = run(toy)
    assert len(trained) == 4
    assert run(toy).scores.equals(first.scores)
    run(toy, defenses=["label_only", "output_noise"], attacks=["glo_mia(perturbations=2, scaler=1)"])
    assert len(trained) == 4


def test_another_round_or_defense_changes_no_earlier_model(toy):
    before = run(toy, defenses=["dropout"], cache="one").scores
    after = run(toy, defenses=["hamp", "dropout"], rounds=2, cache="other").scores
    assert after[(after["round"] == 0) & (after.defense != "hamp")].reset_index(drop=True).equals(before)


@pytest.mark.parametrize("change", [{"seed": 1}, {"epochs": 4}, {"lr": 0.1}, {"features": "raw"}, {"models": ["gin"]}])
def test_another_setting_trains_again(toy, trained, change):
    assert run(toy).leaderboard.protocol[0] != run(toy, **change).leaderboard.protocol[0]
    assert len(trained) == 8


def test_damaged_entries_are_recomputed(toy, trained):
    first = run(toy, defenses=["output_noise"])
    for path in Path("cache").rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-1])
    assert run(toy, defenses=["output_noise"]).scores.equals(first.scores)
    assert len(trained) == 8


def test_editing_a_defense_its_helper_an_attack_or_the_data_never_returns_a_stale_result():
    body = """
    import helper
    class Idea(Defense):
        name = "idea"
        def configure(self, recipe):
            return replace(recipe, lr=helper.LR * 1)
    """
    attack = """
    class Peek(Attack):
        name, access = "peek", "probabilities"
        def run(self, target, known):
            return Verdict(target.log_probs()[:, 0], 0)
    """
    data, plugins = write_tu(Path("OWN")), [write_plugin("idea", body), write_plugin("peek", attack)]
    Path("helper.py").write_text("LR = 0.02")

    def scores(**where):
        return run(data, defenses=["idea"], attacks=["peek"], plugins=plugins, **where).scores.score.tolist()

    before = scores()
    edits = [
        ("idea.py", "* 1", "* 2"),
        ("helper.py", "2", "3"),
        ("peek.py", ":, 0", ":, 1"),
        ("OWN/OWN_node_labels.txt", "0", "1"),
    ]
    for number, (path, old, new) in enumerate(edits):
        Path(path).write_text(Path(path).read_text().replace(old, new, 1))
        after = scores()
        assert before != after == scores(cache=f"empty{number}")
        before = after


def test_a_defense_object_is_never_stored_since_it_may_read_anything(toy):
    @dataclass(frozen=True)
    class Closure(Defense):
        name = "closure"

        def configure(self, recipe):
            return replace(recipe, lr=lr)

    scores = []
    for lr in (0.1, 0.2):  # noqa: B007
        scores.append(run(toy, defenses=[Closure()]).scores)
    assert not scores[0].equals(scores[1])


@pytest.mark.parametrize("full", ["cache", "out"])
def test_a_full_disk_leaves_the_existing_board_as_it_was(toy, monkeypatch, full):
    run(toy, out="out")
    before, files, write, written = csv_bytes("out"), sorted(Path("out").rglob("*")), Path.write_bytes, []

    def fill_up(path, content):
        if full in path.relative_to(Path.cwd() if path.is_absolute() else ".").parts:
            written.append(write(path, content[:9]))
            if len(written) > 2:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(MachineError, match="No space left"):
        run(toy, out="out", seed=1)
    assert csv_bytes("out") == before and sorted(Path("out").rglob("*")) == files
