import pickle
from pathlib import Path

import pytest

from bench import InputError
from bench.plugins.loading import unload
from bench.plugins.registry import Registry
from defenses.dropout import Dropout
from tests.support import ROOT, cli, write_plugin

IDEA = """
@dataclass(frozen=True)
class Idea(Defense):
    name = "idea"
    strength: float = 1
"""


def choice(path, name="idea"):
    return Registry([path]).stacks(name)[0][0]


def test_all_built_in_defenses_load():
    found = Registry()
    assert set(found.defenses) == {path.stem for path in (ROOT / "defenses").glob("[!_]*.py")}
    assert not found.problems


@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: text.replace("\n", "\n\n"), id="blank lines"),
        pytest.param(str.rstrip, id="no final newline"),
        pytest.param(lambda text: text.replace("    ", "\t"), id="tabs"),
        pytest.param(lambda text: '"""Naïve."""\n# A comment.\n' + text, id="comments"),
        pytest.param(lambda text: text + '    ranges = "strength=log(1, 9)"\n', id="ranges"),
    ],
)
def test_a_plugin_saved_another_way_is_the_same_entry(resave):
    path = write_plugin("idea", IDEA)
    Path("other.py").write_bytes(resave(path.read_text()).encode())
    assert choice(Path("other.py")).identity == choice(path).identity


def test_a_default_and_the_same_value_spelt_out_are_one_entry():
    path = write_plugin("idea", IDEA)
    assert (
        choice(path).identity
        == choice(path, "idea(strength=1.0)").identity
        != choice(path, "idea(strength=2)").identity
    )


@pytest.mark.parametrize(
    ("helper", "statement", "value"),
    [
        ("helper.py", "import helper", "helper.VALUE"),
        ("helper.py", "from . import helper", "helper.VALUE"),
        ("tools/deep.py", "import tools.deep", "tools.deep.VALUE"),
        ("tools/deep.py", "from tools.deep import VALUE", "VALUE"),
    ],
)
def test_editing_an_imported_module_changes_the_hash_and_the_code_that_runs(helper, statement, value):
    path = write_plugin("idea", f"{IDEA}    def value(self):\n        {statement}\n        return {value}\n")
    Path(helper).parent.mkdir(exist_ok=True)
    versions = []
    for number in (1, 2):
        Path(helper).write_text(f"VALUE = {number}")
        versions.append(choice(path))
    assert [version.make().value() for version in versions] == [1, 2]
    assert versions[0].hash != versions[1].hash


def test_a_plugin_that_is_sent_away_needs_no_files_and_starts_afresh_with_its_helpers():
    uses = "    def use(self):\n        import helper\n        helper.uses.append(1)\n        return len(helper.uses)\n"
    Path("helper.py").write_text("uses = []")
    chosen = choice(path := write_plugin("idea", IDEA + uses))
    unload(chosen.source)
    path.unlink(), Path("helper.py").unlink()
    sent = pickle.loads(pickle.dumps(chosen))
    assert [sent.make(fresh=True).use(), sent.make().use(), sent.make(fresh=True).use()] == [1, 2, 1]


def test_a_plugin_can_extend_a_built_in_defense_which_is_not_copied():
    chosen = choice(
        write_plugin("idea", "from defenses.dropout import Dropout\nclass Idea(Dropout):\n    name = 'idea'")
    )
    assert chosen.params == {"p": 0.5} and list(chosen.source.files) == ["idea"]
    assert isinstance(chosen.make(fresh=True), Dropout)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x = (", r"idea.py, line 6: SyntaxError"),
        ("x = 1\nimport not_installed", r"idea.py, line 7: ModuleNotFoundError"),
        ("raise SystemExit", r"line 6: SystemExit"),
        ("class Idea(Defense): pass", "no subclass of Defense or Attack with"),
        (IDEA.replace('"idea"', '"Dropout"'), "taken already"),
        (IDEA.replace('"idea"', '"my-idea"'), "underscores"),
        (IDEA.replace("@dataclass(frozen=True)", ""), "@dataclass"),
        (IDEA.replace("Defense", "Attack"), "access is"),
    ],
)
def test_a_broken_file_is_an_error_that_names_the_cause(body, message):
    with pytest.raises(InputError, match=message):
        Registry([write_plugin("idea", body)])


def test_entry_points_are_found_and_a_broken_one_stops_nothing(tmp_path, monkeypatch, capsys):
    write_plugin("site/good_plugin", IDEA)
    write_plugin("site/bad_plugin", "1 / 0")
    (info := tmp_path / "site" / "ideas-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ideas\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[leakboard.plugins]\nbad = bad_plugin\ngone = absent\nidea = good_plugin:Idea\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    found = Registry()
    assert found.stacks("idea")[0][0].make().strength == 1
    assert len(found.problems) == 2
    assert cli("list") == 0
    assert "Skipped the plug-in bad = bad_plugin: ZeroDivisionError" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["1 / 0", "def broken(:", "x = 1"])
def test_a_broken_file_in_the_defenses_folder_is_an_error_if_it_is_asked_for(monkeypatch, tmp_path, text):
    folder = tmp_path / "defenses"
    folder.mkdir()
    path = folder / "draft.py"
    path.write_text(text)
    monkeypatch.setattr("bench.plugins.registry.DEFENSES_FOLDER", folder)
    assert not Registry().defenses
    with pytest.raises(InputError, match=r"draft\.py"):
        Registry([path])


def test_a_built_in_defense_may_be_named_as_a_plugin():
    assert Registry([ROOT / "defenses" / "dropout.py"]).defenses["dropout"].built_in
