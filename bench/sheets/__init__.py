"""Read a table as people, spreadsheets and databases save it."""

from bench.sheets.missing import is_missing, is_surely_missing
from bench.sheets.sheet import Sheet, files_in, folded, listed, read_sheet

__all__ = ["Sheet", "files_in", "folded", "is_missing", "is_surely_missing", "listed", "read_sheet"]
