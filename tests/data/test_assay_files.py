"""Tables of potencies and lists of molecules, as databases, spreadsheets and chemistry programs save them."""

import datetime
import gzip
import itertools
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from rdkit import Chem

from bench import InputError
from bench.data.molecules import read_smiles
from bench.data.smiles_column import find_smiles_column, smiles_column
from tests.support import cli, molecule_rows, read_table

SMILES = [text for text, _ in molecule_rows(24)]
POTENCY = [4.125 + row / 4 for row in range(24)]
TABLE = pd.DataFrame({"smiles": SMILES, "potency": POTENCY})


def read_frame(table, **columns):
    table.to_csv("a.csv", index=False)
    return read_table("a.csv", **columns)


def values_of(data):
    return data.tasks.given[:, 0].tolist()


def notes_of(data):
    return " ".join(data.notes)


def cycled(*values):
    return list(itertools.islice(itertools.cycle(values), len(SMILES)))


def with_first(cells, values=POTENCY):
    """The table with other cells in place of its first potencies."""
    return TABLE.assign(potency=[*cells, *values[len(cells) :]])


# Units, relations and types


@pytest.mark.parametrize(
    ("label", "units"),
    [
        ("standard_value", "standard_units"),
        ("Standard Value", "Standard Units"),
        ("IC50", "IC50_unit"),
        ("IC50", "Units (IC50)"),
        ("value", "units"),
        ("IC50", "Unit"),
    ],
)
def test_a_column_of_molar_units_brings_the_values_to_nanomolar(label, units):
    spellings = cycled("nM", "uM", "µM", "μM", "UM", "mM", "M", "pM", "nmol/L", "umol.L-1")
    nanomolar = cycled(1, 1e3, 1e3, 1e3, 1e3, 1e6, 1e9, 1e-3, 1, 1e3)
    data = read_frame(pd.DataFrame({"smiles": SMILES, label: POTENCY, units: spellings}))
    assert values_of(data) == pytest.approx(np.multiply(POTENCY, nanomolar))
    assert "converted to nM" in notes_of(data)


def test_units_in_the_cells_are_converted_and_a_single_unit_stays():
    assert values_of(read_frame(with_first(["7 nM", "0.007 uM", "2.5 mM"]).head(3))) == [7, 7, 2.5e6]
    assert values_of(read_frame(TABLE.assign(potency_unit="uM"))) == POTENCY


@pytest.mark.parametrize(("other", "name"), [("ug.mL-1", "μg/mL"), ("%", "%"), ("", "no unit")])
def test_units_that_cannot_be_converted_are_refused_by_name(other, name):
    with pytest.raises(InputError, match=f"line 4 .* units .*'{name}'"):
        read_frame(TABLE.assign(potency_units=cycled("nM", "nM", other)))


def test_a_row_without_a_molecule_has_no_say_in_the_units():
    totals = pd.DataFrame({"smiles": [""], "potency": [sum(POTENCY)]})
    data = read_frame(pd.concat([TABLE.assign(units="nM"), totals]))
    assert values_of(data) == POTENCY and data.dropped == ("line 26: the SMILES is missing",)


@pytest.mark.parametrize("value", ["standard_value", "IC50"])
def test_the_units_of_another_column_do_not_scale_a_logarithm(value):
    table = pd.DataFrame({"smiles": SMILES, value: POTENCY, "standard_units": cycled("nM", "uM"), "pIC50": POTENCY})
    assert values_of(read_frame(table, label="pIC50")) == POTENCY


def test_mixed_units_that_could_belong_to_another_column_are_refused():
    with pytest.raises(InputError, match="as in 'potency unit'"):
        read_frame(TABLE.assign(weight=POTENCY, units=cycled("nM", "uM")), label="potency")


