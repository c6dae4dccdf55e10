"""Write docs/columns.md from the declarations of the columns and flags."""

from bench.results.columns import CELL_KEY, FLAGS, ROWS, TABLES
from bench.results.tables import FILES
from tests.support import ROOT

PAGE = ROOT / "docs" / "columns.md"
INTRODUCTION = """\
# Columns and flags

`make docs` writes this page from the code. [Running benchmarks](running.md#the-output-folder) describes the folder
that holds these files, and [the protocol](protocol.md) the terms. Rates are fractions, rounded to six decimals, and an
empty field means not measured. A table without rows has no file.

Every table starts with those of these columns that apply to it:"""


def column_table(columns, names):
    """Return a Markdown table of the named columns. The ends of an interval share a row with their figure."""
    lines = ["| column | meaning |", "|---|---|"]
    for name in names:
        if name.endswith(("_lo", "_hi")):
            continue
        heading = f"`{name}`"
        meaning = columns[name].description
        if f"{name}_lo" in columns:
            heading += f", `{name}_lo`, `{name}_hi`"
            meaning += " With the ends of its 95% interval."
        lines.append(f"| {heading} | {meaning} |")
    return "\n".join(lines)


def flag_table():
    """Return a Markdown table of the flags."""
    lines = ["| flag | meaning |", "|---|---|"]
    for flag, meaning in FLAGS.items():
        lines.append(f"| `{flag}` | {meaning[0].upper()}{meaning[1:]}. |")
    return "\n".join(lines)


def page():
    """Return the text of the whole page."""
    blocks = [INTRODUCTION, column_table(TABLES["leaderboard"], CELL_KEY)]
    for table_name, columns in TABLES.items():
        blocks.append(f"## {FILES[table_name]}")
        blocks.append(f"One row for each {ROWS[table_name]}.")
        blocks.append(column_table(columns, [name for name in columns if name not in CELL_KEY]))
    blocks += ["## Flags", flag_table()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
