"""Which figures a board gets, and their files."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
from matplotlib.figure import Figure
from PIL import Image

from bench.hashing import digest
from bench.report.figures import attacks, defenses, parameters
from bench.report.figures.overview import overview
from bench.report.figures.style import STYLE, Looks
from bench.report.sections import Section

KINDS = {
    "frontiers": (
        defenses.frontiers,
        "Each method's frontier: the least leakage that its settings, or a coin toss between two, offer at each "
        "utility. Lower is better, and protection is the area below the dotted line. Baselines are dashed.",
    ),
    "tradeoff": (
        defenses.tradeoff,
        "Utility against leakage, with 95% intervals. Up and to the left is better. Lines join a sweep.",
    ),
    "attack-sweeps": (parameters.attack_sweeps, "Attack accuracy and AUC along a swept parameter, with 95% intervals."),
    "attacks": (attacks.heat_map, "Mean AUC of each attack on each entry, mirrored at 0.5. A row's highest is framed."),
    "differences": (defenses.differences, "Differences from none, paired by target, with 95% intervals."),
    "roc": (attacks.roc, "Members found against non-members accused, by the attack that is best at 1%, or the worst."),
    "scores": (attacks.scores, "Scores of members and non-members under the worst attack, or each swept setting."),
    "defense-sweeps": (parameters.defense_sweeps, "Utility and leakage along a swept parameter, with 95% intervals."),
}
"""The first that a section has leads it."""
_PIXELS_AN_INCH = 96


class Drawn(NamedTuple):
    path: str
    """Within the output folder, without its suffix."""
    caption: str
    files: dict[str, bytes]
    address: str
    """The image itself, for the page."""
    width: int
    """In a browser's pixels, at which its text has the size that it has in print."""


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def saved(figure: Figure, path: str, caption: str, *, brief: bool = False) -> Drawn:
    pixels, png, pdf, svg = (io.BytesIO() for _ in range(4))
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)  # or each save would work it out again
    figure.savefig(pixels, format="png")
    Image.open(pixels).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        png, "png"
    )  # a third of the size
    files = {f"{path}.png": png.getvalue()}
    if not brief:
        figure.savefig(pdf, format="pdf", metadata={"Creator": "Leakboard", "CreationDate": None})
        files = {f"{path}.pdf": pdf.getvalue()} | files
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    image = "data:image/svg+xml;base64," + base64.b64encode(re.sub(rb"\s*\n\s*", b" ", svg.getvalue())).decode()
    return Drawn(path, caption, files, image, round(figure.get_figwidth() * _PIXELS_AN_INCH))


def _stem(section: Section) -> str:
    """Names that are not plain get a digest, so that two cannot end up as one file."""
    stem = f"{section.dataset}-{section.model}".replace(" (raw)", "-raw")
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", stem)[:80]
    return safe if safe == stem else f"{safe}-{digest(stem)[:6]}"


def section_figures(section: Section, looks: Looks, brief: bool) -> Iterator[Drawn]:
    for kind, (draw, caption) in KINDS.items() if len(section.measured) else ():
        if (figure := draw(section, looks)) is not None:
            figure.suptitle(section.title, fontsize=9, fontweight="bold")
            yield saved(figure, f"figures/{_stem(section)}-{kind}", caption, brief=brief)


def board_figure(every: Sequence[Section], looks: Looks, brief: bool) -> Drawn | None:
    found = overview(every, looks)
    return saved(found[0], "figures/overview", found[1], brief=brief) if found else None
