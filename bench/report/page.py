"""The page, its figures as files, and the board as Markdown and LaTeX."""

import base64
import io
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from bench.hashing import digest
from bench.report import figures
from bench.report.display import Section, latex, markdown, sections
from bench.results.columns import FLAGS
from bench.results.tables import Results

FIGURE_MARK = "Leakboard report"
"""In the metadata of each figure, to tell it from a user's own files in the same folder."""


def _stem(section: Section) -> str:
    """Names that are not plain get a digest, so that two cannot end up as one file."""
    stem = f"{section.dataset}-{section.model}".replace(" (raw)", "-raw")
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", stem)[:80]
    return safe if safe == stem else f"{safe}-{digest(stem)[:6]}"


def _saved(figure: Figure) -> dict[str, bytes]:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)  # or each save would work it out again
    figure.savefig(png, format="png", metadata={"Software": FIGURE_MARK})
    figure.savefig(pdf, format="pdf", metadata={"Creator": FIGURE_MARK, "CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


PAGE = "report.html"


def report_files(results: Results, tables, kept: Mapping[str, bytes]) -> dict[str, bytes]:
    """By path within the output folder. Of the earlier files `kept`, score figures that cannot be redrawn stay."""
    files: dict[str, bytes] = {}
    shown = []
    with matplotlib.style.context(["default", figures.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for section in sections(results.leaderboard):
            stem = f"figures/{_stem(section)}"
            files |= {path: content for path, content in kept.items() if path.rpartition(".")[0] == f"{stem}-scores"}
            for key, figure in figures.draw(section, results):
                files |= {f"{stem}-{key}.{suffix}": content for suffix, content in _saved(figure).items()}
            images = {caption: files.get(f"{stem}-{key}.png") for key, caption in figures.CAPTIONS.items()}
            shown.append((section, {caption: base64.b64encode(png).decode() for caption, png in images.items() if png}))
    template = jinja2.Template(
        Path(__file__).with_name("report.html.jinja").read_text("utf-8"), autoescape=True, trim_blocks=True
    )
    page = template.render(sections=shown, flags=FLAGS, about=results.about, most_entries=figures.MOST_ENTRIES)
    texts = {
        "report.html": page,
        "leaderboard.md": markdown(results.leaderboard),
        "leaderboard.tex": latex(results.leaderboard),
    }
    return files | {path: text.encode() for path, text in texts.items()}
