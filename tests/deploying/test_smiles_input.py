"""A loaded model finds the SMILES in any usual container, and refuses the rest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from rdkit import Chem

import bench

SMILES = ["CCO", "c1ccccc1N", "CCCl"]
TABLE = pd.DataFrame({"id": ["a1", "a2", "a3"], "canonical_smiles": SMILES, "active": [0, 1, 0]}, index=[7, 3, 3])

CONTAINERS = {
    "tuple": lambda: tuple(SMILES),
    "generator": lambda: (text for text in SMILES),
    "series": lambda: TABLE.canonical_smiles,
    "categories": lambda: TABLE.canonical_smiles.astype("category"),
    "index": lambda: pd.Index(SMILES),
    "array": lambda: np.array(SMILES),
    "array of bytes": lambda: np.array(SMILES, dtype="S"),
    "column array": lambda: np.array(SMILES)[:, None],
    "nested list": lambda: [[text] for text in SMILES],
    "partly nested list": lambda: [SMILES[0], [SMILES[1]], (SMILES[2],)],
    "one column": lambda: pd.DataFrame(SMILES),
    "table": lambda: TABLE,
    "array of rows": lambda: TABLE.to_numpy(),
    "record array": lambda: TABLE.to_records(),
    "list of records": lambda: TABLE.to_dict("records"),
    "dictionary of columns": lambda: TABLE.to_dict("list"),
    "arrow table": lambda: pa.Table.from_pandas(TABLE),
    "arrow array": lambda: pa.array(SMILES),
}


@pytest.fixture(scope="module")
def model():
    return bench.load(Path(__file__).with_name("format_1"))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_gives_the_predictions_of_a_plain_list(model, container):
    assert model(CONTAINERS[container]()) == pytest.approx(model(SMILES))


def test_a_table_and_a_column_keep_their_index(model):
    for molecules in (TABLE, TABLE.canonical_smiles):
        predictions = model.predict(molecules)
        assert predictions.index.tolist() == [7, 3, 3]
        assert predictions.p.tolist() == pytest.approx(model(SMILES)[:, 1])


def test_only_a_missing_or_invalid_smiles_gets_nan(model):
    molecules = [None, "CCO", np.nan, pd.NA, "C1CC", 5]
    assert np.isfinite(model(molecules)[:, 0]).tolist() == [False, True, False, False, False, False]
    assert [graph is not None for graph in model.graphs_for(molecules)] == [False, True, False, False, False, False]
    assert model([]).shape == (0, 2)


@pytest.mark.parametrize(
    "molecules",
    [
        [Chem.MolFromSmiles("CCO")],
        [SMILES],
        ["CCO", SMILES],
        {"ethanol": "CCO"},
        TABLE.drop(columns="canonical_smiles"),
        TABLE.assign(product=SMILES),
        Path("screen.csv"),
        None,
    ],
)
def test_what_has_no_single_column_of_smiles_is_refused(model, molecules):
    with pytest.raises(bench.InputError, match="SMILES"):
        model(molecules)
