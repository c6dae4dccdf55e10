"""The published boards."""

import json
import re
import tomllib
from functools import cache

import frictionless
import pandas as pd
import pytest

from bench.protocol.suite import load_suite
from bench.protocol.versions import PROTOCOL_VERSION
from bench.report.index import index
from bench.results.columns import ATTACK_KEY
from bench.results.files import read_results
from bench.results.names import method_of
from bench.running.machine import Machine
from bench.running.staleness import stale_cells
from bench.tuning.trials import plan_tunings
from tests.support import ROOT, registry

BOARDS = sorted(path.parent for path in (ROOT / "leaderboards").glob("*/datapackage.json"))
INDEX = ROOT / "leaderboards" / "index.html"
README = (ROOT / "leaderboards" / "README.md").read_text()
each_board = pytest.mark.parametrize("folder", BOARDS, ids=lambda folder: folder.name)


@each_board
def test_the_data_package_is_valid_and_the_page_small(folder):
    package = json.loads((folder / "datapackage.json").read_text())
    report = frictionless.Package(package, basepath=str(folder)).validate(limit_rows=5000)
    assert report.valid, report.flatten(["message"])
    assert (folder / "report.html").stat().st_size < 3_000_000


@cache
def opened(folder):
    return read_results(folder)


@each_board
def test_the_table_is_that_of_the_records(folder):
    results, written = opened(folder), pd.read_csv(folder / "leaderboard.csv")
    means = results.runs.groupby(ATTACK_KEY, sort=False)[["acc", "auc"]].mean()
    pd.testing.assert_frame_equal(means, results.attacks.set_index(ATTACK_KEY)[["acc", "auc"]], atol=1e-6, rtol=0)
    columns = ["defense", "rank", "utility", "leakage", "protocol"]
    pd.testing.assert_frame_equal(results.leaderboard[columns], written[columns], check_dtype=False)
    assert written["rank"].notna().all() and f"| `{folder.name}` | {len(written)} |" in README


@each_board
def test_a_board_has_its_suites_entries_under_the_protocol_that_the_readme_names(folder, real_data):
    results = opened(folder)
    [protocol] = set(results.leaderboard.protocol_version)
    assert f"were measured under protocol {protocol}" in README
    cells = Machine.resolve(real_data).plan(load_suite(folder.name, {})).cells
    assert {str(cell) for cell in cells} == {str(record) for record in results.records}
    to_run_again = [] if protocol == PROTOCOL_VERSION else cells
    assert list(map(str, stale_cells(cells, results.records))) == list(map(str, to_run_again))


def committed():
    """What a plain clone has, even where a run has left scores and logs beside it."""
    ignored = ("*scores.csv.gz", "*.scores.gz", "run.log", ".lock")
    files = (path for folder in BOARDS for path in folder.rglob("*") if "replaced" not in path.parts)
    return {INDEX, *(path for path in files if path.is_file() and not any(map(path.match, ignored)))}


def test_the_boards_stay_small():
    assert sum(path.stat().st_size for path in committed()) < 25_000_000


def test_every_link_of_a_page_leads_somewhere():
    files = committed()
    for page in (path for path in files if path.suffix == ".html"):
        links = re.findall(r'<a href="([^"#]*)#?([^"]*)"', page.read_text())
        assert links
        for name, anchor in links:
            assert (target := page.parent / (name or page.name)) in files, page
            assert not anchor or f'id="{anchor}"' in target.read_text(), page


def test_the_front_page_is_that_of_the_boards():
    assert INDEX.read_text() == index({folder.name: opened(folder) for folder in BOARDS})


@each_board
def test_the_command_of_a_page_names_just_its_entries(folder):
    assert f'<pre id="command">leakboard run {folder.name}</pre>' in (folder / "report.html").read_text()
    parts = load_suite(folder.name, {}).parts
    named = sum(len(part.datasets) * len(part.models) * len({"none", *part.defenses}) for part in parts)
    assert named == len(opened(folder).records)


@pytest.mark.parametrize(
    ("board", "tuned", "dataset"),
    [("defenses", "BBBP", "HIV"), ("molecules", "ESOL", "ESOL"), ("molecules", "ESOL", "Biogen-ADME")],
)
def test_molecules_has_the_first_choices_of_an_equal_tuning(board, tuned, dataset):
    record = tomllib.loads((ROOT / "leaderboards" / board / "tuning" / f"{tuned}.toml").read_text())
    trials = record["tuning"]["method"]
    [part] = [part for part in load_suite("molecules", {}).parts if part.datasets == [dataset]]
    assert len({len(method["trials"]) for method in trials}) == 1
    assert {(method["dataset"], method["model"]) for method in trials} == {(tuned, *part.models)}
    assert part.seed not in {method["seed"] for method in trials}
    for method in {method_of(spec) for spec in part.defenses if "(" in spec}:
        entered = of_method(method, part.defenses)
        assert entered == of_method(method, record["defenses"])[: len(entered)]


def of_method(method, specs):
    return [spec for spec in specs if method_of(spec) == method]


def test_the_flagship_has_every_built_in_defense_with_as_many_choices_of_the_tuning_that_a_new_one_gets():
    ranged, counts = [name for name, plugin in registry().defenses.items() if plugin.cls.ranges], set()
    for tuning in plan_tunings(load_suite("defenses", {"defenses": ranged}), None):
        [dataset] = tuning.suite.parts[0].datasets
        [part] = [part for part in load_suite("defenses", {}).parts if part.datasets == [dataset]]
        record = tomllib.loads((ROOT / "leaderboards" / "defenses" / "tuning" / f"{dataset}.toml").read_text())
        tried = {method["ranges"]: method for method in record["tuning"]["method"]}
        assert set(map(method_of, part.defenses)) == set(registry().defenses) and part.lr == record["lr"]
        assert {(method["dataset"], method["model"]) for method in tried.values()} == {(dataset, *part.models)}
        for space, drawn in tuning.methods:
            own, entered = tried[str(space)], of_method(space.method, part.defenses)
            assert [trial["defense"] for trial in own["trials"]] == list(drawn)
            assert own["attacks"] == tuning.attacks and own["seed"] != part.seed
            assert entered == of_method(space.method, record["defenses"])[: len(entered)]
            counts.add(len(entered))
    assert len(counts) == 1
