"""Read a table as people, spreadsheets and databases save it."""

from bench.sheets.missing import is_missing, is_surely_missing
from bench.sheets.names import folded, listed
from bench.sheets.reading import read_sheet
from bench.sheets.sheet import Sheet
from bench.sheets.unpacking import files_in

__all__ = ["Sheet", "files_in", "folded", "is_missing", "is_surely_missing", "listed", "read_sheet"]
