"""Read a table as people, spreadsheets and databases save it.

Terms:
    sheet: A table whose cells are all text. Its rows are known by their *line*, which is counted from 1.
    layout: What was found out about a file: the names of its columns, its first row, and how to read its rows.
    expected names: Names of columns that the caller looks for, as `normalised_name` gives them. They mark the header.

Start with `reading.read_sheet`. It opens the file through `unpacking`, gets a `Layout` from the module for the format
(`delimited`, `smiles_list`, `workbook`, `sdf` or `parquet`), and returns a `Sheet`. `header` finds the header, with the
help of `smiles_text`. `missing` knows the marks for no result. A new format needs a function that returns a `Layout`,
and a branch in `reading._layout`.
"""

from bench.sheets.missing import is_missing, is_surely_missing
from bench.sheets.names import listed, normalised_name
from bench.sheets.reading import read_sheet
from bench.sheets.sheet import Sheet
from bench.sheets.unpacking import files_in

__all__ = ["Sheet", "files_in", "is_missing", "is_surely_missing", "listed", "normalised_name", "read_sheet"]
