"""Tables of SMILES, as people save them."""

import gzip
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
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
        ("a.smi", written("", "{} {}")),
        ("a.txt", written("smiles      active", "{:12} {}")),
        ("a.smi", written("smiles note active", "{}  {}")),
        ("a.csv", written("scaffold,smiles,active", "c1ccccc1,{},{}")),
        ("a.csv", written("structure,BBB", labels=("BBB-", "BBB+"))),
        ("a.csv", written() + written()),
        ("a.csv", written("smiles,use,active", "{},train,{}") + "CCO,test,\n"),
        ("a.csv", written("smiles,cv_fold,active", "{0},{1},{1}")),
        ("a.csv", written().replace(",", "\0,", 2)),
    ],
    ids=range(17),
)
def test_a_table_saved_another_way_reads_as_the_clean_one(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert content(read_table(name)) == content(read_table(write_molecules(rows=ROWS)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
def test_what_excel_saves_on_windows_keeps_its_letters(encoding):
    Path("a.csv").write_bytes(written("smiles;Aktivität", "{};{}", ("négatif", "positif"), "\r\n").encode(encoding))
    assert read_table("a.csv", label="Aktivität").class_names == ("négatif", "positif")


def as_sdf(frame, path):
    with Chem.SDWriter(path) as writer:
        for text, label in frame.itertuples(index=False):
            molecule = Chem.AddHs(Chem.MolFromSmiles(text))
            molecule.SetProp("SMILES", "stale")
            if label is not None:
                molecule.SetProp("active", str(label))
            writer.write(molecule)


def as_workbook(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"run by": ["us"], "on": ["Monday"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, startrow=2, startcol=1, index=False)


def as_zipped_on_a_mac(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/._screen.csv", b"\0\5")
        archive.writestr("screen.csv", frame.to_csv(index=False))


@pytest.mark.parametrize(
    ("name", "write", "first_line"),
    [
        ("a.xlsx", as_workbook, 4),
        ("a.parquet", pd.DataFrame.to_parquet, 1),
        ("a.sdf", as_sdf, 1),
        ("a.zip", as_zipped_on_a_mac, 2),
    ],
)
def test_every_format_gives_the_graphs_of_the_csv_and_a_damaged_one_is_refused(name, write, first_line):
    rows = [("CCCl", None), *ROWS, ("c1cc[nH]c1[N+](=O)[O-].[Cl]", 1)]
    write(pd.DataFrame(rows, columns=["smiles", "active"], dtype=object), name)
    data = read_table(name)
    assert content(data) == content(read_table(write_molecules(rows=rows[1:])))
    assert data.dropped == (f"line {first_line}: the label is missing or marks no result",)
    Path(name).write_bytes(Path(name).read_bytes()[:60])
    with pytest.raises(InputError, match=name):
        read_table(name)


def test_a_pubchem_export_needs_no_option():
    header = "PUBCHEM_RESULT_TAG,PUBCHEM_EXT_DATASOURCE_SMILES,PUBCHEM_ACTIVITY_OUTCOME,PUBCHEM_ACTIVITY_SCORE"
    header += '\nRESULT_TYPE,,,INTEGER\nRESULT_DESCR,,,"Rank, 0 to 100"\nRESULT_UNIT,,,NONE'
    Path("a.csv").write_text(written(header, "7,{0},{1},{1}", ("Inactive", "Active")) + "8,CCCl,Inconclusive,0\n")
    data = read_table("a.csv")
    assert content(data) == content(read_table(write_molecules(rows=ROWS)))
    assert data.dropped == ("line 29: the label is missing or marks no result",)


@pytest.mark.parametrize("label", ["active", None])
def test_columns_that_are_not_used_take_no_memory(monkeypatch, label):
    monkeypatch.setattr("bench.data.limits.TABLE_ROWS", 4000)
    row = "CCO,1" + ",0.125" * 100 + "\n"
    Path("a.csv").write_text("smiles,active," + ",".join(f"d{i}" for i in range(100)) + "\n" + row * 4001)
    read_table(write_molecules(rows=ROWS))  # so that imports are not counted
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 4,000"):
        read_table("a.csv", label=label)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 100 * sys.getsizeof("0.125") / 2


def test_a_label_is_found_however_late_its_second_class_comes():
    rows = [f"{'C' * (1 + i % 20)}O{'C' * (i // 20)},{'AB'[i % 2]},{int(i > 290)}\n" for i in range(300)]
    Path("a.csv").write_text("smiles,plate,active\n" + "".join(rows))
    with pytest.raises(InputError, match="such as 'plate', 'active'"):
        read_table("a.csv")


def test_notes_quote_no_cell_but_the_classes():
    bad = ["ACME-1", "ClC(Cl)(Cl)(Cl)Cl", "c1cccc1Cl", ROWS[0][0]]
    Path("a.csv").write_text(written("id,smiles,active", "ACME,{},{}") + "".join(f"ACME,{text},1\n" for text in bad))
    data = read_table("a.csv")
    said = " ".join([*data.notes, *data.dropped])
    assert len(data.dropped) == 4 and not any(text in said for text in ["ACME", "Cl", *bad])


def test_bad_rows_and_repeats_are_dropped_counted_and_listed_by_line():
    rows = [("CCO", 1), ("C1CC", 0), ("CCN", ""), ("OCC", 0), ("C[C@H](N)O", 0), ("C[C@@H](N)O", 0), ("", 1), *ROWS]
    data = read_table(write_molecules(rows=[*rows, ("CCO", 1)]))
    assert data.graphs.lines[:3].tolist() == [2, 6, 9] and data.graphs.smiles[1] == "C[C@H](N)O"
    assert data.dropped == (
        "line 3: the SMILES is not valid",
        "line 4: the label is missing or marks no result",
        "line 5: repeats the molecule of line 2, and their different labels are combined",
        "line 7: repeats the molecule of line 6",
        "line 8: the SMILES is missing",
        "line 33: repeats the molecule of line 2, and their different labels are combined",
    )
    assert "combined 3 repeats of an earlier molecule" in data.notes[-1]
    assert "1 molecule has conflicting labels" in data.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (written("smiles,a,b", "{0},{1},{1}"), "could be the label, such as 'a', 'b'"),
        (written("parent,salt,y", "{0},{0}.Cl,{1}"), "several columns of SMILES: 'parent', 'salt'"),
        (written("smiles,a,b", "{0},{1},{1}", labels=("0.25", "7.5")), "such as 'a', 'b'"),
        (written(labels=("1", "1")), "single class"),
        (written("smiles,split", labels=("a", "b")), "'split' says how the rows are split"),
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
