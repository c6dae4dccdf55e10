"""The largest inputs that are accepted, as docs/data.md states them. Each is checked before the memory is taken."""

from bench.errors import InputError

ARCHIVE_BYTES = 2**30
NODES = 20_000_000
NUMBERS_IN_A_FILE = 125_000_000
FEATURE_VALUES = 250_000_000
TABLE_ROWS = 200_000
ATOMS = 6_000_000
ATOMS_IN_A_MOLECULE = 1_000


def require_at_most(count: int, limit: int, what: str, advice: str = "") -> None:
    """Check a count against its limit.

    Args:
        count: How many there are.
        limit: How many there may be.
        what: What is counted, which starts the message.
        advice: A sentence that ends the message.

    Raises:
        InputError: If the count is over the limit.
    """
    if count > limit:
        raise InputError(f"{what}: {count:,} is over the limit of {limit:,}. {advice}".strip())
