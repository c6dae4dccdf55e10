"""Size limits, each checked before the memory is taken. docs/data.md states them."""

from bench.errors import InputError

ARCHIVE_BYTES = 2**30
NODES = 20_000_000
NUMBERS_IN_A_FILE = 125_000_000
FEATURE_VALUES = 250_000_000
TABLE_ROWS = 200_000
ATOMS = 6_000_000
ATOMS_IN_A_MOLECULE = 1_000


def require_at_most(count: int, limit: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise InputError(f"{what}: {count:,} is over the limit of {limit:,}. {advice}".strip())