@pytest.mark.parametrize("name", ["potency_relation", "Potency Qualifier", "relation"])
@pytest.mark.parametrize("quote", ["", "'"])
def test_a_column_of_relations_reads_as_bounds_in_the_cells(name, quote):
    relations = cycled("=", ">", "<=", "", "~", "=")
    table = TABLE.assign(smiles=SMILES[:12] * 2, potency=POTENCY[::-1])
    marked = read_frame(table.assign(potency=np.char.add(relations, table.potency.to_numpy(str))))
    apart = read_frame(table.assign(**{name: [f"{quote}{sign}{quote}" for sign in relations]}))
    assert (apart.fingerprint, apart.notes) == (marked.fingerprint, marked.notes)
    assert "8 censored values" in notes_of(apart)


def test_an_unknown_relation_is_refused():
    with pytest.raises(InputError, match=r"line 3: 'potency_relation' is 'about'"):
        read_frame(TABLE.assign(potency_relation=cycled("=", "about")))


def test_mixed_types_of_measurement_are_refused_but_pchembl_pools_them():
    table = pd.DataFrame({"smiles": SMILES, "standard_type": cycled("Ki", "IC50"), "standard_value": POTENCY})
    with pytest.raises(InputError, match="mixes the types of measurement 'IC50', 'Ki'"):
        read_frame(table)
    pooled = read_frame(table.assign(pchembl_value=POTENCY), label="pchembl_value")
    assert values_of(pooled) == POTENCY and "mixes the types" in notes_of(pooled)


def test_potencies_over_orders_of_magnitude_are_pointed_out_and_their_logarithm_can_be_the_label():
    table = TABLE.assign(potency=10 ** np.array(POTENCY))
    assert "--label 'log10(potency)'" in notes_of(read_frame(table))
    logarithms = read_frame(table, label="log10(potency)")
    assert values_of(logarithms) == pytest.approx(POTENCY) and "orders of magnitude" not in notes_of(logarithms)
    with pytest.raises(InputError, match=r"line 2 .* no logarithm"):
        read_frame(with_first([-3]), label="log10(potency)")


# Replicates


@pytest.mark.parametrize(
    ("cells", "combined"),
    [
        (["1.5", "2.5", "40"], 2.5),
        (["1.5", "", "2.5"], 2),
        (["50", ">10", "ND"], 50),
        ([">10", ">30", ">20"], 30),
        (["<1", "<0.5", "<2"], 0.5),
    ],
)
def test_replicates_give_one_number_in_any_order_and_spelling(cells, combined):
    for order in itertools.permutations(cells):
        replicates = pd.DataFrame({"smiles": ["CCO", "OCC", "C(O)C"], "potency": order})
        assert values_of(read_frame(pd.concat([replicates, TABLE[:2]]))) == [combined, *POTENCY[:2]]


def test_replicates_get_the_class_of_their_majority_and_a_tie_gets_none():
    for order in ([1, 0, 0], [0, 0, 1]):
        table = pd.DataFrame({"smiles": ["CCO"] * 3 + ["CCN"] * 2 + ["CCF"], "active": [*order, *order[::2], 1]})
        data = read_frame(table)
        assert dict(zip(data.graphs.smiles, data.y, strict=True)) == {"CCO": 0, "CCF": 1}
        assert "dropped 1 molecules whose repeats are tied between classes (lines 5, 6)" in data.notes


def test_a_tie_in_one_task_is_a_gap_and_the_other_task_stays():
    table = pd.DataFrame({"smiles": ["CCO", "CCO", "CCN", "CCF"], "a": [0, 1, 0, 1], "b": [None, 1, 0, 0]})
    np.testing.assert_array_equal(read_frame(table, label=["a", "b"]).tasks.given, [[np.nan, 1], [0, 0], [1, 0]])


def test_a_salt_is_another_molecule_than_its_parent():
    assert len(read_frame(pd.DataFrame({"smiles": ["CCN", "CCN.Cl", "Cl.NCC"], "active": [0, 1, 1]}))) == 2


# Numbers and sentinels


@pytest.mark.parametrize("code", ["-999", "-1000", "9999", "-9999.0", "999.9", "99", "1e+038", "inf", "-Inf"])
def test_a_sentinel_far_from_every_measurement_is_a_gap_and_is_counted(code):
    data = read_frame(with_first([code, code]))
    assert values_of(data) == POTENCY[2:] and re.search("2 (infinite )?values of 'potency'", notes_of(data))


