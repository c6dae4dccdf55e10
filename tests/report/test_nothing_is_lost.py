"""Whatever is done to a board's folder, no command loses a whole record, and none leaves an earlier structure."""

import errno
import gzip
import json
import os
import shutil
import tempfile
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bench.cli import boards
from bench.errors import InputError, MachineError
from bench.report.output import Output
from bench.results.files import read_results
from bench.results.merging import updated
from bench.results.tables import packed
from tests.results.boards import records_of

SECRET = "CCOc1ccccc1"
DEFENSES = ("none", "first", "second")


@cache
def record(defense, epochs=1, leakage=0.7):
    [plain] = records_of({defense: (0.6, leakage)}, about={"protocol": {"attacks": [], "epochs": epochs}})
    at_risk = [{"graph": 1, "line": 3, "smiles": SECRET, "class": "1", "attack": "loss", "risk": 0.5}]
    scores = {"pool": "clean", "round": 0, "quarter": 0, "attack": "loss", "repeat": 0, "graph": 1, "weight": 1}
    return replace(
        plain,
        entry=plain.entry | {"protocol": f"h{epochs}"},
        rows={**plain.rows, "at_risk": at_risk},
        scores=packed(pd.DataFrame([plain.names | scores | {"member": True, "score": leakage + epochs}])),
    )


class UnrankedBoard:
    """A board without ranks and their intervals, which would take most of the time and decide nothing here."""

    def __init__(self, records):
        self.records = list(records)
        self.about = {"protocols": {record.entry["protocol"]: record.about["protocol"] for record in self.records}}

    def __getattr__(self, name):
        if name == "leaderboard":
            return pd.DataFrame([record.entry for record in self.records])
        return pd.DataFrame([record.names | row for record in self.records for row in record.rows.get(name, [])])


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A board with structures, and another to merge it with. Pages are slow to make, and are tested elsewhere."""
    folder = tmp_path_factory.mktemp("start")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.report.output.report_files", lambda *_, **__: {"report.html": b"a page"})
        patch.setattr("bench.cli.terminal.show_board", lambda *_: None)
        for module in ("report.output", "results.files", "results.merging", "results.board"):
            patch.setattr(f"bench.{module}.Results", UnrankedBoard)
        Output(folder / "board", structures=True).save(lambda _: [record(name) for name in DEFENSES], "D: a note\n")
        Output(folder / "other").save(lambda _: [record("none", leakage=0.9), record("third")])
        yield folder


def whole_contents(folder):
    """What each whole record and each whole file of scores says, read without Leakboard's code."""
    found = set()
    for path in folder.rglob("records/*.gz"):
        if ".part" in str(path.relative_to(folder)):  # A killed command had not finished saving it.
            continue
        with suppress(OSError, EOFError, zlib.error, ValueError, KeyError):
            text = gzip.decompress(path.read_bytes())
            if text.startswith(b"{"):
                stored = json.loads(text)
                text = json.dumps([stored["format"], stored["entry"], stored["rows"]["runs"]]).encode()
            found.add(text)
    return found - {b""}


def holds_a_structure(path):
    content = path.read_bytes()
    with suppress(zlib.error):
        content = zlib.decompressobj(wbits=31).decompress(content)
    return SECRET.encode() in content


def in_later_format(path):
    if path.name.endswith(".json.gz"):
        stored = json.loads(gzip.decompress(path.read_bytes()))
        path.write_bytes(gzip.compress(json.dumps(stored | {"format": 3}).encode()))
    elif path.suffix == ".json":
        path.write_text(path.read_text().replace('"format": 2', '"format": 3').replace('"format": 1', '"format": 2'))


def garble(path):
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + b"\xff\x00garbled" + content[middle + 9 :])


def edit_lines(change):
    return lambda path: path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


