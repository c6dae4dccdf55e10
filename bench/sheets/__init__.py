"""Read a table as people, spreadsheets and databases save it."""

from bench.sheets.missing import is_missing, is_surely_missing
from bench.sheets.names import listed, normalised_name
from bench.sheets.reading import read_sheet
from bench.sheets.sheet import Sheet
from bench.sheets.unpacking import files_in

__all__ = ["Sheet", "files_in", "is_missing", "is_surely_missing", "listed", "normalised_name", "read_sheet"]
