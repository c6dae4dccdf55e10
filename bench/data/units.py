"""Units of concentration, and the conversion between them."""

import re
from collections.abc import Collection

from bench.sheets.missing import plain_text

NO_UNIT = ""
_POWERS_OF_TEN = {"f": -15, "p": -12, "n": -9, "μ": -6, "m": -3, "": 0}
_PREFIXES = {"femto": "f", "pico": "p", "nano": "n", "micro": "μ", "u": "μ", "milli": "m"}
_PREFIX = "(femto|pico|nano|micro|milli|[fpnμum]|)"
_MOLAR = re.compile(rf"{_PREFIX} ?(?:m|molar|mol ?/ ?l|mol[. ]l-1)")
_BY_MASS = re.compile(rf"{_PREFIX}g(?: ?/ ?(m?)l|[. ](m?)l-1)")

# Each unit's family, and its power of ten within it. A family is named for the unit that its mixtures are brought to.
_SCALES = {
    **{f"{prefix}M": ("nM", power + 9) for prefix, power in _POWERS_OF_TEN.items()},
    **{f"{prefix}g/mL": ("μg/mL", power + 6) for prefix, power in _POWERS_OF_TEN.items()},
    **{f"{prefix}g/L": ("μg/mL", power + 3) for prefix, power in _POWERS_OF_TEN.items()},
}


def standard_unit(text: str) -> str:
    """Return one spelling for a unit: "uM", "µM", "UM" and "umol/L" all give "μM". An unknown unit is in lower case."""
    text = plain_text(text)
    molar = _MOLAR.fullmatch(text)
    if molar:
        return f"{_PREFIXES.get(molar[1], molar[1])}M"
    by_mass = _BY_MASS.fullmatch(text)
    if by_mass:
        volume = "mL" if by_mass[2] or by_mass[3] else "L"
        return f"{_PREFIXES.get(by_mass[1], by_mass[1])}g/{volume}"
    return text


def common_unit(units: Collection[str]) -> str | None:
    """Return the unit that these standard units are all brought to, or None if some cannot be converted.

    A single unit stays. Several molar units become nM and several by mass become μg/mL, whichever is most common, so
    that two parts of one table get the same unit.
    """
    if len(set(units)) == 1:
        return next(iter(units))
    if not all(unit in _SCALES for unit in units):
        return None
    families = {_SCALES[unit][0] for unit in units}
    return families.pop() if len(families) == 1 else None


def power_of_ten(unit: str, target: str) -> int:
    """Return the power of ten that turns a value in `unit` into one in `target`, which `common_unit` gave."""
    return 0 if unit == target else _SCALES[unit][1]
