"""Tables of SMILES, as people save them."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.utils import from_smiles

from bench import InputError
from bench.data.sources import read_source
from bench.data.splits import judged_sample
from tests.support import molecule_rows, read_table, write_molecules

ROWS = molecule_rows(24)


def written(header="smiles,active", row="{},{}", labels=("0", "1"), end="\n"):
    return end.join([header, *(row.format(text, labels[y]) for text, y in ROWS), ""])


def content(data):
    return data.y.tolist(), data.graphs.hot.tolist(), data.graphs.edge_index.tolist(), data.graphs.edge_hot.tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", written("smiles\tactive", "{}\t{}")),
        ("a.txt", written("smiles active", "{} {}")),
        ("A.CSV", "\ufeff" + written("SMILES;Active", "{};{}", ("0,0", "1,0"), "\r\n")),
        ("a.csv", written('"active","smiles"', '"{1}","{0}"', ("0.0", "1.0"))),
        ("a.csv", written(" smiles , active ", " {} , {} ", ("FALSE", "true"), "\n\n")),
        ("a.csv", "My screen of March\n\n" + written(labels=("inactive", "Active")) + ",\n"),
        ("a.csv", written("structure,toxic,", "{},{},", ("no", "yes"), "\r")),
        ("a.tab.gz", written("smiles\tactive", "{}\t{}", ("-1", "1"))),
    ],
    ids=range(8),
)
def test_a_table_saved_another_way_reads_as_the_clean_one(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert content(read_table(name)) == content(read_table(write_molecules(rows=ROWS)))


def test_bad_rows_and_repeats_are_dropped_counted_and_listed_by_line():
    rows = [("CCO", 1), ("C1CC", 0), ("CCN", ""), ("OCC", 0), ("C[C@H](N)O", 0), ("C[C@@H](N)O", 0), ("", 1), *ROWS]
    data = read_table(write_molecules(rows=rows))
    assert data.graphs.lines[:3].tolist() == [2, 6, 9] and data.graphs.smiles[1] == "C[C@H](N)O"
    assert data.dropped == (
        "line 3: cannot parse 'C1CC': it is not valid SMILES",
        "line 4: the label is missing",
        "line 5: repeats the molecule of line 2, with another label",
        "line 7: repeats the molecule of line 6",
        "line 8: the SMILES is missing",
    )
    assert "dropped 2 repeats of an earlier molecule, 1 of them with a conflicting label" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (written("smiles,a,b", "{0},{1},{1}"), "could be the label: 'a', 'b'"),
        (written("parent,salt,y", "{0},{0}.Cl,{1}"), "several columns of SMILES: 'parent', 'salt'"),
        (written(labels=("0.25", "7.5")), "continuous"),
        (written(labels=("1", "1")), "single class"),
        (written().partition("\n")[2], "no header"),
        (written() + "CCO,1,7\n", "line 26: 3 cells"),
        (written() + "C" * 1001 + ",1\n", "line 26: atoms in one molecule: 1,001 is over the limit"),
    ],
    ids=range(7),
)
def test_an_ambiguous_or_bad_table_is_refused_with_its_cause(text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table("a.csv")


@pytest.mark.parametrize(("limit", "message"), [("TABLE_ROWS", "Rows in"), ("ATOMS", "Atoms in")])
def test_a_table_past_a_limit_is_refused_before_it_is_parsed(monkeypatch, limit, message):
    monkeypatch.setattr(f"bench.data.limits.{limit}", 20)
    monkeypatch.delattr("bench.data.chemistry.Parser.molecule")
    with pytest.raises(InputError, match=message):
        read_table(write_molecules(rows=ROWS))


def test_without_rdkit_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with pytest.raises(InputError, match="pip install rdkit"):
        read_table(write_molecules())


def test_atoms_and_bonds_have_the_codes_of_pyg():
    texts = ["C[N+](C)(C)CC(=O)[O-]", "c1cc[nH]c1C#N", "[Na+].[Cl-]", "FS(F)(F)(F)(F)F"]
    data = read_table(write_molecules(rows=[(text, i % 2) for i, text in enumerate(texts)]))

    def bonds(graph):
        return sorted(torch.cat([*graph.x[graph.edge_index], graph.edge_attr], 1).tolist())

    for i, text in enumerate(texts):
        ours, theirs = data.view(edges=True, codes=True).data(i), from_smiles(text)
        assert sorted(ours.x.tolist()) == sorted(theirs.x.tolist()) and bonds(ours) == bonds(theirs)


def test_a_known_set_is_downloaded_by_name_and_needs_no_label(tmp_path, monkeypatch):
    (mirror := tmp_path / "mirror").mkdir()
    (mirror / "bace.csv").write_text(written("mol,Class,Other", "{0},{1},{1}"))
    monkeypatch.setenv("LEAKBOARD_MIRROR", mirror.as_uri())
    assert read_table("bace").name == "BACE" and Path("cache/datasets/bace.csv").exists()


@pytest.mark.parametrize(("name", "label", "rows"), [("BBBP", None, 2039), ("clintox", "CT_TOX", 1480)])
def test_real_tables_are_found_by_name(real_data, name, label, rows):
    assert len(read_source(name, real_data, Path("cache"), label=label).y) == rows


def test_a_judged_sample_holds_the_rare_class_and_its_weights_restore_the_shares():
    y = (np.arange(1000) < 30).astype(int)
    positions, weight = judged_sample(y, 100, seed=0)
    assert np.bincount(y[positions]).tolist() == [70, 30]
    assert np.bincount(y[positions], weight).tolist() == pytest.approx([970, 30])
