"""Choose the worksheet of an Excel workbook that holds the table, and read its cells."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import IO, Any, NamedTuple

from bench.sheets.header import Header, find_header
from bench.sheets.layout import SAMPLE_ROWS, Layout, NumberedRows, UncalculatedFormula
from bench.sheets.names import listed, normalised_name
from bench.sheets.smiles_text import names_structures
from bench.sheets.unpacking import require_unpacked_size


class _Match(NamedTuple):
    """How well a worksheet fits what is asked for. Matches are compared field by field, and the greatest wins."""

    asked_columns: int
    has_molecules: bool
    is_visible: bool


def workbook_layout(file: IO[bytes], expected: set[str], fewest_columns: int) -> Layout:
    """Find the worksheet and its header.

    The worksheet with the most columns that are asked for is taken. Among equals, one with molecules is taken, and
    then one that is not hidden.

    Args:
        file: The open workbook.
        expected: Normalised names of columns that the header may have.
        fewest_columns: How many columns a table has at least.

    Raises:
        ValueError: If the workbook is too large, has no table, or has several that could be meant.
    """
    require_unpacked_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    worksheets = _open(file, formulas=False).worksheets
    headers: dict[str, Header] = {}
    matches: dict[str, _Match] = {}
    for worksheet in worksheets:
        header = _header_of(worksheet, expected, fewest_columns)
        if header:
            asked = [name for name in header.names if normalised_name(name) in expected and not names_structures(name)]
            headers[worksheet.title] = header
            matches[worksheet.title] = _Match(len(asked), header.has_molecules, worksheet.sheet_state == "visible")
    if not matches:
        raise ValueError("it is empty" if fewest_columns == 1 else "it needs a header and two or more columns")

    best_match = max(matches.values())
    titles = [title for title, match in matches.items() if match == best_match]
    if len(titles) > 1 and (best_match.asked_columns or best_match.has_molecules):
        raise ValueError(
            f"each of the worksheets {listed(titles)} could be the table. Join them into one, or hide all but one"
        )
    title = max(titles, key=lambda title: headers[title].has_expected_name)
    notes = (f"the table is from the worksheet {title!r}",) if len(worksheets) > 1 else ()
    return Layout(partial(_rows, title=title), headers[title].names, headers[title].line, notes)


def _open(file: IO[bytes], *, formulas: bool) -> Any:
    """Open a workbook to stream its rows. A cell with a formula gives the formula, or else its stored result."""
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
    for worksheet in book.worksheets:
        worksheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    return book


def _header_of(worksheet: Any, expected: set[str], fewest_columns: int) -> Header | None:
    """Return the header of one worksheet, or None if it holds no table."""
    rows = list(islice(worksheet.values, SAMPLE_ROWS))
    width = max(map(len, rows), default=0)
    padded = {line: [*row, *[""] * (width - len(row))] for line, row in enumerate(rows, 1)}
    return find_header(padded, expected, fewest_columns)


def _was_calculated_by_excel(file: IO[bytes]) -> bool:
    """Return whether the workbook's settings say that Excel has calculated all of its formulas.

    Excel writes the version of its engine as `calcId`. XlsxWriter and openpyxl always write 124519 there, and most
    libraries ask for a calculation on loading. openpyxl fills in defaults for these settings, so the XML is read.
    """
    archive = zipfile.ZipFile(file)
    if "xl/workbook.xml" not in archive.namelist():
        return False
    settings = b"".join(re.findall(rb"<calcPr [^>]*>", archive.read("xl/workbook.xml")))
    return b"calcId" in settings and not re.search(rb"fullCalcOnLoad|calcCompleted|manual|124519", settings)


def _rows(file: IO[bytes], title: str) -> NumberedRows:
    """Yield the values in each row of a worksheet. A formula without a result is an `UncalculatedFormula`."""
    is_from_excel = _was_calculated_by_excel(file)
    results = _open(file, formulas=False)[title]
    formulas = _open(file, formulas=True)[title]

    def paired_rows() -> Iterator[list[tuple[Any, Any]]]:
        for result_row, formula_row in zip(results.rows, formulas.rows, strict=True):
            yield list(zip(result_row, formula_row, strict=True))

    @cache
    def was_calculated() -> bool:
        """Return whether a result of 0 is real. XlsxWriter, which pandas uses, stores 0 for every formula."""
        if is_from_excel:
            return True
        return any(formula.data_type == "f" and result.value for row in paired_rows() for result, formula in row)

    def value_of(result: Any, formula: Any) -> Any:
        if formula.data_type == "f":
            has_no_result = result.value is None and result.data_type != "str"  # "str" is a result of ""
            if has_no_result or (result.value == 0 and not was_calculated()):
                return UncalculatedFormula(getattr(formula.value, "text", formula.value))
        if isinstance(result.value, datetime.datetime) and result.value.time() == datetime.time():
            return result.value.date()
        return result.value

    for line, row in enumerate(paired_rows(), 1):
        yield line, [value_of(result, formula) for result, formula in row]
