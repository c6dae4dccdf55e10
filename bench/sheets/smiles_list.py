"""Read a list of molecules as in a .smi file: on each line a SMILES, white space, and a name that may hold spaces.

Here are three such files. In this module, the *rest* of a line is all that follows its SMILES.

    CCO ethyl alcohol        smiles name active        # screen of March
    CCN ethylamine           CCO ethyl alcohol 0       CCO ethanol 0
    CCC                      CCN ethylamine 1          CCN ethylamine 1

The first has two columns and no header. The second has a header, and the words that no column is left for belong to the
name. The third has a comment and no header. It has three columns if a label is needed, and otherwise two.
"""

import re
from functools import partial
from typing import IO, NamedTuple

from bench.sheets.delimited import ALIGNED, split_line
from bench.sheets.header import is_number
from bench.sheets.layout import Layout, NumberedRows, default_names
from bench.sheets.missing import is_missing
from bench.sheets.names import normalised_name
from bench.sheets.smiles_text import (
    EXTENSION,
    has_smiles_syntax,
    looks_like_smiles_column,
    may_be_smiles,
    names_structures,
)
from bench.sheets.unpacking import text_lines

SMILES_SUFFIXES = (".smi", ".smiles", ".cxsmiles", ".ism")
_LINE = re.compile(rf" *(?P<smiles>\S*(?:{EXTENSION})?)(?: *\t|\s)?(?P<rest>.*)")
_NAME_COLUMN = re.compile(r"(.* )?(name|title|id)")


class _Sample(NamedTuple):
    """The first lines of a list of molecules.

    Attributes:
        lines: The text of each line that is not blank, by its number.
        first_molecule: The number of the first line that starts with a SMILES.
        rests: The rest of each molecule's line, where there is one.
    """

    lines: dict[int, str]
    first_molecule: int
    rests: list[str]

    @property
    def is_tabbed(self) -> bool:
        """Whether tabs separate the columns that follow the SMILES."""
        return any("\t" in rest.strip() for rest in self.rests)


def smiles_list_layout(
    file: IO[bytes], first_lines: list[str], encoding: str, suffix: str, expected: set[str], needs_label: bool
) -> Layout | None:
    """Find the header and the columns of a list of molecules.

    Args:
        file: The open file.
        first_lines: The first lines of the file, of which at least one is not blank.
        encoding: The encoding of the file.
        suffix: The ending of the file. One like ".smi" needs less evidence that it is a list.
        expected: Normalised names of columns that the header may have.
        needs_label: Whether a label must be among the columns. If so, words after the SMILES may be columns even
            without a header. If not, they are all the name.

    Returns:
        The layout, or None if the lines are not such a list.
    """
    lines = {line: text.rstrip("\n") for line, text in enumerate(first_lines, 1) if text.strip()}
    entries = {line: _smiles_and_rest(text) for line, text in lines.items() if not _is_comment(text)}
    if not _is_list(list(entries.values()), suffix):
        return None
    rest_by_line = {line: rest for line, (smiles, rest) in entries.items() if may_be_smiles(smiles)}
    sample = _Sample(lines, min(rest_by_line), [rest for rest in rest_by_line.values() if rest.strip()])

    header_line = _find_header_line(sample, suffix, expected)
    if header_line is None:
        return _layout_without_header(file, sample, encoding, needs_label)
    return _layout_with_header(sample, header_line, encoding, suffix)


def _find_header_line(sample: _Sample, suffix: str, expected: set[str]) -> int | None:
    """Return the last line above the first molecule that names the columns, or None if none does."""
    lines_above = [line for line in sample.lines if line < sample.first_molecule]
    for line in reversed(lines_above):
        if _is_header(sample.lines[line], sample.rests, expected):
            return line
    # A .csv or .txt file is likely to have a header, so there the line above the molecules needs less evidence.
    if lines_above and suffix not in SMILES_SUFFIXES:
        last_line = lines_above[-1]
        if _could_name_columns(sample.lines[last_line], sample.rests):
            return last_line
    return None


def _layout_with_header(sample: _Sample, header_line: int, encoding: str, suffix: str) -> Layout | None:
    """Return the layout of a list that has a header, or None if it is an ordinary table with tabs."""
    header = sample.lines[header_line].lstrip("# ").rstrip()
    if suffix not in SMILES_SUFFIXES and "\t" in header and "\t" in sample.lines[sample.first_molecule]:
        return None
    names = _column_names(header, sample.rests, suffix)
    is_tabbed = sample.is_tabbed or "\t" in sample.lines[header_line]
    read_rows = partial(_rows, encoding=encoding, width=len(names), name_place=_name_place(names), is_tabbed=is_tabbed)
    return Layout(read_rows, names, header_line + 1)


