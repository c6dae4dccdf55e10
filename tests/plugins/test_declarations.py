"""What a defense says about itself: its description, and whether it needs public graphs."""

from dataclasses import dataclass

import pytest

from bench import Defense, InputError
from bench.plugins.plugin import summary
from bench.plugins.registry import Registry
from bench.plugins.template import write_template
from defenses.dropout import Dropout
from tests.support import count_trainings, registry, run, write_plugin
from tests.test_docs import example


def description(cls):
    return cls.title, cls.summary, cls.source


def test_a_defense_is_described_by_its_own_name_and_docstring_and_not_as_the_one_that_it_extends():
    class Variant(Dropout):
        """Drop more.

        This line is no part of the summary.
        """

        name = "variant"

    @dataclass(frozen=True)
    class Bare(Defense):
        name = "bare"

    assert description(Variant) == ("variant", "Drop more.", "")
    assert description(Bare) == ("bare", "", "")
    assert (Dropout.title, Dropout.source) == ("Dropout", "Srivastava et al., 2014")


def test_a_plugin_can_use_the_names_of_the_description_for_its_own_ends():
    @dataclass(frozen=True)
    class Parent(Defense):
        name = "parent"
        source: str = "teacher"

        def summary(self):
            return 7

    @dataclass(frozen=True)
    class Child(Parent):
        """Copy a teacher."""

        name = "child"

    assert (Child().source, Child.source, Child().summary()) == ("teacher", "teacher", 7)
    assert summary(Child) == "Copy a teacher."


def test_every_built_in_defense_declares_a_title_and_a_summary():
    classes = [plugin.cls for plugin in registry().defenses.values()]
    assert [cls.name for cls in classes if cls.title == cls.name or cls.summary in cls.__doc__] == []
    assert len({cls.title for cls in classes}) == len(classes)


def test_the_template_shows_the_declarations():
    cls = Registry([write_template("a_newcomer")]).defenses["a_newcomer"].cls
    assert description(cls) == ("A newcomer", "Penalises large logits.", "")
    assert vars(cls)["needs_public"] is False


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("class Idea(Defense):\n needs_public = True\n def configure(self, recipe): 1 / 0", id="declared"),
        pytest.param("class Idea(Defense):\n def configure(self, recipe): len(recipe.public)", id="in configure"),
        pytest.param("class Idea(Defense):\n def fit(self, r, train): train(r); r.public[0]", id="after a training"),
        pytest.param("from defenses.dmp import Dmp\nclass Idea(Dmp):", id="inherited"),
    ],
)
def test_a_defense_that_needs_public_graphs_is_refused_before_any_training(toy, monkeypatch, body):
    trainings = count_trainings(monkeypatch)
    with pytest.raises(InputError, match=r"idea: The defense needs public graphs.*--public N"):
        run(toy, defenses=["idea"], plugins=[write_plugin("idea", f"{body}\n name = 'idea'")])
    assert not trainings


def test_a_subclass_that_no_longer_reads_public_graphs_runs_without_them(toy):
    body = "from defenses.dmp import Dmp\nclass Idea(Dmp):\n name = 'idea'\n def fit(self, r, train): return train(r)"
    board = run(toy, defenses=["idea"], plugins=[write_plugin("idea", body)], epochs=1).leaderboard
    assert board.utility.notna().all()


def test_a_defense_that_declares_its_needs_is_not_rehearsed(toy, monkeypatch):
    monkeypatch.setattr("bench.protocol.preflight.Preflight.__call__", lambda *_: pytest.fail("It was rehearsed."))
    plugin = write_plugin("idea", "class Idea(Defense):\n name = 'idea'\n needs_public = False")
    assert run(toy, defenses=["idea"], plugins=[plugin], epochs=1).leaderboard.utility.notna().all()


def test_the_manuals_example_runs_with_public_graphs(toy):
    plugin = example("plugins.md", "self_training")
    board = run(toy, defenses=["self_training"], plugins=[plugin], public=16, epochs=1).leaderboard
    assert "public_data" in board.set_index("defense")["flags"]["self_training"]
