"""A record knows a built-in by its version and a plug-in by its content. The store knows both by their code."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bench.attacks.published import Loss
from bench.errors import MachineError
from bench.plugins import built_in
from bench.plugins.plugin import Choice
from bench.plugins.registry import Registry
from defenses.dropout import Dropout
from defenses.split_ai import SplitAI
from tests.support import count_trainings, run, write_plugin

IDEA = 'from bench import Defense\nclass Idea(Defense):\n    name = "idea"\n'
SUBCLASS = 'from defenses.selena import Selena\nclass Idea(Selena):\n    name = "idea"\n'


def choose(spec, *files):
    return Registry([Path(file) for file in files]).stacks(spec)[0][0]


@pytest.fixture
def edit_built_in(monkeypatch):
    """A function after which this process sees another statement in the file of a built-in defense."""
    real_text_of = built_in.text_of

    def edit(edited):
        def text_of(module):
            return real_text_of(module) + b"\nEDITED = True\n" if module == edited else real_text_of(module)

        monkeypatch.setattr(built_in, "text_of", text_of)
        built_in.code_digest.cache_clear()

    yield edit
    built_in.code_digest.cache_clear()


# These hashes were computed by release adffe07.
@pytest.mark.parametrize(
    ("text", "released_hash"),
    [(IDEA, "h1d3ab6fd2276"), ("import helper\nimport tools\n" + IDEA, "heaaaaf45a8dd"), (SUBCLASS, "haaff9cd5d6d9")],
)
def test_a_plugin_is_recognised_by_the_hash_that_an_earlier_release_gave_it(text, released_hash):
    Path("tools").mkdir()
    Path("tools/__init__.py").write_text("from . import deep\n")
    Path("tools/deep.py").write_text("VALUE = 1\n")
    Path("helper.py").write_text("VALUE = 2\n")
    Path("idea.py").write_text(text)
    Path("edited.py").write_text(text + "EDITED = True\n")

    chosen = choose("idea", "idea.py")
    assert chosen.matches_card_hash(released_hash)
    assert chosen.matches_card_hash(chosen.content_hash)
    assert (chosen.hash == released_hash) == (text != SUBCLASS)
    assert not choose("idea", "edited.py").matches_card_hash(released_hash)


def test_editing_a_built_in_changes_the_store_key_of_all_that_use_it_and_no_identity(edit_built_in):
    Path("idea.py").write_text(SUBCLASS)
    names = ["split_ai", "selena", "idea", "dropout"]
    before = {name: choose(name, "idea.py") for name in names}
    edit_built_in("defenses.split_ai")
    after = {name: choose(name, "idea.py") for name in names}

    assert all(before[name].identity == after[name].identity for name in names)
    assert [name for name in names if before[name].store_key == after[name].store_key] == ["dropout"]
    with pytest.raises(MachineError, match=r"other code for defenses\.split_ai"):
        before["split_ai"].make()


def test_a_plugin_follows_the_version_of_a_built_in_that_it_extends_but_its_card_does_not(monkeypatch):
    class Mine(SplitAI):
        name = "mine"

    Path("idea.py").write_text(SUBCLASS)
    attack = write_plugin("peek", "from bench.attacks.published import Loss\nclass Peek(Loss):\n    name = 'peek'")

    def hashes():
        [peek] = Registry([attack]).attack_choices("peek")
        choices = [choose("idea", "idea.py"), peek, Choice.of_object(Mine()), Choice.of_object(SplitAI())]
        return {choice.hash for choice in choices}

    before = hashes()
    in_card = choose("idea", "idea.py").content_hash
    monkeypatch.setattr(SplitAI, "version", SplitAI.version + 1)
    monkeypatch.setattr(Loss, "version", Loss.version + 1)
    assert not before & hashes()
    assert choose("idea", "idea.py").matches_card_hash(in_card)


def test_a_copy_of_a_built_in_dropped_into_their_folder_is_known_by_its_content(tmp_path, monkeypatch):
    folder = tmp_path / "defenses"
    folder.mkdir()
    monkeypatch.setattr("bench.plugins.registry.DEFENSES_FOLDER", folder)
    copied = built_in.text_of("defenses.dropout").decode().replace('name = "dropout"', 'name = "mine"')
    (folder / "mine.py").write_text(copied + "from defenses import _helper, mixup\nfrom .none import Undefended\n")

    hashes = set()
    for helper in ("VALUE = 1", "VALUE = 2"):
        (folder / "_helper.py").write_text(helper)
        chosen = choose("mine")
        assert chosen.content_hash is not None
        hashes.add(chosen.hash)
    assert len(hashes) == 2


def test_an_update_reruns_an_entry_for_a_new_version_and_the_store_for_new_code(
    toy, monkeypatch, edit_built_in, undrawn, capsys
):
    trainings = count_trainings(monkeypatch)
    settings = {"defenses": ["dropout"], "attacks": ["loss"], "epochs": 1}

    def update():
        run(toy, out="board", update=True, **settings)
        return "".join(capsys.readouterr())

    run(toy, out="board", **settings)
    edit_built_in("defenses.dropout")
    assert "0 of 2 entries" in update()
    assert len(trainings) == 8
    run(toy, **settings)
    assert len(trainings) == 12

    monkeypatch.setattr(Dropout, "version", Dropout.version + 1)
    assert "1 of 2 entries" in update()
    monkeypatch.setattr(Loss, "version", Loss.version + 1)
    assert "2 of 2 entries" in update()
    assert "0 of 2 entries" in update()


def test_built_in_defenses_are_the_classes_that_an_import_gives():
    sent = pickle.loads(pickle.dumps(choose("dropout(p=0.1)")))
    assert sent.make(fresh=True) == Dropout(p=0.1)
    assert sent.identity == Choice.of_object(replace(Dropout(), p=0.1)).identity


def test_built_in_defenses_load_although_the_user_has_a_module_named_defenses(tmp_path, monkeypatch):
    expected = choose("selena").identity
    Path("defenses.py").write_text("raise RuntimeError('this is not the package of Leakboard')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "defenses"]:
        monkeypatch.delitem(sys.modules, name)
    assert not Registry().problems
    assert choose("selena").identity == expected
