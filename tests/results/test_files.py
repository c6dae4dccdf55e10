"""Writing an output folder, reading it back, and merging several."""

import csv
import gzip
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import frictionless
import pandas as pd
import pytest

from bench import InputError
from bench.results.board import Results
from bench.results.files import board_files, read_results
from bench.results.merging import merge
from bench.results.tables import FILES
from tests.results.boards import board_of, records_of
from tests.support import CSV_FILES, ROOT, cli, csv_bytes, run, write_plugin, write_tu

pytestmark = pytest.mark.xdist_group("files")  # The tests share what is slow to make.

TEXT_FILES = [name for name in CSV_FILES if name.endswith(".csv")]


def saved(results, folder="out"):
    Path(folder, "records").mkdir(parents=True)
    for name, content in board_files(results).items():
        Path(folder, name).write_bytes(content)
    return Path(folder)


@pytest.fixture(scope="module")
def results(toy, tmp_path_factory):
    defenses = ["dropout(p=[0.1, 0.5])", "dp_sgd(noise_multiplier=1, epochs=2)"]
    return run(toy, defenses=defenses, epochs=20, cache=tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def two_entries(results):
    """The undefended entry and the one with an epsilon, which between them have every kind of cell."""
    return Results(record for record in results.records if not record.entry["defense"].startswith("dropout"))


def respelt(text, delimiter=",", cell=lambda value: value, **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **options).writerows(
        map(cell, row) for row in csv.reader(io.StringIO(text))
    )
    return buffer.getvalue()


def as_in_germany(value):
    return (
        value.replace(".", ",")
        if re.fullmatch(r"[-\d]*\.[-\de]+", value)
        else {"True": "TRUE", "False": "FALSE"}.get(value, value)
    )


def test_tables_read_back_as_they_were_written(results):
    again = read_results(saved(results))
    for name in FILES:
        pd.testing.assert_frame_equal(getattr(again, name), getattr(results, name), check_exact=True)


@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(respelt, id="crlf"),
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: respelt(text, ";", as_in_germany), id="semicolons and decimal commas"),
        pytest.param(lambda text: respelt(text, ",", as_in_germany), id="quoted decimal commas"),
        pytest.param(lambda text: respelt(text, "\t"), id="tabs"),
        pytest.param(lambda text: respelt(text, quoting=csv.QUOTE_ALL), id="all quoted"),
        pytest.param(lambda text: "\n" + text.replace("\n", "\n\n") + ",,,\n", id="empty rows"),
        pytest.param(lambda text: text.replace("\n", ",\n").rstrip(), id="an empty column, no final newline"),
        pytest.param(lambda text: "Results, March\n\n" + text, id="a title"),
        pytest.param(lambda text: text.replace("True", "WAHR").replace("False", "0"), id="other truth values"),
        pytest.param(lambda text: text.replace("dataset,model", "Dataset, Model", 1), id="header case"),
    ],
)
def test_files_that_a_spreadsheet_saved_again_read_the_same_with_their_records_or_without(two_entries, resave):
    folder = saved(two_entries)
    for name in TEXT_FILES:
        (folder / name).write_bytes(resave((folder / name).read_text()).encode())
    assert board_files(read_results(folder)) == board_files(two_entries)
    shutil.rmtree(folder / "records")
    assert read_results(folder).leaderboard.equals(two_entries.leaderboard)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("runs.csv", lambda text: text.replace(",0.", ",45%", 1), r"runs.csv, row \d+: .*not a fraction"),
        ("runs.csv", lambda text: text[: text.rindex("DIGITS")], "does not follow from its rows in runs.csv"),
        ("runs.csv", lambda text: text + text.splitlines()[1], "there twice"),
        ("attacks.csv", lambda text: text[: text.rindex("DIGITS")], "does not follow"),
        ("attacks.csv", lambda text: text.replace("False", "maybe"), "not TRUE or FALSE"),
        ("leaderboard.csv", lambda text: text.replace("leakage,", "leak,", 1), "no column 'leakage'"),
        ("leaderboard.csv", lambda text: re.sub(r"[\d.]+,1e-05", '"1,000",1e-05', text), "epsilon is '1,000'"),
        ("leaderboard.csv", lambda text: "", "is empty"),
        ("leaderboard.csv", lambda text: text.replace(",,,4,", ",2,1e-05,4,", 1), "epsilon is 2.0 in leaderboard.csv"),
        ("leaderboard.csv", lambda text: text.replace(",1e-05,", ",0.01,"), "delta is 0.01 in leaderboard.csv"),
        ("datapackage.json", lambda text: text.replace('"format": 1', '"format": 3'), "results format 2"),
    ],
)
def test_a_damaged_table_of_a_folder_without_records_is_refused_with_its_cause(name, damage, message):
    path = shutil.copytree(ROOT / "tests/release/399499e/board", Path("old")) / name
    edit(path.with_name("datapackage.json"), lambda package: package["leakboard"].update(entries=entries(path.parent)))
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=message):
        read_results(path.parent)


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def entries(folder):
    board = pd.read_csv(folder / "leaderboard.csv")[["dataset", "model", "defense", "epsilon", "delta"]]
    return json.loads(board.to_json(orient="records"))


