"""Write the README's picture and the top of its leaderboard from the flagship's records."""

import re

from bench.report.findings import board_methods, overall_findings
from bench.report.markdown import markdown_table
from bench.report.plots import tradeoff_picture
from bench.report.sections import sections, warnings_of
from bench.report.tables import divisions, method_table
from bench.results.files import read_results
from tests.support import ROOT

README = ROOT / "README.md"
PICTURE = ROOT / "docs" / "tradeoff.svg"
FLAGSHIP = ROOT / "leaderboards" / "defenses"
GENERATED = re.compile(r"(<!-- (\w+): written by `make docs` -->\n).*?(<!-- end -->)", re.DOTALL)
PLACES = 3


def generated_files(flagship):
    """Return the text of the README and of its picture, by their paths. The picture is of the first workload."""
    board_sections = list(sections(flagship))
    tables = []
    for name, division in divisions(board_methods(board_sections)).items():
        table = method_table(division[:PLACES], division, board_sections)
        table = table._replace(name_heading=name.capitalize())
        tables.append(markdown_table(table))
    verdicts = [paragraph for paragraph in overall_findings(flagship) if paragraph.startswith("If ")]
    caveats = [" ".join(warnings_of(board_sections))] if warnings_of(board_sections) else []
    parts = {"leaders": tables + caveats, "findings": verdicts}

    def written(match):
        return match[1] + "\n\n".join(parts[match[2]]) + "\n" + match[3]

    return {README: GENERATED.sub(written, README.read_text()), PICTURE: tradeoff_picture(board_sections[0])}


if __name__ == "__main__":
    for path, text in generated_files(read_results(FLAGSHIP)).items():
        path.write_text(text)
