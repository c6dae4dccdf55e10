"""An output folder is shared with its user."""

import gzip
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from bench.report.folder import Folder
from bench.report.output import Output
from bench.report.structures import hide_structures
from bench.results.files import read_results
from tests.results.boards import board_of, records_of
from tests.support import ROOT, cli

pytestmark = pytest.mark.usefixtures("undrawn", "no_terminal")
OUT = Path("out")
RELEASES = ROOT / "tests" / "release"
SECRET = "CCOc1ccccc1"
SMALL, LARGE = board_of({"none": (0.6, 0.8)}), board_of({"none": (0.6, 0.8), "dropout": (0.6, 0.7)})


@pytest.fixture
def no_terminal(monkeypatch):
    """Showing a board takes longer than saving it."""
    monkeypatch.setattr("bench.cli.terminal.show_board", lambda *_: None)


def write_output(results, path):
    return Output(path).save(lambda _: results.records)[1]


def contents():
    return {path.read_bytes().decode("latin1") for path in OUT.rglob("*") if path.is_file()}


def test_the_users_files_survive_also_under_our_names():
    (OUT / "figures").mkdir(parents=True)
    theirs = {name: f"my own {name}" for name in ("report.html", "runs.csv", "costs.csv", "figures/D-gcn-roc.pdf")}
    for name, text in theirs.items():
        (OUT / name).write_text(text)
    [note] = write_output(SMALL, OUT)
    assert set(theirs.values()) <= contents() and "report.html, runs.csv" in note
    assert len(read_results(OUT).leaderboard) == 1 and not list(OUT.rglob("*.part"))


def test_an_edited_file_is_kept_and_an_untouched_one_is_replaced_in_silence():
    write_output(SMALL, OUT)
    (OUT / "leaderboard.tex").write_text("my edit")
    assert "leaderboard.tex" in write_output(LARGE, OUT)[0]
    assert [path.name for path in OUT.glob("replaced/*/*")] == ["leaderboard.tex"] and "my edit" in contents()
    assert write_output(LARGE, OUT) == []


def test_a_board_that_loses_entries_says_so_and_can_be_recovered():
    write_output(LARGE, OUT)
    [note] = write_output(SMALL, OUT)
    assert "D, gcn, dropout" in note and "replaced" in note
    assert read_results(OUT / "replaced" / "1").leaderboard.equals(LARGE.leaderboard)


def test_a_file_that_is_rewritten_keeps_its_permissions():
    write_output(SMALL, OUT)
    files = [path for path in OUT.rglob("*.*") if path.name != ".lock"]
    for path in files:
        path.chmod(0o640)
    write_output(LARGE, OUT)
    assert "dropout" in (OUT / "report.html").read_text() and {path.stat().st_mode & 0o777 for path in files} == {0o640}


def test_a_record_that_a_rerun_with_other_figures_replaces_is_kept():
    write_output(SMALL, OUT)
    [note] = write_output(board_of({"none": (0.6, 0.7)}), OUT)
    assert "replaced" in note
    assert read_results(OUT / "replaced" / "1").leaderboard.leakage.tolist() == [0.8]


def test_a_folder_keeps_a_record_that_its_caller_asks_to_remove():
    write_output(SMALL, OUT)
    [record] = SMALL.records
    Folder(OUT).write({}, remove=[record.file_name])
    assert not (OUT / record.file_name).exists()
    assert (OUT / "replaced" / "1" / record.file_name).read_bytes() == record.content()


def test_a_damaged_record_is_reported_once_and_kept_with_the_tables_that_had_its_figures():
    write_output(LARGE, OUT)
    name = LARGE.records[1].file_name
    (OUT / name).write_bytes(b"damaged")
    results, notes = Output(OUT, update=True).save(list)
    assert results.leaderboard.defense.tolist() == ["none"]
    assert name in notes[0]
    assert (OUT / "replaced" / "1" / name).read_bytes() == b"damaged"
    assert "dropout" in (OUT / "replaced" / "1" / "runs.csv").read_text()
    assert Output(OUT, update=True).save(list)[1] == []


def test_the_tables_of_format_1_are_kept_when_a_merge_turns_them_into_records():
    shutil.copytree(RELEASES / "e06c264" / "board", OUT)
    assert cli("merge", OUT, "--out", OUT, "--brief", "--structures") == 0
    for path in (RELEASES / "e06c264" / "board").glob("*.csv*"):
        assert (OUT / "replaced" / "1" / path.name).read_bytes() == path.read_bytes()


def test_a_record_of_an_earlier_release_is_written_back_as_it_was_stored():
    folder = ROOT / "tests" / "release" / "adffe07" / "board"
    for record in read_results(folder).records:
        assert gzip.decompress(record.content()) == gzip.decompress((folder / record.file_name).read_bytes())


