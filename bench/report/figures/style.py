"""What all figures share."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from colorsys import hls_to_rgb
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "figure.dpi": 150,
    "figure.constrained_layout.w_pad": 0.08,
    "text.hinting": "none",  # so that text is as wide in the PDF as in the layout
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a name stays a $
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "leakboard",
}
MOST_ENTRIES = 40
"""Beyond these, a figure with a row or panel for each entry shows the best ranked."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")  # Okabe and Ito's
_MARKERS = "os^DvPX<>p*"  # not 8 or 13 of them: hues that are so many golden angles apart are nearly equal
DASHES = ("-", "--", "-.", ":")
GREY = "#777777"

_FIXED = (
    *("dp_sgd", "weight_decay", "dropout", "relax_loss", "train_less", "subsample", "early_stopping", "selena"),
    *("label_smoothing", "drop_edge", "feature_noise", "hamp", "output_noise", "label_only", "randomized_smoothing"),
    *("constant", "split_ai", "adv_reg", "memguard", "dmp", "mist", "convex_concave", "close_calls"),
    *("linear_probe", "pretrain", "pate", "weighted_smoothing", "mixup", "extra_trees"),
)
"""These methods look the same on every board."""

Looks = dict[str, dict[str, Any]]


def nth_look(i: int) -> dict[str, Any]:
    """No two share a colour. Past the palette, hues are a golden angle apart, in three shades."""
    colour = COLOURS[i] if i < len(COLOURS) else to_hex(hls_to_rgb(i * 0.381966 % 1, 0.27 + 0.16 * (i % 3), 0.7))
    return {"color": colour, "marker": _MARKERS[i % len(_MARKERS)]}


def looks_of(methods: Iterable[str]) -> Looks:
    """A colour and a marker for each, which do not depend on its rank."""
    places, free = {name: i for i, name in enumerate(_FIXED)}, 60
    for name in sorted(set(methods) - {"none", *_FIXED}):
        tries = [len(_FIXED) + (crc32(name.encode()) + step) % free for step in range(free)]
        places[name] = next((place for place in tries if place not in places.values()), tries[0])
    return {"none": {"color": "#000000", "marker": "x"}} | {name: nth_look(place) for name, place in places.items()}


def errors(frame: pd.DataFrame, key: str) -> np.ndarray:
    return np.abs([frame[key] - frame[f"{key}_lo"], frame[f"{key}_hi"] - frame[key]])


def wrapped(text: str, width: int = 34) -> str:
    """Broken before an opening bracket, if need be, and not within a name."""
    return text if len(text) <= width else textwrap.fill(text.replace("(", " ("), width).replace(" (", "(")


def panels(count: int, most_columns: int, width: float, height: float, **shared: Any) -> tuple[Figure, Sequence[Axes]]:
    columns = math.ceil(count / math.ceil(count / most_columns))
    rows = math.ceil(count / columns)
    figure = Figure((max(columns * width, 3.6), rows * height + 0.7), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for unused in axes[count:]:
        unused.remove()
    for ax in axes[max(count - columns, 0) : count]:
        ax.tick_params(labelbottom=True)
    return figure, list(axes[:count])
