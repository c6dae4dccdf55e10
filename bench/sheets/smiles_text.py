"""Tell SMILES from other text by their characters alone.

This is enough to find where a table starts. Unlike a parser, it also recognises a SMILES that is broken.
"""

import re
from collections.abc import Callable, Iterable

from bench.sheets.names import normalised_name

_ATOM = re.compile(r"\[[^][\s]+\]|Br|Cl|[BCNOPSFIbcnops*]")
_SYMBOL = re.compile(rf"{_ATOM.pattern}|->|<-|[-=#$:/\\().%0-9~]")
# CXSMILES adds a block between bars, as in "C[C@H](N)O |&1:1|".
EXTENSION = r" \|\S[^|]*\|"
_SMILES = re.compile(rf"(?:{_ATOM.pattern})(?:{_SYMBOL.pattern})*(?:{EXTENSION})?")
# "NSC123" and "pIC50" have only the symbols of SMILES, but would open rings and never close them.
_IDENTIFIER = re.compile(r"[A-Za-z]+-?\d+")
_STRUCTURE_NAME = re.compile(
    r"(?!(not?|bad|invalid|broken)\b)(\w+ ){0,3}(can|iso|canonical|isomeric|cx)?smiles?( .*)?"
    r"|smi|mols?|(molecule|structure|compound|drug|ligand)s?"
)


def has_smiles_syntax(text: str) -> bool:
    """Return whether the text starts with an atom and has only the symbols of SMILES."""
    return bool(_SMILES.fullmatch(text)) and not _IDENTIFIER.fullmatch(text)


def may_be_smiles(text: str) -> bool:
    """Return whether the text is a SMILES, perhaps with typing errors, rather than the name of a column."""
    if names_structures(text) or not _ATOM.search(text):
        return False
    other_characters = len(_SYMBOL.sub("", text))
    return has_smiles_syntax(text) or other_characters <= 0.3 * len(text)


def looks_like_smiles_column(cells: Iterable[str], is_smiles: Callable[[str], bool] = has_smiles_syntax) -> bool:
    """Return whether most of the different cells are SMILES, and not all are as short as the labels "N" and "no".

    Args:
        cells: The text of a column's cells.
        is_smiles: The test of one cell. A caller that has a parser can give a stricter one.
    """
    distinct = set(cells) - {""}
    alike = [text for text in distinct if is_smiles(text)]
    return 2 * len(alike) > len(distinct) and any(len(text) > 2 for text in alike)


def names_structures(name: str) -> bool:
    """Return whether this is a usual name for a column of SMILES."""
    return bool(_STRUCTURE_NAME.fullmatch(normalised_name(name)))
