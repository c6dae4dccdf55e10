"""Text that a spreadsheet would evaluate is escaped, and comes back unchanged."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.spreadsheet_text import escape_cell, escape_frame, unescape_cell


@pytest.mark.parametrize("text", ["=1+1", "+A1", "@SUM(A1)", "-A1", "-1+1", "\t=1", "'=1"])
def test_a_formula_gets_an_apostrophe(text):
    assert escape_cell(text) == f"'{text}"


@pytest.mark.parametrize("cell", ["CC(=O)O", "-3", "-1.5e-3", "'quoted'", "", -2.5, None])
def test_numbers_and_ordinary_text_are_left_alone(cell):
    assert escape_cell(cell) == cell


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("'=+-@1.ea\t", max_size=5))
def test_unescaping_undoes_escaping(text):
    assert unescape_cell(escape_cell(text)) == text


def test_a_table_is_escaped_with_its_headers_also_where_they_repeat():
    frame = pd.DataFrame([["=1", "a", -1.5], [None, "@b", 2.0]], columns=["=x", "=x", "y"])
    assert escape_frame(frame).to_csv(index=False, lineterminator="\n") == "'=x,'=x,y\n'=1,a,-1.5\n,'@b,2.0\n"
    assert frame.iloc[0, 0] == "=1"
