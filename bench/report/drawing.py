"""The list of figures that a board gets, and the files that each is saved as."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from PIL import Image

from bench.report.figures import attacks, defenses, parameters
from bench.report.figures.overview import overview
from bench.report.figures.style import MOST_ENTRIES, STYLE, Looks
from bench.report.links import FIGURES, workload_stem
from bench.report.sections import Section
from bench.results.guarantees import MOST_EPSILON

SECTION_FIGURES = {
    "tradeoff": (
        defenses.tradeoff,
        "Utility against leakage, with 95% intervals for five leading methods. Grey dots are the others.",
    ),
    "frontiers": (
        defenses.frontiers,
        "The five best methods' frontiers: the least leakage that their settings, or a coin toss between two, offer at "
        "each utility. Lower is better, and protection is the area between a frontier and the dotted line.",
    ),
    "attack-sweeps": (parameters.attack_sweeps, "Attack accuracy and AUC along a swept parameter, with 95% intervals."),
    "attacks": (attacks.heat_map, "Mean AUC of each attack on each entry, mirrored at 0.5. A row's highest is framed."),
    "differences": (defenses.differences, "Differences from the undefended model, with paired 95% intervals."),
    "roc": (
        attacks.roc,
        "Members found against non-members accused, by the attack on answers that finds the most members at 1% false "
        "positives. Where that rate could not be measured, it is the attack with the highest AUC.",
    ),
    "scores": (
        attacks.scores,
        "Scores of members and non-members under the strongest attack, or under each setting of a swept one.",
    ),
    "defense-sweeps": (parameters.defense_sweeps, "Utility and leakage along a swept parameter, with 95% intervals."),
}
"""The function that draws each kind of figure, and its caption, the most important first.

Each function takes a section, the methods' looks and the most entries to show. It returns None if the section has
nothing to show in that way.
"""

_SHOWN_BY_THE_PAGES = ("tradeoff", "frontiers", "attacks", "differences")
"""A brief report leaves out these figures, since its pages have a plot or a table of the same."""
_MOST_ENTRIES_IF_BRIEF = 6
_BROWSER_PIXELS_PER_INCH = 96


class RenderedFigure(NamedTuple):
    """A figure in all the forms that a report needs.

    Attributes:
        path: Where its files go within the output folder, without their suffix.
        caption: The text under it.
        files: The content of its PNG and PDF files, by their paths.
        width: The width in a browser's pixels at which its text is as large as in print.
    """

    path: str
    caption: str
    files: dict[str, bytes]
    width: int

    @property
    def data_url(self) -> str:
        """The PNG file within a URL, so that a page can hold it."""
        return "data:image/png;base64," + base64.b64encode(self.files[f"{self.path}.png"]).decode()


@contextmanager
def styled() -> Iterator[None]:
    """Use Leakboard's style, whatever the user's Matplotlib settings are. Draw and save figures within this context."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # Users' names for datasets and classes may have characters that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render_figure(figure: Figure, path: str, caption: str, *, brief: bool = False) -> RenderedFigure:
    """Render a figure as PNG and PDF in memory. The same figure always gives the same bytes.

    Args:
        figure: A figure with a constrained layout.
        path: Where its files will go within the output folder, without their suffix.
        caption: The text under it.
        brief: Whether to leave out the PDF.

    Returns:
        The files, and what a page needs to show the figure.
    """
    # The layout is worked out once and then frozen. Otherwise each format would work it out again.
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)

    png = _as_png(figure)
    files = {}
    if not brief:
        pdf = io.BytesIO()
        figure.savefig(pdf, format="pdf", metadata={"Creator": "Leakboard", "CreationDate": None})
        files[f"{path}.pdf"] = pdf.getvalue()
    files[f"{path}.png"] = png
    width = round(figure.get_figwidth() * _BROWSER_PIXELS_PER_INCH)
    return RenderedFigure(path, caption, files, width)


def section_figures(section: Section, looks: Looks, brief: bool) -> Iterator[RenderedFigure]:
    """Draw the figures of one dataset and model.

    Args:
        section: That part of the board.
        looks: The colour and the marker of each method.
        brief: Whether to draw fewer figures with fewer entries, and no PDF files.

    Yields:
        Each figure that has something to show, the most important first.
    """
    if section.measured.empty:
        return
    most = _MOST_ENTRIES_IF_BRIEF if brief else MOST_ENTRIES
    has_large_epsilon = not section.measured.guarantee.dropna().all()
    about_epsilon = f" An epsilon above {MOST_EPSILON} guarantees nothing." if has_large_epsilon else ""
    for kind, (draw, caption) in SECTION_FIGURES.items():
        if brief and kind in _SHOWN_BY_THE_PAGES:
            continue
        figure = draw(section, looks, most)
        if figure is not None:
            figure.suptitle(section.heading, fontsize=9, fontweight="bold")
            yield render_figure(
                figure, f"{FIGURES}/{workload_stem(section)}-{kind}", caption + about_epsilon, brief=brief
            )


def overview_figure(board_sections: Sequence[Section], looks: Looks, brief: bool) -> RenderedFigure | None:
    """Draw the one figure that spans all datasets and models.

    Args:
        board_sections: All the sections of a board.
        looks: The colour and the marker of each method.
        brief: Whether to leave out the PDF file.

    Returns:
        The figure, or None if fewer than two sections have results.
    """
    figure_and_caption = overview(board_sections, looks)
    if figure_and_caption is None:
        return None
    figure, caption = figure_and_caption
    return render_figure(figure, f"{FIGURES}/overview", caption, brief=brief)


def _as_png(figure: Figure) -> bytes:
    """Render a figure as a PNG with a palette of 256 colours, which is a third of the size of a full-colour one."""
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png")
    image = Image.open(full_colour).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    png = io.BytesIO()
    image.save(png, "png")
    return png.getvalue()