def _column_names(header: str, rests: list[str], suffix: str) -> list[str]:
    """Split a header into names. If it names only the SMILES and the molecules have names, add the column "name"."""
    is_smi_header = suffix in SMILES_SUFFIXES and names_structures(header.split()[0])
    if not rests and "\t" not in header and not is_smi_header:
        return [_unquoted(header)]  # The only column may have a name of several words, such as "Canonical SMILES".
    separator = "\t" if "\t" in header else ALIGNED
    names = [name.strip() for name in split_line(header, separator)]
    if len(names) == 1 and rests:
        names.append("name")
    return names


def _name_place(names: list[str]) -> int | None:
    """Return the position of the column that holds the molecules' names, or None if there is none."""
    if len(names) == 2:
        return 1
    for place, name in enumerate(names[1:], 1):
        if _NAME_COLUMN.fullmatch(normalised_name(name)):
            return place
    return None


def _layout_without_header(file: IO[bytes], sample: _Sample, encoding: str, needs_label: bool) -> Layout:
    """Return the layout of a list that has no header. Its second column holds the molecules' names."""
    width = _width(sample, needs_label) if sample.rests else _width_of_whole_file(file, encoding)
    read_rows = partial(_rows, encoding=encoding, width=width, name_place=1, is_tabbed=sample.is_tabbed)
    return Layout(read_rows, default_names(width), _first_row(sample, needs_label))


def _first_row(sample: _Sample, needs_label: bool) -> int:
    """Return the line on which a list without a header starts.

    A line above the first molecule is an entry whose SMILES is broken, and gets a row. But where entries have labels,
    a line of words alone is a title.
    """
    for line, text in sample.lines.items():
        if line == sample.first_molecule:
            break
        is_title = needs_label and _is_words(text)
        if not _is_comment(text) and not is_title:
            return line
    return sample.first_molecule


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
    """Return whether a line is words, and has as many of them as some molecule's line has.

    The words are not counted if the line has tabs or the molecules have no rests, because a column's name can then
    hold spaces.
    """
    widths = {1 + len(rest.split()) for rest in rests}
    return _is_words(text) and (not rests or "\t" in text or len(text.split()) in widths)


def _is_list(entries: list[tuple[str, str]], suffix: str) -> bool:
    """Return whether the lines start with a SMILES that white space alone separates from the rest."""
    first_words = [smiles for smiles, rest in entries if not rest.lstrip().startswith((",", ";", "|"))]
    share = sum(map(has_smiles_syntax, first_words)) / max(len(entries), 1)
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
    # Unknown names make a header if it has a word above the number that most molecules' lines end in.
    rests_with_number = [rest for rest in rests if is_number(rest.split()[-1])]
    is_as_long = any(len(rest.split()) == len(words) - 1 for rest in rests_with_number)
    return not _is_comment(text) and is_as_long and 2 * len(rests_with_number) > len(rests)


def _width(sample: _Sample, needs_label: bool) -> int:
    """Return the number of columns of a list without a header, in which some molecules have a rest."""
    if sample.is_tabbed:
        return 1 + max(len(rest.rstrip().split("\t")) for rest in sample.rests)
    if not needs_label:
        return 2
    # The shortest line has a name of one word. If most lines end in a number, the others lack a label and do not count.
    rows = [split_line(rest.strip(), ALIGNED) for rest in sample.rests]
    labelled_rows = [words for words in rows if is_number(words[-1])]
    if 2 * len(labelled_rows) > len(rows):
        rows = labelled_rows
    return 1 + min(map(len, rows))


def _width_of_whole_file(file: IO[bytes], encoding: str) -> int:
    """Return the number of columns of a list whose first molecules have no names: 2 if any line has one, or else 1."""
    entries = map(_smiles_and_rest, text_lines(file, encoding))
    has_names = any(rest.strip() and may_be_smiles(smiles) for smiles, rest in entries)
    return 2 if has_names else 1


def _rows(file: IO[bytes], encoding: str, width: int, name_place: int | None, is_tabbed: bool) -> NumberedRows:
    """Yield the cells of each line. Words that no column is left for go to the column at `name_place`."""
    for line, text in enumerate(text_lines(file, encoding), 1):
        if _is_comment(text):
            continue
        smiles, rest = _smiles_and_rest(text)
        if width == 1 and not (rest.strip() and may_be_smiles(smiles)):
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
