"""What all figures share: Matplotlib's settings, each method's colour and marker, and helpers for the layout."""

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
    "text.hinting": "none",  # Without hinting, text is as wide in the PDF as it was in the layout.
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "text.parse_math": False,  # A $ in a user's name for something must not start a formula.
    "pdf.fonttype": 42,
}
MOST_ENTRIES = 40
"""A figure with a row or a panel for each entry shows at most this many, the best ranked."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
"""Okabe and Ito's palette, whose colours readers with colour blindness can tell apart."""
GREY = "#777777"
GRID_COLOUR = "#eeeeee"
LEAKAGE_LABEL = "leakage: AUC of the best attack"

_GOLDEN_ANGLE = 0.381966  # as a share of the full circle of hues
# There must not be 8 or 13 markers, because hues that are so many golden angles apart are nearly equal.
_MARKERS = "os^DvPX<>p*"

_METHODS_WITH_FIXED_LOOKS = (
    "dp_sgd",
    "weight_decay",
    "dropout",
    "relax_loss",
    "train_less",
    "subsample",
    "early_stopping",
    "selena",
    "label_smoothing",
    "drop_edge",
    "feature_noise",
    "hamp",
    "output_noise",
    "label_only",
    "randomized_smoothing",
    "constant",
    "split_ai",
    "adv_reg",
    "memguard",
    "dmp",
    "mist",
    "convex_concave",
    "close_calls",
    "linear_probe",
    "pretrain",
    "pate",
    "weighted_smoothing",
    "mixup",
    "extra_trees",
    "pseudo_label",
    "noisy_student",
    "few_features",
    "blend_student",
)
"""The n-th of these methods has the n-th look on every board. Add a new one at the end."""
_SPARE_LOOKS = 60
"""The number of looks from which any other method gets one."""

Look = dict[str, Any]
"""A colour and a marker, as keyword arguments of Matplotlib's `plot`."""
Looks = dict[str, Look]
"""The look of each method, by its name."""


def nth_look(number: int) -> Look:
    """Return one of a series of looks, no two of which share a colour.

    Args:
        number: Its place in the series, from 0. Past the palette, hues are a golden angle apart, in three shades.

    Returns:
        Its colour and its marker.
    """
    if number < len(COLOURS):
        colour = COLOURS[number]
    else:
        hue = number * _GOLDEN_ANGLE % 1
        lightness = 0.27 + 0.16 * (number % 3)
        colour = to_hex(hls_to_rgb(hue, lightness, 0.7))
    return {"color": colour, "marker": _MARKERS[number % len(_MARKERS)]}


def looks_of(methods: Iterable[str]) -> Looks:
    """Give each method a look that follows from its name, so that it looks the same on every board.

    Args:
        methods: The names of a board's methods. They may repeat.

    Returns:
        The looks of these methods, of `none`, and of all the methods that have a fixed one.
    """
    numbers = {name: number for number, name in enumerate(_METHODS_WITH_FIXED_LOOKS)}
    for name in sorted(set(methods) - {"none", *_METHODS_WITH_FIXED_LOOKS}):
        numbers[name] = _spare_number(name, taken=set(numbers.values()))
    looks = {name: nth_look(number) for name, number in numbers.items()}
    return {"none": {"color": "#000000", "marker": "x"}} | looks


def _spare_number(name: str, taken: set[int]) -> int:
    """Pick a spare look by the hash of a name. If it is taken, pick the next one that is free, if there is any."""
    start = crc32(name.encode())
    candidates = [len(_METHODS_WITH_FIXED_LOOKS) + (start + step) % _SPARE_LOOKS for step in range(_SPARE_LOOKS)]
    for number in candidates:
        if number not in taken:
            return number
    return candidates[0]


def error_bars(table: pd.DataFrame, column: str) -> np.ndarray:
    """Turn a column's intervals into the form that Matplotlib's `errorbar` takes.

    Args:
        table: Rows that have the column, and the ends of its interval in COLUMN_lo and COLUMN_hi.
        column: The column's name.

    Returns:
        The distances from each value down to its lower end and up to its upper end, [2, rows].
    """
    below = table[column] - table[f"{column}_lo"]
    above = table[f"{column}_hi"] - table[column]
    return np.abs([below, above])


def wrap_label(text: str, width: int = 34) -> str:
    """Break a long label into at most three lines.

    Args:
        text: The label.
        width: The most characters on a line.

    Returns:
        The label with its line breaks.
    """
    if len(text) <= width:
        return text
    return textwrap.fill(text, width, max_lines=3, placeholder=" …")


def panels(
    count: int, *, most_columns: int, width: float, height: float, **subplot_options: Any
) -> tuple[Figure, Sequence[Axes]]:
    """Make a figure with a grid of panels, whose rows are filled as evenly as possible.

    Args:
        count: The number of panels.
        most_columns: The most panels in a row.
        width: The width of a panel, in inches.
        height: The height of a panel, in inches.
        **subplot_options: Options of Matplotlib's `subplots`, such as `sharey`.

    Returns:
        The figure, and its panels row by row.
    """
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    figure = Figure((max(columns * width, 3.6), rows * height + 0.7), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **subplot_options).ravel()
    for unused in axes[count:]:
        unused.remove()
    # The lowest panel of each column needs labels on its x axis, even if it is not in the last row.
    for ax in axes[max(count - columns, 0) : count]:
        ax.tick_params(labelbottom=True)
    return figure, list(axes[:count])