DAMAGE = {
    "delete a row": edit_lines(lambda lines: lines[:-1]),
    "double a row": edit_lines(lambda lines: lines + lines[-1:]),
    "rename the dataset": edit_lines(lambda lines: [line.replace(b"D,", b"E,") for line in lines]),
    "truncate": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "garble": garble,
    "remove": Path.unlink,
    "rename": lambda path: path.rename(path.with_name(f"old {path.name}")),
    "later format": in_later_format,
}
TARGETS = (
    *("records/*.json.gz", "records/*none*.json.gz", "records/*.scores.gz", "leaderboard.csv", "runs.csv"),
    *("datapackage.json", ".written.json", "run.log"),
)
COMMANDS = {
    "run": lambda board, new: Output(board).save(lambda _: new),
    "run with structures": lambda board, new: Output(board, structures=True).save(lambda _: new),
    "update": lambda board, new: Output(board, update=True).save(lambda there: reduce(updated, new, there)),
    "merge": lambda board, new: boards.merge([board.with_name("other"), board], board),
    "brief merge": lambda board, new: boards.merge([board], board, brief=True),
    "report": lambda board, new: boards.report(board),
}


class Killed(BaseException):
    pass


def fail_after(patch, count, error):
    """Let so many changes to files succeed. A killed process makes no more, and a full disk still allows removals."""
    left = [count]

    def failing(real):
        def call(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                raise error
            return real(*arguments, **options)

        return call

    if isinstance(error, Killed):
        operations = [(os, "replace"), (Path, "rename"), (Path, "unlink"), (shutil, "copy2")]
    else:
        operations = [(Path, "write_bytes"), (shutil, "copy2")]
    for owner, name in operations:
        patch.setattr(owner, name, failing(getattr(owner, name)))


damages = st.tuples(st.sampled_from(list(DAMAGE)), st.sampled_from(TARGETS), st.integers(0, 2))
new_records = st.builds(
    lambda defenses, epochs, leakage: [record(name, epochs, leakage) for name in DEFENSES[:defenses]],
    st.integers(1, 3),
    st.sampled_from([1, 2]),
    st.sampled_from([0.7, 0.8]),
)
accidents = st.none() | st.tuples(st.integers(0, 30), st.sampled_from([Killed(), OSError(errno.ENOSPC, "full")]))
steps = st.tuples(st.lists(damages, max_size=3), st.sampled_from(list(COMMANDS)), new_records, accidents)


@settings(max_examples=50, phases=[Phase.generate])  # Shrinking a failure would take minutes.
@given(st.lists(steps, min_size=1, max_size=3))
def test_no_command_loses_a_whole_record_whatever_was_done_to_the_folder(start, history):
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(start, Path(scratch, "work"))
        board = root / "board"
        for damage, command, new, accident in history:
            for kind, pattern, place in damage:
                paths = sorted(board.glob(pattern))
                with suppress(OSError, EOFError, ValueError, zlib.error, ZeroDivisionError):  # It was damaged already.
                    DAMAGE[kind](paths[place % len(paths)])
            before = whole_contents(board)
            finished = False
            with pytest.MonkeyPatch.context() as patch, suppress(InputError, MachineError, Killed):
                if accident:
                    fail_after(patch, *accident)
                COMMANDS[command](board, new)
                finished = True

            assert before <= whole_contents(board) | whole_contents(root / "board-private")
            if finished and command != "run with structures":
                assert not [path for path in board.rglob("*") if path.is_file() and holds_a_structure(path)]


view_damages = st.tuples(
    st.sampled_from([kind for kind in DAMAGE if kind != "later format"]),
    st.sampled_from(["leaderboard.csv", "runs.csv", "attacks.csv", "datapackage.json", ".written.json", "run.log"]),
)


@settings(max_examples=15)
@given(st.lists(view_damages, min_size=1, max_size=4), st.sampled_from(["update", "brief merge", "report"]))
def test_no_edit_to_a_view_takes_an_entry_off_the_board(start, damage, command):
    with tempfile.TemporaryDirectory() as scratch:
        board = shutil.copytree(start / "board", Path(scratch, "board"))
        for kind, name in damage:
            if (board / name).exists():
                DAMAGE[kind](board / name)
        COMMANDS[command](board, [record("third")])
        expected = {*DEFENSES, "third"} if command == "update" else set(DEFENSES)
        assert {record.entry["defense"] for record in read_results(board).records if record.scores} == expected
