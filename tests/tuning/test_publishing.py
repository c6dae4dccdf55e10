"""Make a tiny board as the published ones are made, publish it, and submit a defense to it."""

import re
import runpy
import shutil
import tomllib
from pathlib import Path

import pytest

from bench.errors import InputError
from bench.plugins.built_in import BUILT_IN_FILES
from bench.plugins.template import write_template
from bench.protocol.suite import load_suite
from bench.protocol.tunings import TuningFolder
from bench.report.folder import Folder
from bench.results.files import read_results
from bench.running.machine import Machine
from bench.tuning.boards import make_board, publish_board
from tests.boards import require_made_from_its_suite
from tests.support import ROOT, cli, count_trainings

pytestmark = pytest.mark.xdist_group("publishing")  # The tests share what is slow to make.

SUITE = """
description = "A tiny board."
datasets = '{dataset}'
defenses = ["weight_decay", "label_only"]
attacks = ["loss"]
rounds = 1
epochs = 8

[tuning]
folder = "tuning/tiny"
trials = 4
fewer_trials = {{ weight_decay = 3 }}
"""
SUBMIT = ["submit", "a_newcomer", "--suite=tiny.toml", "--jobs=0"]


def remake(*arguments):
    main = runpy.run_path(str(ROOT / "leaderboards" / "remake.py"))["main"]
    return main([*arguments, "tiny.toml", "--boards=leaderboards", "--jobs=0"])


def files_in(folder):
    """The content of each file that git would not ignore."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name not in (".lock", "run.log")]
    return {path.as_posix(): path.read_bytes() for path in paths if path.parts[0] != "cache"}


@pytest.fixture(scope="module")
def published(toy, tmp_path_factory):
    """A folder like the repository's, with a suite, the draft of its board, and the board as it was published."""
    root = tmp_path_factory.mktemp("repository")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr("bench.report.page.section_figures", lambda *_: ())
        patch.setenv("LEAKBOARD_CACHE", str(tmp_path_factory.mktemp("store")))
        Path("tiny.toml").write_text(SUITE.format(dataset=toy))
        assert remake("run", "drafts") == 0
        assert remake("publish", "drafts") == 0
    return root


@pytest.fixture
def clone(published, monkeypatch, undrawn):
    """Work in a copy of that folder, with an empty store and a folder `defenses` of its own."""
    shutil.copytree(published, ".", dirs_exist_ok=True)
    folder = Path("defenses").resolve()
    folder.mkdir()
    for path in BUILT_IN_FILES.values():
        (folder / path.name).symlink_to(path)
    monkeypatch.setattr("bench.plugins.registry.DEFENSES_FOLDER", folder)


def test_a_published_board_has_the_tuned_settings_that_its_suite_then_runs(clone):
    results = read_results(Path("leaderboards/tiny"))
    [tuning] = tomllib.loads(Path("tuning/tiny/weight_decay.toml").read_text())["method"]
    assert set(results.leaderboard.defense) == {"none", "label_only", *tuning["settings"]}
    assert results.leaderboard.tuned.sum() == len(tuning["trials"]) == 3
    assert results.about["description"].endswith("slow methods had fewer tuning trials: weight_decay at most 3.")
    assert not list(Path().rglob("*scores*.gz"))
    require_made_from_its_suite(results, "tiny.toml", Machine.resolve())


def test_before_its_tuning_a_suite_runs_each_method_at_its_defaults_and_says_so(clone):
    shutil.rmtree("tuning")
    plan = Machine.resolve().plan(load_suite("tiny.toml", {}))
    assert {cell.label: cell.tuned for cell in plan.cells} == {"none": None, "weight_decay": False, "label_only": None}
    assert "1 of 3 entries are marked untuned" in plan.notes[-1]


def test_a_finished_draft_needs_no_training_and_no_change_though_the_store_is_gone(clone, monkeypatch):
    before = files_in("drafts")
    trained = count_trainings(monkeypatch)
    assert remake("run", "drafts") == 0
    assert not trained
    assert files_in("drafts") == before


def test_a_board_is_published_with_its_suites_description_as_it_is_then(clone):
    before = read_results(Path("leaderboards/tiny")).leaderboard
    Path("tiny.toml").write_text(Path("tiny.toml").read_text().replace("A tiny board.", "Read this with care."))
    assert remake("publish", "drafts") == 0
    assert "Read this with care." in Path("leaderboards/tiny/report.html").read_text()
    assert read_results(Path("leaderboards/tiny")).leaderboard.equals(before)


