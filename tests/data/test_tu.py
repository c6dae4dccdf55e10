import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.datasets import TUDataset

from bench import InputError
from bench.data import limits
from bench.data.cleaning import prepare
from bench.data.tu import read_tu
from bench.data.tu_file import TableFile

SMALL = {
    "A": "1, 2\n2, 1\n3, 4\n4, 3\n",
    "graph_indicator": "1\n1\n2\n2\n3\n",
    "graph_labels": "-1\n1\n1\n",
    "node_attributes": "0.5, 1\n1.5, 0\n2.5, 1\n3.5, 0\n4.5, 7\n",
    "node_labels": "1\n2\n1\n3\n1\n",
}


def small(**changes):
    folder = Path("S")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in (SMALL | changes).items():
        if text is not None:
            (folder / f"S_{name}.txt").write_bytes(text.encode())
    return folder


def read(path):
    return prepare(read_tu(Path(path)), standardise=False)


def test_a_trailing_graph_without_edges_is_kept_with_its_features():
    dataset = read(small())
    assert dataset.y.tolist() == [0, 1, 1]
    assert dataset.data(1).edge_index.tolist() == [[0, 1], [1, 0]]
    assert dataset.data(2).x.tolist() == [[4.5, 7, 1, 0, 0]]
    assert dataset.data(2).edge_index.shape == (2, 0)


@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: text.replace("\n", "\r"), id="cr"),
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: "\n" + text.replace("\n", "\n \n"), id="blank lines"),
        pytest.param(lambda text: text + ",\n,\n", id="empty spreadsheet rows"),
        pytest.param(str.rstrip, id="no final newline"),
        pytest.param(lambda text: text.replace(", ", " "), id="spaces"),
        pytest.param(lambda text: text.replace(", ", "\t"), id="tabs"),
        pytest.param(lambda text: text.replace(", ", ";"), id="semicolons"),
        pytest.param(lambda text: re.sub(r"-?[\d.]+", lambda m: f"{float(m[0]):.6e}", text), id="numpy.savetxt"),
    ],
)
def test_files_saved_another_way_read_as_the_clean_ones(resave):
    clean = read(small()).fingerprint
    assert read(small(**{name: resave(text) for name, text in SMALL.items()})).fingerprint == clean


def test_a_zip_a_folder_and_a_raw_folder_in_any_letter_case_are_one_dataset():
    folder = small()
    shutil.make_archive("S", "zip", ".", "S")
    Path("P/raw").mkdir(parents=True)
    for file in folder.iterdir():
        shutil.copy(file, Path("P/raw", file.name.upper()))
    assert len({read(path).fingerprint for path in ("S", "S.zip", "P", "P/raw")}) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n\n2, 3\n"}, r"S_A.txt, line 3 .*between two graphs"),
        ({"A": "0, 1\n"}, r"S_A.txt, line 1 .*from 1 to 5"),
        ({"A": "source, target\n1, 2\n"}, r"S_A.txt, line 1 .*only numbers"),
        ({"A": None}, r"lacks S_A.txt"),
        ({"node_labels": "1\n2\n"}, r"S_node_labels.txt, line 2 .*2 rows.*5 nodes"),
        ({"node_attributes": "1\n2\nnan\n4\n5\n"}, r"S_node_attributes.txt, line 3 .*NaN"),
        ({"node_attributes": "1, 1\n2\n3, 1\n4, 1\n5, 1\n"}, r"S_node_attributes.txt, line 2 .*1 values"),
        ({"node_attributes": "0,5;1\n1,5;0\n2,5;1\n3,5;0\n4,5;7\n"}, r"line 1 .*decimal points"),
        ({"graph_labels": "1\n1\n1\n"}, r"S_graph_labels.txt, lines 1 to 3.*single class"),
        ({"graph_labels": "1\n0.37\n2\n"}, r"S_graph_labels.txt, line 2 .*regression"),
        ({"graph_labels": "1\n0\n"}, r"S_graph_labels.txt, line 2 .*3 graphs"),
        ({"graph_labels": None, "graph_attributes": "0.1\n0.2\n0.3\n"}, r"S_graph_attributes.txt holds regression"),
        ({"graph_indicator": "0\n0\n1\n1\n2\n"}, r"S_graph_indicator.txt, line 1 .*from 1"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(changes, message):
    with pytest.raises(InputError, match=message):
        read(small(**changes))


def test_an_empty_file_of_edges_does_not_pass_in_silence():
    assert "no graph has an edge" in read(small(A="")).notes
    assert "no graph has an edge" not in read(small()).notes


def test_graph_attributes_do_not_replace_the_classes():
    assert read(small(graph_attributes="0.1\n0.2\n0.3\n")).y.tolist() == [0, 1, 1]


def test_an_archive_is_read_without_writing_anything(tmp_path):
    Path("inner").mkdir()
    with zipfile.ZipFile("inner/S.zip", "w") as archive:
        for name, text in SMALL.items():
            archive.writestr(f"S/S_{name}.txt", text)
        archive.writestr("../outside.txt", "text")
    assert len(read("inner/S.zip")) == 3
    assert [path.name for path in tmp_path.rglob("*")] == ["inner", "S.zip"]


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "NUMBERS_IN_A_FILE"])
def test_input_past_a_limit_is_refused_before_it_is_parsed(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 4)
    monkeypatch.setattr(np, "loadtxt", None)
    with pytest.raises(InputError, match="over the limit of 4"):
        read(small())


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\r\n\r\n"])
@pytest.mark.parametrize("last_end", [True, False])
def test_the_limit_on_rows_is_exact_whatever_the_line_ends(monkeypatch, end, last_end):
    text = end.join("12345") + (end if last_end else "")
    Path("five.txt").write_bytes(text.encode())
    assert len(TableFile(Path("five.txt")).numbers(most_rows=5)) == 5
    monkeypatch.setattr(np, "loadtxt", None)
    with pytest.raises(InputError, match="5 is over the limit of 4"):
        TableFile(Path("five.txt")).numbers(most_rows=4)


@given(
    st.sampled_from(list(SMALL)),
    st.integers(0, 40),
    st.integers(0, 3),
    st.text("0123456789 ,;.\n\t-+e_nafi\0\x0c٣", max_size=22),
)
def test_any_damage_gives_a_dataset_or_an_input_error(name, at, cut, inserted):
    text = SMALL[name]
    try:
        dataset = read(small(**{name: text[:at] + inserted + text[at + cut :]}))
    except InputError as error:
        assert re.search(r"\bS(_|\b)", str(error))
    else:
        assert all(dataset.data(i).validate() and dataset.data(i).x.isfinite().all() for i in range(len(dataset)))


@pytest.mark.parametrize("name", ["ENZYMES", "PROTEINS_full", "MUTAG"])
def test_clean_sets_read_as_in_pyg(real_data, name):
    Path(name, "raw").mkdir(parents=True)
    with zipfile.ZipFile(real_data / f"{name}.zip") as archive:
        for member in (m for m in archive.namelist() if m.endswith(".txt")):
            Path(name, "raw", Path(member).name).write_bytes(archive.read(member).rstrip() + b"\n")
    theirs, ours = TUDataset(".", name, use_node_attr=True), read(real_data / f"{name}.zip")
    assert len(theirs) == len(ours)
    for position, source in enumerate(ours.ids):
        for key in ("x", "edge_index", "y"):
            torch.testing.assert_close(ours.data(position)[key], theirs[int(source)][key])
