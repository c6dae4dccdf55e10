"""Which imported modules are a plug-in's helpers, and which are libraries."""

import sys
from pathlib import Path

import pytest

from bench import InputError
from bench.plugins.libraries import is_library
from bench.plugins.registry import Registry

PLUGIN = """
from bench import Defense

class Idea(Defense):
    name = "{name}"

    def imported(self):
        import {module}
        return {module}
"""


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def plugin_importing(module, folder="plugins", name="idea"):
    path = write(f"{folder}/idea.py", PLUGIN.format(name=name, module=module))
    return Registry([path]).stacks(name)[0][0]


def write_metadata(folder, project="graph_tools", **files):
    files = {"METADATA": f"Name: {project}\nVersion: 1\n", "RECORD": "graph_tools/__init__.py,,\n"} | files
    for name, text in files.items():
        write(f"{folder}/{project}-1.dist-info/{name}", text)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The file of the package `graph_tools` in the folder `modules`. That folder and `other` are on Python's path."""
    file = write(tmp_path / "modules/graph_tools/__init__.py", "VALUE = 1")
    (tmp_path / "other").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "other")
    monkeypatch.syspath_prepend(tmp_path / "modules")
    yield file
    sys.modules.pop("graph_tools", None)


@pytest.mark.parametrize(
    ("metadata_folder", "project", "plugin_folder"),
    [
        pytest.param("modules", "graph_tools", "plugins", id="pip install --target"),
        pytest.param("modules", "another_name", "plugins", id="a project named unlike its package"),
        pytest.param("modules", "graph_tools", "modules", id="installed into the plug-in's folder"),
        pytest.param("other", "graph_tools", "plugins", id="a copy without metadata"),
    ],
)
def test_a_library_on_the_path_is_imported_once_and_never_hashed(package, metadata_folder, project, plugin_folder):
    write_metadata(metadata_folder, project)
    chosen = plugin_importing("graph_tools", plugin_folder)
    assert list(chosen.source.files) == ["idea"]
    assert chosen.make(fresh=True).imported() is chosen.make(fresh=True).imported() is sys.modules["graph_tools"]


@pytest.mark.parametrize(
    "surround",
    [
        pytest.param(lambda: None, id="alone"),
        pytest.param(lambda: write_metadata("modules", "unrelated", RECORD="unrelated.py,,\n"), id="beside a library"),
        pytest.param(lambda: write("modules/graph_tools.egg-info/top_level.txt", "graph_tools"), id="once built"),
        pytest.param(lambda: write_metadata("other", **{"direct_url.json": "{}"}), id="once installed from its folder"),
        pytest.param(lambda: write_metadata("other", "unrelated"), id="named like a part of some library"),
    ],
)
def test_the_users_own_package_on_the_path_is_a_helper(package, surround):
    surround()
    before = plugin_importing("graph_tools")
    package.write_text("VALUE = 2")
    after = plugin_importing("graph_tools")
    assert before.hash != after.hash
    assert [before.make().imported().VALUE, after.make().imported().VALUE] == [1, 2]
    assert "graph_tools" not in sys.modules


def test_a_trained_model_knows_a_plugin_that_an_earlier_release_hashed_together_with_its_library(package):
    hash_from_adffe07 = "h16f7c0413aa0"
    write_metadata("modules")
    chosen = plugin_importing("graph_tools")
    assert chosen.content_hash != hash_from_adffe07
    assert chosen.matches_card_hash(hash_from_adffe07)
    assert not plugin_importing("graph_tools", name="edited").matches_card_hash(hash_from_adffe07)


def test_a_checkout_of_a_library_that_leakboard_shares_objects_with_is_a_library(package):
    assert is_library(write("modules/torch_geometric/__init__.py").absolute())


def test_two_plugins_keep_their_own_helpers_of_the_same_name():
    for name in ("first", "second"):
        write(f"{name}/helper.py", f"VALUE = {name!r}")
        write(f"{name}/idea.py", PLUGIN.format(name=name, module="helper"))
    [stack] = Registry([Path("first/idea.py"), Path("second/idea.py")]).stacks("first + second")
    defenses = [choice.make(fresh=True) for choice in stack]
    assert [defense.imported().VALUE for defense in defenses] == ["first", "second"]
    assert "helper" not in sys.modules


def test_helpers_can_import_each_other_in_every_form_and_find_their_data_files():
    write("plugins/tools/__init__.py", "from .first import *\nfrom . import second as renamed\n")
    write("plugins/tools/first.py", "import tools.second as other\nFIRST = other.SECOND + 1\n")
    write("plugins/tools/second.py", "from tools import first\nfrom .inner.deep import DEEP\nSECOND = DEEP + 1\n")
    write("plugins/tools/inner/deep.py", "from ..data import DATA\nDEEP = DATA + 1\n")
    write("plugins/tools/data.py", "import pathlib\nDATA = int(pathlib.Path(__file__).with_suffix('.txt').read_text())")
    write("plugins/tools/data.txt", "10")
    tools = plugin_importing("tools").make().imported()
    assert (tools.FIRST, tools.renamed.SECOND) == (13, 12)


@pytest.mark.parametrize(("text", "error"), [("\n1 / 0", "ZeroDivisionError"), ("\nx = (", "SyntaxError")])
def test_an_error_in_a_helper_names_its_file_and_line_every_time(text, error):
    write("helper.py", text)
    for _ in range(2):
        with pytest.raises(InputError, match=rf"helper\.py, line 2: {error}"):
            Registry([write("idea.py", "import helper")])