def test_a_board_grows_by_a_workload_from_a_draft_that_has_no_other_and_is_ahead_of_the_suite(clone):
    suite_text = Path("tiny.toml").read_text()
    before = files_in("leaderboards/tiny/records")
    shutil.rmtree("drafts")
    with pytest.raises(InputError, match="nothing to publish"):
        remake("publish", "drafts")

    Path("drafts").mkdir()
    Path("drafts/tiny.toml").write_text(f'models = ["sage", "gin"]\nlr = 0.01\n{suite_text}')
    draft_suite = load_suite("drafts/tiny.toml", {})
    assert make_board(draft_suite, Path("drafts/tiny"), Machine.resolve(jobs=0), print) == []

    # The first part is the published workload, which has the default model.
    Path("tiny.toml").write_text(suite_text + '[[part]]\n[[part]]\nmodels = "sage"\nlr = 0.01\n')
    assert remake("publish", "drafts") == 0

    results = read_results(Path("leaderboards/tiny"))
    assert results.leaderboard.groupby("model").size().to_dict() == {"gcn": 5, "sage": 5}
    assert before.items() < files_in("leaderboards/tiny/records").items()
    assert TuningFolder(Path("tuning/tiny")).workloads() == {"toy", "toy, sage"}
    assert results.about["commands"] == ["leakboard run tiny.toml"]
    require_made_from_its_suite(results, "tiny.toml", Machine.resolve())


def test_a_draft_that_is_stopped_twice_and_loses_its_store_redoes_no_trial_and_no_entry(clone, monkeypatch):
    suite = load_suite("tiny.toml", {})
    draft = Path("again")
    draft.joinpath("tuning").mkdir(parents=True)
    shutil.copy("drafts/tiny/tuning/none.toml", draft / "tuning")
    trained = count_trainings(monkeypatch)

    def stop_after_first(target, name):
        real = getattr(*target)

        def stopping(*arguments):
            real(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(*target, stopping)
            make_board(suite, draft, Machine.resolve(cache=f"cache/{name}", jobs=0), print)

    stop_after_first((TuningFolder, "save"), "first")
    assert len(trained) == 2 * 4  # none and one trial
    stop_after_first((Folder, "write"), "second")
    assert len(trained) == (2 + 2 + 1) * 4  # the other two trials, and the entry of none
    with pytest.raises(InputError, match="4 of 5 entries are left"):
        publish_board(suite, draft, Path("leaderboards/tiny"), Machine.resolve())

    assert make_board(suite, draft, Machine.resolve(cache="cache/third", jobs=0), print) == []
    assert len(trained) == (5 + 4) * 4
    assert (
        files_in("again/tuning")["again/tuning/weight_decay.toml"] == Path("tuning/tiny/weight_decay.toml").read_bytes()
    )


def test_a_submission_adds_its_tuning_page_and_records_and_ends_with_its_rank(clone, capsys, monkeypatch):
    write_template("a_newcomer").rename("defenses/a_newcomer.py")
    before = files_in(".")
    trained = count_trainings(monkeypatch)
    assert cli(*SUBMIT) == 0
    assert len(trained) == (1 + 4 + 3) * 4  # the trial of none, four trials and three entries
    printed = capsys.readouterr()
    assert len((printed.out + printed.err).splitlines()) < 40
    last_sentence = " ".join(printed.out.split()).rpartition(". ")[2]
    assert re.match(r"A newcomer has rank \d of the 3 methods", last_sentence)

    after = files_in(".")
    added = sorted(set(after) - set(before))
    page_and_tuning = ["leaderboards/tiny/methods/a_newcomer.html", "tuning/tiny/a_newcomer.toml"]
    assert [name for name in added if "/records/" not in name] == page_and_tuning
    assert len(added) == 5
    assert all(after[name] == content for name, content in before.items() if name.endswith((".json.gz", ".toml")))
    assert b".py" not in after["tuning/tiny/a_newcomer.toml"]

    # The suite now has the method, though its file was not edited.
    results = read_results(Path("leaderboards/tiny"))
    assert results.leaderboard.query("method == 'a_newcomer'").tuned.tolist() == [True] * 3
    require_made_from_its_suite(results, "tiny.toml", Machine.resolve())

    assert cli(*SUBMIT) == 0
    assert files_in(".") == after
    assert len(trained) == (1 + 4 + 3) * 4


@pytest.mark.parametrize(
    ("file", "old", "new", "status", "message"),
    [
        ("tiny.toml", "epochs = 8", "epochs = 9", 2, "until it has been made again"),
        ("tiny.toml", 'folder = "tuning/tiny"', "", 2, "has no folder of tunings"),
        ("defenses/a_newcomer.py", "ranges =", "# ranges =", 2, "no ranges to tune them in"),
        ("defenses/a_newcomer.py", 'name = "a_newcomer"', 'name = "other"', 2, "must be in"),
        ("defenses/a_newcomer.py", "return replace(", "return 1 / 0 + replace(", 1, "Every trial of a_newcomer failed"),
    ],
)
def test_a_submission_that_cannot_be_ranked_changes_nothing(clone, capsys, file, old, new, status, message):
    write_template("a_newcomer").rename("defenses/a_newcomer.py")
    Path(file).write_text(Path(file).read_text().replace(old, new))
    before = files_in(".")
    assert cli(*SUBMIT) == status
    assert message in capsys.readouterr().err
    assert files_in(".") == before
