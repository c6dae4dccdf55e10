"""Read an SDF file as a table with one row for each record.

RDKit reads only the structures. Its own reader of records takes all text for UTF-8, and loses the title and the fields
of a record whose structure is broken.
"""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from bench.sheets.layout import Layout, NumberedRows
from bench.sheets.names import normalised_name
from bench.sheets.unpacking import LONGEST_LINE, encoding_of, text_lines

_BROKEN = "?"
_HEADER_LINES = 3
_COUNTS_LINE = re.compile(r"[ \d]{6,}V[23]000\s*")
_FIELD_NAME = re.compile(r">[^<]*<(.*)>")


class _Record(NamedTuple):
    """One molecule of the file. `atoms_and_bonds` is its molfile without the three lines of header."""

    title: str
    atoms_and_bonds: str
    fields: dict[str, str]


def sdf_layout(file: IO[bytes]) -> Layout:
    """Return the columns of an SDF file: "smiles", then "title" if any record has one, then every field.

    A structure that cannot be read is "?". A field named "smiles" is left out, because the structure takes its place.

    Raises:
        ValueError: If two records are not separated, or if no structure can be read.
    """
    encoding = encoding_of(file)
    fields: dict[str, None] = {}  # an ordered set
    has_titles = False
    has_structures = False
    for record in _records(file, encoding):
        fields.update(dict.fromkeys(name for name in record.fields if normalised_name(name) != "smiles"))
        has_titles = has_titles or bool(record.title)
        has_structures = has_structures or _smiles_of(record) != _BROKEN
    if not has_structures:
        raise ValueError("none of its records has a structure that can be read")
    title_name = "record title" if "title" in map(normalised_name, fields) else "title"
    known_smiles: dict[int, str] = {}  # the file is read once for each group of columns

    def read_rows(file: IO[bytes]) -> NumberedRows:
        for number, record in enumerate(_records(file, encoding), 1):
            if number not in known_smiles:
                known_smiles[number] = _smiles_of(record)
            title = [record.title] if has_titles else []
            yield number, [known_smiles[number], *title, *(record.fields.get(name, "") for name in fields)]

    names = ["smiles", title_name, *fields] if has_titles else ["smiles", *fields]
    return Layout(read_rows, names, 1)


def _records(file: IO[bytes], encoding: str) -> Iterator[_Record]:
    """Yield each record. The last one need not end with "$$$$"."""
    lines: list[str] = []
    characters = 0
    number = 1
    for text in text_lines(file, encoding):
        if text.strip() != "$$$$":
            lines.append(text.rstrip("\n"))
            characters += len(text)
            if characters > LONGEST_LINE:
                raise ValueError(f"record {number} is longer than the limit of {LONGEST_LINE:,} characters")
        elif any(map(str.strip, lines)):
            yield _parse_record(lines, number)
            lines = []
            characters = 0
            number += 1
    if any(map(str.strip, lines)):
        yield _parse_record(lines, number)


def _parse_record(lines: list[str], number: int) -> _Record:
    """Split the lines of one record into its parts."""
    # Editors add and remove blank lines, so the header is counted back from the line with the numbers of atoms.
    counts_lines = [place for place, text in enumerate(lines) if _COUNTS_LINE.fullmatch(text)]
    if len(counts_lines) > 1:
        raise ValueError(f"record {number} holds several structures. End each one with a line of $$$$")
    start = counts_lines[0] if counts_lines else _HEADER_LINES
    title = lines[start - _HEADER_LINES].strip() if start >= _HEADER_LINES else ""

    structure = []
    values: dict[str, list[str]] = {}
    value: list[str] | None = None  # the lines of the field that is being read
    for text in lines[start:]:
        field_name = _FIELD_NAME.match(text)
        if field_name:
            value = values.setdefault(field_name[1].strip(), [])
        elif value is None:
            structure.append(text)
        elif text.strip():
            value.append(text)
    return _Record(title, "\n".join(structure), {name: "\n".join(own) for name, own in values.items()})


def _smiles_of(record: _Record) -> str:
    """Return the record's structure as a SMILES, with no check of its chemistry."""
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        block = "\n" * _HEADER_LINES + record.atoms_and_bonds + "\n"
        molecule = Chem.MolFromMolBlock(block, sanitize=False, removeHs=False)
        if molecule is None:
            return _BROKEN
        try:
            molecule.UpdatePropertyCache(strict=False)
            Chem.AssignRadicals(molecule)  # or a chlorine atom would be written as HCl
            return Chem.MolToSmiles(molecule, canonical=False) or _BROKEN
        except (ValueError, RuntimeError):
            return _BROKEN
