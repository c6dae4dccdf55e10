"""Read a list of molecules as in a .smi file: on each line a SMILES, white space, and a name that may hold spaces."""

import re
from functools import partial
from typing import IO

from bench.sheets.delimited import ALIGNED, split_line
from bench.sheets.header import is_number
from bench.sheets.layout import Layout, NumberedRows, default_names
from bench.sheets.missing import is_missing
from bench.sheets.names import normalised_name
from bench.sheets.smiles_text import (
    EXTENSION,
    looks_like_smiles,
    looks_like_smiles_column,
    names_structures,
    resembles_smiles,
)
from bench.sheets.unpacking import text_lines

SMILES_SUFFIXES = (".smi", ".smiles", ".cxsmiles", ".ism")
_LINE = re.compile(rf" *(?P<smiles>\S*(?:{EXTENSION})?)(?: *\t|\s)?(?P<rest>.*)")
_NAME_COLUMN = re.compile(r"(.* )?(name|title|id)")


def smiles_list_layout(
    file: IO[bytes], sample: list[str], encoding: str, suffix: str, expected: set[str], needs_label: bool
) -> Layout | None:
    """Find the header and the columns of a list of molecules.

    Args:
        file: The open file.
        sample: The first lines of the file, of which at least one is not blank.
        encoding: The encoding of the file.
        suffix: The ending of the file. One like ".smi" needs less evidence that it is a list.
        expected: Folded names of columns that the header may have.
        needs_label: Whether a label must be among the columns. If so, words after the SMILES may be columns even
            without a header. If not, they are all the name.

    Returns:
        The layout, or None if the lines are not such a list.
    """
    lines = {line: text.rstrip("\n") for line, text in enumerate(sample, 1) if text.strip()}
    entries = {line: _smiles_and_rest(text) for line, text in lines.items() if not _is_comment(text)}
    if not _is_list(list(entries.values()), suffix):
        return None
    first_molecule = next(line for line, (smiles, _) in entries.items() if resembles_smiles(smiles))
    rests = [rest for smiles, rest in entries.values() if resembles_smiles(smiles) and rest.strip()]
    above = [line for line in lines if line < first_molecule]
    headers = [line for line in above if _is_header(lines[line], rests, expected)]
    if not headers and above and suffix not in SMILES_SUFFIXES and _could_name_columns(lines[above[-1]], rests):
        headers = above[-1:]

    if headers:
        header = lines[headers[-1]].lstrip("# ").rstrip()
        if suffix not in SMILES_SUFFIXES and "\t" in header and "\t" in lines[first_molecule]:
            return None  # an ordinary table with tabs
        separator = "\t" if "\t" in header else ALIGNED
        is_smi_header = suffix in SMILES_SUFFIXES and names_structures(header.split()[0])
        is_one_name = not rests and "\t" not in header and not is_smi_header
        names = [_unquoted(header)] if is_one_name else [name.strip() for name in split_line(header, separator)]
        if len(names) == 1 and rests:
            names.append("name")
        name_places = [
            place for place, name in enumerate(names) if place and _NAME_COLUMN.fullmatch(normalised_name(name))
        ]
        name_place = 1 if len(names) == 2 else min(name_places, default=None)
        first_line = headers[-1] + 1
    else:
        names = default_names(_width(rests, needs_label) if rests else _width_of_whole_file(file, encoding))
        name_place = 1
        # Lines above the first molecule are broken entries, which get a row, or titles, which have no label.
        first_line = min(line for line in entries if not (needs_label and line in above and _is_words(lines[line])))
    is_tabbed = any("\t" in rest.strip() for rest in rests) or bool(headers and "\t" in lines[headers[-1]])
    read_rows = partial(_rows, encoding=encoding, width=len(names), name_place=name_place, is_tabbed=is_tabbed)
    return Layout(read_rows, names, first_line)


def _smiles_and_rest(text: str) -> tuple[str, str]:
    """Split a line after its SMILES."""
    match = _LINE.match(text)
    assert match  # every part of the pattern is optional
    return match["smiles"], match["rest"]


def _is_comment(text: str) -> bool:
    """Return whether a line is a comment. No SMILES starts with "#"."""
    return text.lstrip(" ").startswith("#")