def test_the_log_keeps_the_messages_about_the_entries_that_stay():
    other_dataset = list(records_of({"none": (0.6, 0.8)}, dataset="E: 2"))
    about_e = "E: 2: dropped line 4: no label\nFAILED E: 2, gcn, none: loss\nTraceback\nKeyError: 1\n"
    about_d = "D: dropped line 9: no label\nD, gcn, none: a note\n"
    Output(OUT).save(lambda _: LARGE.records + other_dataset, about_e + about_d + "D, gcn, dropout: a note\n")
    Output(OUT).save(lambda _: SMALL.records + other_dataset, "D: a new note\n")
    assert (OUT / "run.log").read_text() == about_e + about_d + "D: a new note\n"
    assert cli("merge", OUT, "--out", OUT) == 0
    assert (OUT / "run.log").read_text() == about_e + about_d + "D: a new note\n"
    write_output(SMALL, OUT)
    assert (OUT / "run.log").read_text() == about_d + "D: a new note\n"


def holding(text, folder=OUT):
    """The files that hold the text, also if they are compressed and cut short."""
    found = set()
    for path in folder.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        if content.startswith(b"\x1f\x8b"):
            content = zlib.decompressobj(wbits=31).decompress(content)
        if text.encode() in content:
            found.add(path.relative_to(folder).as_posix())
    return found


def write_with_structures(results):
    at_risk = [{"graph": 1, "line": 3, "smiles": SECRET, "class": "1", "attack": "loss", "risk": 0.5}]
    records = [replace(record, rows={**record.rows, "at_risk": at_risk}) for record in results.records]
    Output(OUT, structures=True).save(lambda _: records)


@pytest.mark.parametrize("command", [["report", OUT], ["merge", OUT, "--out", OUT]])
def test_a_command_without_structures_leaves_none_and_loses_nothing_else(command):
    write_with_structures(LARGE)
    write_with_structures(SMALL)
    for folder in (OUT, OUT / "records", OUT / "replaced"):
        (folder / f".{'a' * 32}.part").write_text(SECRET)
    assert {"report.html", "at_risk.csv", "replaced/1/report.html", "replaced/1/at_risk.csv"} < holding(SECRET)
    assert cli(*command) == 0
    assert holding(SECRET) == set()
    assert "Line 3" in (OUT / "report.html").read_text()
    earlier = read_results(OUT / "replaced" / "1")
    assert earlier.leaderboard.equals(LARGE.leaderboard)
    assert earlier.at_risk.line.tolist() == [3, 3]


def test_files_that_cannot_simply_lose_their_structures_are_moved_beside_the_folder():
    write_with_structures(LARGE)
    record = OUT / LARGE.records[1].file_name
    record.write_bytes(record.read_bytes()[:-5])
    table = OUT / "at_risk.csv"
    table.write_text(table.read_text().replace("smiles", "structure"))
    (OUT / "screen.csv").write_text(f"smiles\n{SECRET}\n")
    notes = write_output(SMALL, OUT)
    assert holding(SECRET) == {"screen.csv"}
    assert holding(SECRET, Path("out-private/1")) == {"at_risk.csv", LARGE.records[1].file_name}
    assert "out-private" in " ".join(notes)


def test_files_as_they_were_written_lose_their_structures_without_a_second_folder():
    write_with_structures(LARGE)
    write_output(SMALL, OUT)
    assert holding(SECRET, Path()) == set()
    assert read_results(OUT / "replaced" / "1").leaderboard.equals(LARGE.leaderboard)


def test_an_earlier_assessments_further_columns_do_not_stay():
    Folder(OUT).write({"graphs.csv": b"line,exposure,name\n2,0.9,first secret\n"})
    (OUT / "graphs.csv").write_text("line;exposure;name\n2;0,9;first secret\n")
    page = b"<thead><tr><th>exposure</th><th>name</th></tr></thead><td>second secret</td>"
    Folder(OUT).write({"graphs.csv": b"line,exposure,name\n2,0.9,second secret\n", "report.html": page})
    assert holding("secret") == {"graphs.csv", "report.html", "replaced/1/graphs.csv"}
    Folder(OUT).write({"graphs.csv": b"line,exposure\n2,0.9\n"}, shareable=True)
    assert holding("secret") == set()
    assert holding("first secret", Path("out-private")) == {"1/replaced/1/graphs.csv"}


def test_only_whole_smiles_are_hidden_in_a_text():
    text = r"KeyError: 'C/C=C\\CO' in COCKTAIL (CO)"
    assert hide_structures(text, ["CO", r"C/C=C\CO", "CCN"]) == "KeyError: '<SMILES>' in COCKTAIL (<SMILES>)"


def test_a_board_without_its_undefended_entry_is_still_drawn_and_updated():
    write_output(LARGE, OUT)
    (OUT / LARGE.records[0].file_name).write_bytes(b"damaged")
    assert cli("report", OUT) == 0
    assert "dropout" in (OUT / "report.html").read_text()
    assert Output(OUT, update=True).save(list)[0].leaderboard.defense.tolist() == ["dropout"]


def test_a_merge_into_an_input_keeps_an_entry_that_was_added_meanwhile(monkeypatch):
    write_output(SMALL, OUT)
    monkeypatch.setattr("bench.files.require_lockable", lambda *_: write_output(LARGE, OUT))
    assert cli("merge", OUT, "--out", OUT) == 0
    assert read_results(OUT).leaderboard.equals(LARGE.leaderboard)