@pytest.mark.parametrize("word", ["ND", "n.d.", "N.D", "NT", "#DIV/0!", "#VALUE!", "Err:502", "not determined"])
def test_a_word_for_no_value_is_a_gap(word):
    assert values_of(read_frame(with_first([word]))) == POTENCY[1:]


def test_a_number_of_nines_that_can_be_a_measurement_is_kept():
    wide = [value * 1000 for value in POTENCY]
    assert values_of(read_frame(with_first([999, 9999], wide)))[:2] == [999, 9999]
    assert values_of(read_frame(with_first([">9999", "~9999"] * 3)))[:6] == [9999] * 6
    assert values_of(read_frame(with_first([-1, -1, -1, -0.5])))[:4] == [-1, -1, -1, -0.5]


@pytest.mark.parametrize(("code", "scale"), [(9999, 500), (-1, 1), (0, 1), (-9, 1), (-99, 10)])
def test_a_frequent_number_that_may_be_a_sentinel_is_refused(code, scale):
    with pytest.raises(InputError, match=f"3 cells have {code}, the first on line 2"):
        read_frame(with_first([code] * 3, [value * scale for value in POTENCY]))


def test_a_rare_number_that_may_be_a_sentinel_is_kept_and_pointed_out():
    data = read_frame(with_first([-1]))
    assert values_of(data)[0] == -1 and "'potency' on line 2 looks like a code" in notes_of(data)


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1)])
def test_a_sentinel_beside_classes_is_no_class(classes):
    data = read_frame(TABLE.assign(potency=cycled(*classes, -999)))
    assert data.class_names == tuple(map(str, classes)) and "8 values of 'potency' are -999" in notes_of(data)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5e-005", "2E+002", "3.25e-100"], [1.5e-5, 200, 3.25e-100]),
        (["1,200.5", "3,400", "7.5"], [1200.5, 3400, 7.5]),
        (["1.200,5", "3.400", "7,5"], [1200.5, 3400, 7.5]),
        (["1 200.5", "5.2 ± 0.3", "7.5"], [1200.5, 5.2, 7.5]),
    ],
)
def test_exponents_thousands_and_errors_are_read_as_the_numbers_they_are(cells, values):
    assert values_of(read_frame(with_first(cells).head(3))) == values


# Finding the columns


@pytest.mark.parametrize(
    "rival",
    [cycled(0, 1), cycled("yes", "no"), [0.5 * row for row in range(24)], [17 * row + 3 for row in range(24)]],
    ids=["flag", "words", "numbers", "whole numbers"],
)
def test_two_columns_that_could_be_the_label_are_both_named(rival):
    with pytest.raises(InputError, match=r"'potency', 'other'.*--label"):
        read_frame(TABLE.assign(other=rival))


def test_dates_identifiers_row_numbers_and_splits_are_no_label():
    others = {
        "tested": cycled("2024-03-04", "2024-03-11"),
        "day": cycled("4/3/24", "11/3/24"),
        "stamp": cycled(20240304, 20240311),
        "read": cycled("4-Mar-2024", "11-Mar-2024"),
        "batch_id": cycled(7, 8),
        "n": range(24, 0, -1),
        "part": cycled("train", "test"),
        "code": [f"ACME-{row}" for row in range(24)],
    }
    assert values_of(read_frame(TABLE.assign(**others))) == POTENCY


def test_a_dataframe_has_its_column_of_smiles_found_as_a_file_has():
    table = pd.DataFrame({"id": [1, 2, 3], "Structure": ["CCO ", None, "c1ccccc1"]}, index=[7, 8, 9])
    assert smiles_column(table).to_dict() == {7: "CCO", 8: "", 9: "c1ccccc1"}
    assert find_smiles_column(table[["id"]]) is None
    with pytest.raises(InputError, match="several columns of SMILES: 'Structure', 'parent'"):
        smiles_column(table.assign(parent="CCN"))