def _is_words(text: str) -> bool:
    """Return whether a line could be names of columns: it has letters, and none of its words is a number."""
    words = text.split()
    if text.count("(") != text.count(")") or is_missing(words[0]):
        return False
    return any(map(str.isalpha, text)) and not any(map(is_number, words))


def _could_name_columns(text: str, rests: list[str]) -> bool:
    """Return whether a line has a word for each column, given what follows each SMILES. One name may be longer."""
    widths = {1 + len(rest.split()) for rest in rests}
    return _is_words(text) and (not rests or "\t" in text or len(text.split()) in widths)


def _is_list(entries: list[tuple[str, str]], suffix: str) -> bool:
    """Return whether the lines start with a SMILES that white space alone separates from the rest."""
    first_words = [smiles for smiles, rest in entries if not rest.lstrip().startswith((",", ";", "|"))]
    share = sum(map(looks_like_smiles, first_words)) / max(len(entries), 1)
    if suffix in SMILES_SUFFIXES:
        with_commas = [smiles for smiles, _ in entries if re.match(r"[^ ]*[,;]", smiles)]
        return share >= 0.25 and 2 * len(with_commas) < len(entries)
    return share > 0.5 and looks_like_smiles_column(first_words)


def _is_header(text: str, rests: list[str], expected: set[str]) -> bool:
    """Return whether a line above the first molecule names the columns, and is not a title or a broken entry."""
    words = [word.strip('"') for word in text.lstrip("# ").split()]
    if not words or not _is_words(text):
        return False
    if _is_comment(text) and len(words) > 1 + max((len(rest.split()) for rest in rests), default=0):
        return False
    if names_structures(words[0]) or normalised_name(words[0]) in expected or normalised_name(words[-1]) in expected:
        return True
    rests_with_number = [rest for rest in rests if is_number(rest.split()[-1])]
    is_as_long = any(len(rest.split()) == len(words) - 1 for rest in rests_with_number)
    return not _is_comment(text) and is_as_long and 2 * len(rests_with_number) > len(rests)


def _width(rests: list[str], needs_label: bool) -> int:
    """Return the number of columns of a list without a header, given what follows each SMILES."""
    if any("\t" in rest.strip() for rest in rests):
        return 1 + max(len(rest.rstrip().split("\t")) for rest in rests)
    if not needs_label:
        return 2
    words = [split_line(rest.strip(), ALIGNED) for rest in rests]
    labelled = [own for own in words if is_number(own[-1])]
    return 1 + min(map(len, labelled if 2 * len(labelled) > len(words) else words))


def _width_of_whole_file(file: IO[bytes], encoding: str) -> int:
    """Return the number of columns of a list whose first molecules have no names: 2 if any line has one, or else 1."""
    entries = map(_smiles_and_rest, text_lines(file, encoding))
    has_names = any(rest.strip() and resembles_smiles(smiles) for smiles, rest in entries)
    return 2 if has_names else 1


def _rows(file: IO[bytes], encoding: str, width: int, name_place: int | None, is_tabbed: bool) -> NumberedRows:
    """Yield the cells of each line. Words that no column is left for go to the column at `name_place`."""
    for line, text in enumerate(text_lines(file, encoding), 1):
        if _is_comment(text):
            continue
        smiles, rest = _smiles_and_rest(text)
        if width == 1 and not (rest.strip() and resembles_smiles(smiles)):
            yield line, [_unquoted(text.strip())]
        elif not smiles and not rest.strip():
            yield line, []
        elif is_tabbed:
            yield line, [smiles, *split_line(rest, "\t")]
        elif width <= 2:
            yield line, [smiles, _unquoted(rest.strip())]
        else:
            yield line, _spaced_cells(smiles, rest, width, name_place)


def _unquoted(text: str) -> str:
    """Return the text without the quotes that enclose all of it."""
    return text[1:-1] if re.fullmatch(r'"[^"]*"', text) else text


def _spaced_cells(smiles: str, rest: str, width: int, name_place: int | None) -> list[str]:
    """Return the cells of a line whose columns are separated by spaces."""
    cells = [smiles, *split_line(rest, " ")]  # two spaces in a row may stand around an empty cell
    if len(cells) != width:
        cells = [smiles, *split_line(rest.strip(), ALIGNED)]
    surplus = len(cells) - width
    if surplus > 0 and name_place is not None:
        name_words = slice(name_place, name_place + surplus + 1)
        cells[name_words] = [" ".join(cells[name_words])]
    return cells
