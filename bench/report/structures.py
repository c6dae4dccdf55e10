"""Recognise the files of an output folder that hold structures, and make versions of them that hold none.

A structure is a molecule's SMILES, or any other column of the user's table that `structures` passed through. A file
is judged by its content, since it may come from an earlier release or have been edited.
"""

import html
import re
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.errors import InputError
from bench.report.run_log import FAILURE_START, LOG
from bench.results.columns import TABLES
from bench.results.record import RECORD_SUFFIX, RECORDS, SCORES_SUFFIX, Record
from bench.results.tables import FILES
from bench.sheets import read_sheet

GRAPH_COLUMNS = ("member", "index", "line", "label", "left_out", "exposure", "score", "attack")
"""The columns that an assessment's list of graphs has without `structures`. Any other is from the user's table."""
GRAPHS = "graphs.csv"
WITHDRAWN_PAGE = b"<!doctype html><title>Leakboard</title><p>This page showed structures, and was removed.</p>\n"
"""What takes the place of a page that showed structures, until the page is drawn again."""

_GZIP_START = b"\x1f\x8b"
_SMILES_IN_A_RECORD = re.compile(rb'"smiles": "')
_AT_RISK_TABLE = re.compile(r"Molecules most at risk(.*?)(?:</table>|\Z)", re.DOTALL)
_FIRST_CELL = re.compile(r"<tr>\s*<td[^>]*>([^<]*)")
_TABLE_HEAD = re.compile(r"<thead>(.*?)</thead>", re.DOTALL)
_HEADING = re.compile(r"<th\b[^>]*>([^<]*)")
_CHUNK = 1024


@dataclass(frozen=True)
class Finding:
    """A file that holds structures, or that might.

    Attributes:
        certain: False if the file is too damaged or too much changed to tell.
        cleaned: The content to leave in its place, or None if nothing of it can stay.
        lossless: Whether `cleaned` has all that the file has but for the structures, whoever wrote it.
    """

    certain: bool
    cleaned: bytes | None = None
    lossless: bool = False


def find_structures(path: Path) -> Finding | None:
    """Look for structures in one file of a board or an assessment.

    Args:
        path: The file, under the name that Leakboard gave it.

    Returns:
        What was found, or None if the file holds no structures.

    Raises:
        OSError: If the file cannot be read.
    """
    if path.parent.name == RECORDS:
        return _in_record(path.read_bytes()) if _is_a_record(path) else None
    if path.name == FILES["at_risk"]:
        return _in_molecules_at_risk(path)
    if path.name == GRAPHS:
        return _in_list_of_graphs(path)
    if path.suffix == ".html":
        return _in_page(path.read_bytes().decode(errors="replace"))
    if path.suffix == ".csv":
        return _in_other_table(path)
    if path.name == LOG and FAILURE_START.encode() in path.read_bytes():
        return Finding(certain=False)  # Earlier releases logged tracebacks with whatever those quoted.
    return None


def hide_structures(text: str, structures: Iterable[str]) -> str:
    """Replace every known SMILES in a text, such as a traceback, by a placeholder.

    Args:
        text: The text.
        structures: The SMILES to hide. One is left where it is only part of a longer word.

    Returns:
        The text without them.
    """
    words = " ".join(set(text.split()))  # Tracebacks repeat themselves, and there may be many structures to look for.
    spellings = set()
    for smiles in filter(None, structures):
        spellings |= {smiles, smiles.replace("\\", "\\\\")}  # `repr` doubles the backslash of a double bond.
    found = [spelling for spelling in spellings if all(word in words for word in spelling.split())]
    if not found:
        return text
    longest_first = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(rf"(?<![A-Za-z0-9])(?:{longest_first})(?![A-Za-z0-9])", "<SMILES>", text)


def _is_a_record(path: Path) -> bool:
    """Return whether the file is a record, even one that was damaged, renamed or unpacked."""
    if path.name.endswith(SCORES_SUFFIX):
        return False
    with path.open("rb") as file:
        start = file.read(_CHUNK)
    return RECORD_SUFFIX in path.name or start.startswith((_GZIP_START, b'{"format":'))


def _in_record(content: bytes) -> Finding | None:
    text, fully_read = _readable_part(content)
    if not _SMILES_IN_A_RECORD.search(text):
        return None if fully_read else Finding(certain=False)
    try:
        record = Record.parse(content)
    except ValueError:
        return Finding(certain=True)
    if not record.has_structures:
        return None
    return Finding(certain=True, cleaned=record.without_structures().content(), lossless=True)


def _readable_part(content: bytes) -> tuple[bytes, bool]:
    """Return what can be unpacked from a gzipped file, and whether no bytes are left over that could hold more."""
    if not content.startswith(_GZIP_START):
        return content, content.isascii()
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    parts = []
    try:
        for start in range(0, len(content), _CHUNK):
            parts.append(unpacker.decompress(content[start : start + _CHUNK]))
    except zlib.error:
        return b"".join(parts), False
    return b"".join(parts), not unpacker.unused_data


def _in_molecules_at_risk(path: Path) -> Finding | None:
    try:
        cells = read_sheet(path, expected=TABLES["at_risk"]).cells
    except InputError:
        return Finding(certain=False)
    ours = cells.loc[:, cells.columns.isin(list(TABLES["at_risk"]))]
    if "smiles" in ours and (ours[["smiles"]] != "").any(axis=None):
        cleaned = ours.assign(smiles="").to_csv(index=False, lineterminator="\n")
        return Finding(certain=True, cleaned=cleaned.encode())
    if _all_among(cells.columns, TABLES["at_risk"]):
        return None
    return _in_other_table(path) or Finding(certain=False)


def _in_list_of_graphs(path: Path) -> Finding | None:
    try:
        sheet = read_sheet(path, expected=["exposure"])
        if _all_among(sheet.names, GRAPH_COLUMNS):
            return None
        if sheet.has("exposure"):
            ours = sheet.cells.loc[:, sheet.cells.columns.isin(GRAPH_COLUMNS)]
            return Finding(certain=True, cleaned=ours.to_csv(index=False, lineterminator="\n").encode())
    except InputError:
        pass
    return _in_other_table(path) or Finding(certain=False)


def _in_other_table(path: Path) -> Finding | None:
    """Look for a column of SMILES, such as a user may have added to a table or a table of predictions has."""
    with path.open("rb") as file:
        start = file.read(16 * _CHUNK).replace(b"\0", b"")  # UTF-16 has a zero byte with each letter.
    if b"smiles" not in start.lower():
        return None
    with suppress(InputError):
        if not any("smiles" in name.lower() for name in read_sheet(path, keep_empty_rows=True).names):
            return None
    return Finding(certain=True)


def _in_page(page: str) -> Finding | None:
    found = Finding(certain=True, cleaned=WITHDRAWN_PAGE)
    for table in _AT_RISK_TABLE.findall(page):
        if not all(re.fullmatch(r"Line \d+", cell.strip()) for cell in _FIRST_CELL.findall(table)):
            return found
    for head in _TABLE_HEAD.findall(page):
        headings = [html.unescape(heading).strip() for heading in _HEADING.findall(head)]
        if "exposure" in headings and not _all_among(headings, GRAPH_COLUMNS):
            return found
    return None


def _all_among(names: Iterable[str], known: Collection[str]) -> bool:
    return all(name in known for name in names)