# Lists of molecules


def read_list(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return read_smiles(Path(name), None, keep_empty_rows=True)


@pytest.mark.parametrize("name", ["a.smi", "a.txt"])
@pytest.mark.parametrize("header", [[], ["SMILES Name"], ["#smiles name"], ["# Made in March", "smiles\tname"]])
@pytest.mark.parametrize("separator", [" ", "\t"])
def test_the_name_in_a_list_is_everything_after_the_smiles(name, header, separator):
    names = ["", "mol 1", "batch A 2", "1,2-diol", "ACME-4", 'the "best" one']
    rows = list(zip([*SMILES[:5], "C[C@H](N)O |&1:1,r|"], names, strict=True))
    sheet, structures = read_list(name, [*header, *(separator.join(row) for row in rows)])
    assert list(sheet.cells.itertuples(index=False, name=None)) == rows
    assert structures.tolist() == [smiles for smiles, _ in rows]


@pytest.mark.parametrize("first", ["c1ccccc1C(=O", "C1CC(Xx)CC1", "(CCO"])
@pytest.mark.parametrize(("name", "rest"), [("a.smi", ""), ("a.smi", " mol"), ("a.csv", ""), ("a.csv", ",mol")])
def test_a_broken_first_smiles_is_a_row_and_no_header(first, name, rest):
    molecules = [first, *SMILES[:4]]
    assert read_list(name, [smiles + rest for smiles in molecules])[1].tolist() == molecules


@pytest.mark.parametrize("first", ["not_a_smiles", "???", "N/A"])
def test_a_smi_file_has_a_header_only_if_its_first_line_names_a_column(first):
    assert read_list("a.smi", [first, *SMILES[:4]])[1].tolist() == [first, *SMILES[:4]]
    assert read_list("a.smi", ["canonical_smiles", *SMILES[:4]])[1].tolist() == SMILES[:4]


def test_a_title_above_a_list_with_labels_is_no_header_and_no_row():
    Path("a.txt").write_text("Screen of March\n" + TABLE.to_csv(sep=" ", header=False, index=False))
    data = read_table("a.txt", label="column 2")
    assert values_of(data) == POTENCY and not data.dropped


@pytest.mark.parametrize("header", ["Canonical SMILES", "SMILES string", "My molecules"])
def test_in_a_single_column_a_space_separates_nothing_and_a_blank_line_is_a_row(header):
    cells = ["CCO", "", "CCN", "CCCC", "not a molecule"]
    assert read_list("a.csv", [header, *cells])[0].cells.to_dict("list") == {header: cells}


def test_a_name_is_kept_however_late_the_first_one_comes():
    assert read_list("a.smi", ["CCO"] * 300 + ["CCN ethyl amine"])[0].cells.iloc[-1].tolist() == ["CCN", "ethyl amine"]


@pytest.mark.parametrize("header", ["", "smiles name potency\n"])
def test_a_label_after_names_of_several_words_is_read(header):
    rows = zip(SMILES, cycled("ACME", "batch A"), POTENCY, strict=True)
    lines = [f"{smiles} {name}-{value * 8:.0f} {value}\n" for smiles, name, value in rows]
    Path("a.smi").write_text(header + "".join(lines))
    assert values_of(read_table("a.smi")) == POTENCY


def test_the_extension_of_a_cxsmiles_does_not_change_its_graph():
    plain = read_frame(TABLE)
    assert read_frame(TABLE.assign(smiles=TABLE.smiles + " |$R1;;$|")).fingerprint == plain.fingerprint


# SDF


def sdf_record(smiles, title, potency):
    block = Chem.MolToMolBlock(Chem.MolFromSmiles(smiles))
    return f"{title}{block}>  <Aktivität>  (1)\n{potency}\n\n$$$$\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_an_sdf_keeps_its_titles_and_letters_even_in_a_broken_record(encoding):
    records = [sdf_record("CCO", "Müller 1", "1.5 µM"), sdf_record("CCN", "", "2.5 µM"), sdf_record("CCF", "B", "3 µM")]
    records[0] = records[0].replace("  3  2  0", "  9  2  0")
    Path("a.sdf").write_bytes("".join(records).replace("\n", "\r\n").encode(encoding))
    assert read_smiles(Path("a.sdf"), None, keep_empty_rows=True)[0].cells.to_dict("list") == {
        "smiles": ["?", "CCN", "CCF"],
        "title": ["Müller 1", "", "B"],
        "Aktivität": ["1.5 µM", "2.5 µM", "3 µM"],
    }
    assert values_of(read_table("a.sdf")) == [2.5, 3]


def test_sdf_records_that_run_together_are_refused():
    Path("a.sdf").write_text(sdf_record("CCO", "A", 1.5).replace("$$$$\n", "") + sdf_record("CCN", "B", 2.5))
    with pytest.raises(InputError, match="record 1 holds several structures"):
        read_table("a.sdf")


# Workbooks


def write_workbook(tables, hidden=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, table in tables.items():
        worksheet = book.create_sheet(title)
        worksheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in [table.columns, *table.itertuples(index=False)]:
            worksheet.append(list(row))
    book.active = len(tables) - 1
    book.save("a.xlsx")
    return "a.xlsx"


def store_results(result, kind="n", calculation=None):
    """Give every formula of the workbook a stored result, which `result` makes from the formula's text."""
    with zipfile.ZipFile("a.xlsx") as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        for name, text in members.items():
            stored = re.sub(
                r"><f>(.*?)</f><v ?(/>|></v>)", lambda m: f' t="{kind}"><f>{m[1]}</f><v>{result(m[1])}</v>', text
            )
            if calculation:
                stored = re.sub(r"<calcPr[^>]*>", f"<calcPr {calculation}/>", stored)
            archive.writestr(name, stored)


@pytest.mark.parametrize("label", [None, "potency"])
def test_a_legend_and_a_hidden_draft_are_passed_over(label):
    legend = pd.DataFrame({"column": ["smiles", "potency"], "meaning": ["the structure", "pIC50"]})
    tables = {"Legend": legend, "Draft": TABLE.assign(potency=POTENCY[::-1]), "Data": TABLE}
    data = read_table(write_workbook(tables, hidden=["Draft"]), label=label)
    assert values_of(data) == POTENCY and "worksheet 'Data'" in notes_of(data)


def test_of_several_worksheets_with_molecules_only_the_label_can_choose_one():
    path = write_workbook({"Enzyme": TABLE, "Cells": pd.DataFrame({"smiles": SMILES, "growth": POTENCY[::-1]})})
    assert values_of(read_table(path, label="growth")) == POTENCY[::-1]
    with pytest.raises(InputError, match="worksheets 'Enzyme', 'Cells' could be the table"):
        read_table(path)


def test_dates_and_errors_of_a_workbook_are_no_measurements():
    days = cycled(datetime.date(2024, 3, 4), datetime.datetime(2024, 3, 11, 9, 30))
    assert values_of(read_table(write_workbook({"Data": with_first(["#DIV/0!"]).assign(tested=days)}))) == POTENCY[1:]
    with pytest.raises(InputError, match="line 2 has '2024-03-04', which is no number"):
        read_table(write_workbook({"Data": with_first(days[:1])}))


@pytest.mark.parametrize("label", [None, "potency"])
def test_formulas_are_read_by_their_stored_results_and_refused_without_them(label):
    table = with_first([POTENCY[0], *(f"={value}*1" for value in POTENCY[1:3])])
    with pytest.raises(InputError, match="line 3: 'potency' is a formula"):
        read_table(write_workbook({"Data": table}), label=label)
    store_results(lambda formula: formula.removesuffix("*1"))
    assert values_of(read_table("a.xlsx", label=label)) == POTENCY


def test_a_stored_empty_text_is_a_gap_and_zeros_for_every_formula_are_no_results():
    write_workbook({"Data": with_first(['=""'])})
    store_results(lambda _: "", kind="str")
    assert values_of(read_table("a.xlsx")) == POTENCY[1:]
    write_workbook({"Data": with_first(["=2*2"])})
    store_results(lambda _: 0)
    with pytest.raises(InputError, match="is a formula"):
        read_table("a.xlsx")


def test_zeros_for_every_formula_are_results_only_if_excel_calculated_them():
    write_workbook({"Data": with_first(["=2-2"])})
    store_results(lambda _: 0, calculation='calcId="191029"')
    assert values_of(read_table("a.xlsx")) == [0, *POTENCY[1:]]
    for by_another_program in ('calcId="124519"', 'calcId="191029" fullCalcOnLoad="1"', 'iterateCount="100"'):
        store_results(lambda _: 0, calculation=by_another_program)
        with pytest.raises(InputError, match="is a formula"):
            read_table("a.xlsx")


def test_formulas_in_a_column_that_is_not_used_do_no_harm():
    assert values_of(read_table(write_workbook({"Data": TABLE.assign(twice="=B2*2")}), label="potency")) == POTENCY


# Encodings and limits


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_is_judged_on_the_whole_file(encoding):
    table = TABLE.assign(potency=[f"{value} uM" for value in POTENCY[:-1]] + ["9.875 µM"], note="word " * 2000)
    table.to_csv("a.csv", index=False, encoding=encoding)
    assert values_of(read_table("a.csv", label="potency")) == POTENCY


def test_a_file_that_unpacks_past_the_limit_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr("bench.sheets.unpacking.MOST_BYTES", 100)
    monkeypatch.delattr("chardet.detect")
    Path("a.csv.gz").write_bytes(gzip.compress(TABLE.to_csv().encode()))
    for path in ("a.csv.gz", write_workbook({"Data": TABLE})):
        with pytest.raises(InputError, match="over the limit of 100 bytes"):
            read_table(path)


# Several targets in one table


def two_targets(column, names=("CHEMBL203", "CHEMBL240"), label=POTENCY):
    """The table with its first molecule measured again, on another target."""
    table = TABLE.assign(potency=label, **{column: names[0]})
    return pd.concat([table, table[:1].assign(potency=label[1], **{column: names[1]})])


@pytest.mark.parametrize("label", [POTENCY, cycled("active", "inactive")], ids=["numbers", "classes"])
@pytest.mark.parametrize("column", ["target_chembl_id", "Target ChEMBL ID", "Target Name", "target_organism", "Target"])
def test_a_molecules_values_are_not_combined_across_targets(column, label):
    with pytest.raises(InputError, match=f"lines 2 and 26 .* '{column}' .* 'CHEMBL203' and 'CHEMBL240'"):
        read_frame(two_targets(column, label=label), label="potency")


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ("Target Name", ("EGFR", "egfr")),
        ("Target Name", ("EGFR", "")),
        ("target", ("0.5", "0.7")),
        ("target", ("active", "inactive")),
        ("assay_chembl_id", ("CHEMBL1", "CHEMBL2")),
    ],
)
def test_replicates_of_one_target_are_combined(column, names):
    assert values_of(read_frame(two_targets(column, names), label="potency")) == [4.25, *POTENCY[1:]]


def test_several_targets_are_read_if_no_value_is_combined_across_them():
    assert values_of(read_frame(TABLE.assign(target_name=cycled("EGFR", "hERG")), label="potency")) == POTENCY
    egfr = TABLE.assign(target_name="EGFR")
    herg = TABLE.assign(target_name="hERG").rename(columns={"potency": "block"})
    assert values_of(read_frame(pd.concat([egfr, herg]), label=["potency", "block"])) == POTENCY


def test_an_assessment_does_not_combine_values_across_targets(capsys):
    table = two_targets("Target Name")
    table.assign(member=np.arange(25) % 2, prediction=table.potency + 0.1).to_csv("a.csv", index=False)
    assert cli("assess", "a.csv", "--label", "potency") == 2
    assert "'Target Name'" in capsys.readouterr().err
