"""The published boards and their suites.

A board of the present protocol must be exactly what its suite and the tuner give. One of an earlier protocol must still
open, and takes no new entry.
"""

import json
import re
from dataclasses import replace
from functools import cache

import frictionless
import pandas as pd
import pytest

from bench.checks.command import check_spec
from bench.plugins.built_in import BUILT_IN_DEFENSES
from bench.plugins.registry import Registry
from bench.protocol.suite import load_suite
from bench.protocol.tuned_settings import workload_name
from bench.protocol.versions import PROTOCOL_VERSION
from bench.report.index import index
from bench.results.columns import ATTACK_KEY
from bench.results.files import read_results
from bench.results.names import names_in
from bench.running.machine import Machine
from bench.tuning.trials import plan_trials
from tests import readme
from tests.boards import require_made_from_its_suite
from tests.support import ROOT, cli

LEADERBOARDS = ROOT / "leaderboards"
BOARDS = sorted(path.parent for path in LEADERBOARDS.glob("*/datapackage.json"))
INDEX = LEADERBOARDS / "index.html"
README = (LEADERBOARDS / "README.md").read_text()
each_board = pytest.mark.parametrize("folder", BOARDS, ids=lambda folder: folder.name)

# The boards are opened once, and so by one process.
pytestmark = pytest.mark.xdist_group("boards")


@cache
def opened(folder):
    return read_results(folder)


def protocol_of(folder):
    [protocol] = set(opened(folder).leaderboard.protocol_version)
    return protocol


@each_board
def test_the_data_package_is_valid_and_the_page_small(folder):
    package = json.loads((folder / "datapackage.json").read_text())
    report = frictionless.Package(package, basepath=str(folder)).validate(limit_rows=5000)
    assert report.valid, report.flatten(["message"])
    assert (folder / "report.html").stat().st_size < 3_000_000


@each_board
def test_the_table_is_that_of_the_records_and_no_entry_failed(folder):
    results = opened(folder)
    written = pd.read_csv(folder / "leaderboard.csv")
    means = results.runs.groupby(ATTACK_KEY, sort=False)[["acc", "auc"]].mean()
    pd.testing.assert_frame_equal(means, results.attacks.set_index(ATTACK_KEY)[["acc", "auc"]], atol=1e-6, rtol=0)
    columns = ["defense", "rank", "utility", "leakage", "protocol"]
    pd.testing.assert_frame_equal(results.leaderboard[columns], written[columns], check_dtype=False)
    assert written["rank"].notna().all()


@each_board
def test_the_readme_names_the_protocol_of_each_board(folder):
    assert f"| `{folder.name}` | {protocol_of(folder)} |" in README


@each_board
def test_a_board_is_that_of_its_suite_or_else_takes_no_new_entry(folder, request, capsys):
    if protocol_of(folder) == PROTOCOL_VERSION:
        machine = Machine.resolve(request.getfixturevalue("real_data"))
        require_made_from_its_suite(opened(folder), folder.name, machine)
    else:
        assert cli("submit", "dropout", "--suite", folder.name, "--board", folder, "--jobs=0") == 2
        assert re.search("measured under protocol|no folder of tunings", capsys.readouterr().err)


def committed():
    """What a plain clone has, even where a run has left scores and logs beside it."""
    ignored = ("*scores.csv.gz", "*.scores.gz", "run.log", ".lock")
    files = (path for folder in BOARDS for path in folder.rglob("*") if "replaced" not in path.parts)
    return {INDEX, *(path for path in files if path.is_file() and not any(map(path.match, ignored)))}


def test_the_boards_stay_under_40_mb():
    assert sum(path.stat().st_size for path in committed()) < 40_000_000


def test_every_link_of_a_page_leads_somewhere():
    files = committed()
    texts = {path: path.read_text() for path in files if path.suffix == ".html"}
    anchors = {path: set(re.findall(r' id="([^"]*)"', text)) for path, text in texts.items()}
    for page, text in texts.items():
        links = set(re.findall(r'<a href="(?!https:)([^"#]*)#?([^"]*)"', text))
        assert links
        for name, anchor in links:
            target = (page.parent / (name or page.name)).resolve()
            assert target in files, page
            assert not anchor or anchor in anchors[target], page


def test_the_front_page_is_that_of_the_boards():
    # A failed comparison of the two texts would take pytest minutes to explain.
    is_current = INDEX.read_text() == index({folder.name: opened(folder) for folder in BOARDS})
    assert is_current, "Run `make boards`."


def test_the_figures_of_the_projects_readme_are_those_of_the_flagship():
    flagship = opened(readme.FLAGSHIP)
    if not {name for spec in flagship.leaderboard.defense for name in names_in(spec)} <= set(BUILT_IN_DEFENSES):
        pytest.skip("A submission does not change the README. Whoever accepts it runs `make docs`.")
    outdated = [path.name for path, text in readme.generated_files(flagship).items() if path.read_text() != text]
    assert outdated == [], "Run `make docs`."


@each_board
def test_a_board_names_the_command_that_made_it(folder):
    assert opened(folder).about["commands"] == [f"leakboard run {folder.name}"]


def test_every_file_in_defenses_is_on_the_flagship_and_a_submitted_one_passes_check():
    suite = load_suite("defenses", {})
    in_folder = set(Registry().defenses)
    assert {name for part in suite.parts for spec in part.defenses for name in names_in(spec)} == in_folder
    for name in in_folder - set(BUILT_IN_DEFENSES):
        assert [finding.problem for finding in check_spec(name, []) if finding.problem and not finding.note] == []


def test_the_workloads_that_are_to_join_the_flagship_get_its_methods_and_its_tuning():
    flagship = load_suite("defenses", {})
    to_join = load_suite(LEADERBOARDS / "drafts" / "defenses.toml", {})
    parts = [*flagship.parts, *to_join.parts]
    assert len({workload_name(part) for part in parts}) == len(parts) == 7
    assert len({(tuple(part.defenses), part.judged, part.rounds, part.seed) for part in parts}) == 1
    assert to_join.tuning.with_folder(to_join.tuning.folder.resolve()) == flagship.tuning


def test_the_flagship_tunes_three_settings_of_each_method_and_one_of_each_guarantee(real_data):
    suite = load_suite("defenses", {})
    assert suite.tuning.folder == ROOT / "bench" / "suites" / "tuning" / "defenses"

    # Every workload has the same methods, so two stand for all.
    parts = tuple(part for part in suite.parts if part.canaries)
    for trials in plan_trials(replace(suite, parts=parts), Machine.resolve(real_data)):
        guarantees = [search.spec for search in trials.searches if search.goal == "utility"]
        methods = ("dp_sgd", "pretrain + dp_sgd", "pate")
        assert guarantees == [f"{method}(epsilon={epsilon})" for method in methods for epsilon in (1, 3, 8)]
        for search in trials.searches:
            if not set(search.space.defenses) & set(suite.tuning.fewer_trials):
                assert search.count == 8