def three_entries():
    return saved(board_of({"none": (0.6, 0.8), "old": (0.6, 0.7), "new": (0.6, 0.6)}))


def defenses_in(folder):
    return read_results(folder).leaderboard.defense.tolist()


def repacked(content, change):
    record = json.loads(gzip.decompress(content))
    change(record)
    return gzip.compress(json.dumps(record).encode())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-9], "it is damaged"),
        (lambda content: b"", "it is damaged"),
        (lambda content: gzip.compress(b"[1, 2]"), "it lacks parts"),
        (lambda content: repacked(content, lambda record: record["entry"].pop("params")), "it lacks parts"),
        (lambda content: repacked(content, lambda record: record.update(format=3)), "it is in format 3. Upgrade"),
    ],
)
def test_a_record_that_cannot_be_read_is_named_and_costs_only_itself(damage, cause, capsys):
    [path] = three_entries().glob("records/*old*.json.gz")
    path.write_bytes(damage(path.read_bytes()))
    assert defenses_in(Path("out")) == ["new", "none"]
    assert f"Cannot read the record {path}: {cause}" in capsys.readouterr().err


def test_a_folder_whose_records_are_all_of_a_later_format_is_refused_without_its_data_package():
    (three_entries() / "datapackage.json").unlink()
    for path in Path("out").glob("records/*"):
        path.write_bytes(repacked(path.read_bytes(), lambda record: record.update(format=3)))
    with pytest.raises(InputError, match="Upgrade Leakboard"):
        read_results(Path("out"))


@pytest.mark.parametrize("content", [None, "", "[]", '{"leakboard": {"format": 2, "entries": [3]}}'])
def test_a_missing_or_damaged_data_package_is_named_and_costs_no_entry(content, capsys):
    path = three_entries() / "datapackage.json"
    if content is None:
        path.unlink()
    else:
        path.write_text(content)
    assert defenses_in(Path("out")) == ["new", "old", "none"]
    assert str(path) in capsys.readouterr().err


def test_deleting_a_record_removes_its_entry_and_deleting_a_row_does_not(capsys):
    folder = three_entries()
    (folder / "leaderboard.csv").write_text(re.sub("D,gcn,old.*", "", (folder / "leaderboard.csv").read_text()))
    assert defenses_in(folder) == ["new", "old", "none"]
    assert not capsys.readouterr().err
    next(folder.glob("records/*old*")).unlink()
    assert defenses_in(folder) == ["new", "none"]
    assert "D, gcn, old" in capsys.readouterr().err


def test_a_record_that_is_copied_in_joins_the_board_only_if_it_has_the_same_settings(capsys):
    folder = saved(board_of({"none": (0.6, 0.8)}))
    alike, *unlike = records_of({"alike": (0.6, 0.7), "unlike": (0.6, 0.5), "neither": (0.6, 0.5)})
    about = {"protocol": {"attacks": [], "epochs": 1}, "attacks": []}
    unlike = [replace(record, entry=record.entry | {"protocol": "h3"}, about=about) for record in unlike]
    for record in [alike, *unlike]:
        (folder / record.file_name).write_bytes(record.content())
    assert defenses_in(folder) == ["alike", "none"]
    assert capsys.readouterr().err.count("differs from the other entries in `epochs`") == 2


def test_a_second_file_for_an_entry_is_named_and_not_counted(capsys):
    [other] = records_of({"old": (0.6, 0.5)})
    (three_entries() / "records" / "A copy.json.gz").write_bytes(other.content())
    assert read_results(Path("out")).leaderboard.leakage.tolist() == [0.6, 0.7, 0.8]
    assert "A copy.json.gz is a second record of D, gcn, old" in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["cut short", "empty", "another entry's"])
def test_damaged_scores_are_named_and_spoil_no_others(results, damage, capsys):
    [path] = saved(results).glob("records/*dp_sgd*.scores.gz")
    contents = {"cut short": path.read_bytes()[:200], "empty": b"", "another entry's": results.records[0].scores}
    path.write_bytes(contents[damage])
    again = read_results(Path("out"))
    assert again.leaderboard.equals(results.leaderboard)
    assert again.scores.equals(results.scores[~results.scores.defense.str.startswith("dp_sgd")].reset_index(drop=True))
    assert str(path) in capsys.readouterr().err


def test_a_board_of_format_1_opens_with_damaged_scores_and_with_a_record_copied_in(capsys):
    folder = shutil.copytree(ROOT / "tests/release/399499e/board", Path("old"))
    published = defenses_in(folder)
    (folder / "scores.csv.gz").write_bytes((folder / "scores.csv.gz").read_bytes()[:200])
    shutil.copytree(saved(board_of({"none": (0.6, 0.8)})) / "records", folder / "records")
    assert sorted(defenses_in(folder)) == sorted([*published, "none"])
    assert "scores.csv.gz" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["=1+1", "@x", "'=1", "NA", "007"])
def test_a_name_stays_text_in_a_spreadsheet_and_comes_back_unchanged(name):
    folder = saved(board_of({"none": (0.6, 0.8)}, dataset=name))
    assert (folder / "runs.csv").read_text().splitlines()[1][0] not in "=@"
    assert read_results(folder).leaderboard.dataset[0] == name


def test_the_data_package_describes_every_column_and_the_run(results):
    package = json.loads((saved(results) / "datapackage.json").read_text())
    report = frictionless.validate("out/datapackage.json")
    assert report.valid, report.flatten(["message"])
    assert {resource["name"] for resource in package["resources"]} == set(FILES) - {"overall", "guarantees"}
    about = package["leakboard"]
    assert about["format"] == 2 and about["protocols"][results.leaderboard.protocol[0]]["epochs"] == 20
    assert about["datasets"]["TOY"]["graphs"] == 80 and "torch" in about["libraries"]


def test_merging_separate_runs_equals_running_together(toy):
    for out, defenses in {
        "a": ["dropout"],
        "b": ["label_only", "dropout(p=0.5)"],
        "both": ["dropout", "label_only"],
    }.items():
        saved(run(toy, defenses=defenses, epochs=20), out)
    assert cli("merge", "a", "b", "--out", "merged") == 0
    assert csv_bytes("merged") == csv_bytes("both")
    drawn = Path("merged/figures/TOY-gcn-scores.png").read_bytes()

    for name in "ab":
        for path in Path(name).rglob("*scores*"):
            path.unlink()
    Path("merged/figures/mine-roc.pdf").write_text("a figure of the user's")
    assert cli("merge", "a", "b", "--out", "merged") == 0
    assert Path("merged/figures/mine-roc.pdf").exists()
    assert not Path("merged/scores.csv.gz").exists()
    assert Path("merged/figures/TOY-gcn-scores.png").read_bytes() == drawn


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 4}, "`epochs` is 3 in the first and 4"),
        ({"seed": 1}, "`seed`"),
        ({"attacks": ["gap"]}, "lacks the `attacks` loss.*Add them with"),
    ],
)
def test_merge_refuses_another_protocol_and_names_the_setting(toy, change, message):
    with pytest.raises(InputError, match=message):
        merge({"a": read_results(saved(run(toy))), "b": run(toy, **change)})


@pytest.mark.parametrize(("second", "kept"), [("Ours.", "Ours."), ("Theirs.", "")])
def test_merge_keeps_a_description_that_the_boards_share(second, kept):
    texts = {"none": "Ours.", "idea": second}
    boards = {name: board_of({name: (0.6, 0.8)}, about={"description": text}) for name, text in texts.items()}
    assert merge(boards)[0].about["description"] == kept


def test_a_board_of_one_suite_has_its_latest_description():
    abouts = {"none": {"description": "New.", "date": "2026-02"}, "idea": {"description": "Old.", "date": "2026-01"}}
    boards = {name: board_of({name: (0.6, 0.8)}, about=about | {"suite": "mine"}) for name, about in abouts.items()}
    assert merge(boards)[0].about["description"] == "New."


def test_merge_describes_only_the_protocols_and_datasets_that_still_have_rows(toy):
    kept, other = run(toy), run(write_tu(Path("OTHER")), seed=1)
    folder = saved(merge({"kept": kept, "other": other})[0])
    for path in folder.glob("records/OTHER*"):
        path.unlink()
    about = merge({"edited": read_results(folder)})[0].about
    assert list(about["protocols"]) == list(kept.about["protocols"])
    assert list(about["datasets"]) == list(kept.about["datasets"])


def test_merge_refuses_two_entries_that_differ_under_one_name(toy):
    def version(lr):
        body = f"class Idea(Defense):\n    name = 'idea'\n    def configure(self, r): return replace(r, lr={lr})"
        return run(toy, defenses=["idea"], plugins=[write_plugin("idea", body)])

    with pytest.raises(InputError, match="idea has different code in a and b"):
        merge({"a": version(0.1), "b": version(0.2)})


def test_merge_keeps_an_adaptive_attack_whichever_board_has_it(toy):
    Path("s.toml").write_text('attacks = ["confidence"]')
    boards = {
        name: run(toy, suite="s.toml", attacks=extra, epochs=30) for name, extra in (("a", None), ("b", ["loss"]))
    }
    merged = merge(boards)[0].leaderboard
    assert merged.equals(boards["b"].leaderboard) and merged["flags"][0] == "adaptive"
    assert merged.leakage[0] > boards["a"].leaderboard.leakage[0]


def test_rows_with_further_attacks_join_a_board_and_those_attacks_count_as_adaptive(toy):
    old, new = run(toy, attacks=["gap"]), run(toy, defenses=["dropout"])
    merged = merge({"old": old, "new": new})[0]
    assert set(merged.leaderboard.protocol) == {old.leaderboard.protocol[0]}
    assert merged.attacks.adaptive.tolist() == (merged.attacks.attack == "loss").tolist()
    assert merged.leaderboard["flags"].str.contains("adaptive").all()
