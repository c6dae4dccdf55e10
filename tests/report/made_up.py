"""Made-up boards, and helpers that the tests of the report share."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from bench.report.page import report_files
from tests.results.boards import board_of, records_of

AWKWARD = r"a<img src=x onerror=alert(1)>|$x^2$ & 5% #_{} \input [*]"


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"{names[0]} is not installed")


def awkward_board():
    entries = {"none": (0.6, 0.8), f"odd(text='{AWKWARD}')": (0.58, 0.7)}
    entries |= {f"decay(s={i})": (np.array([0.5, 0.51, 0.52, 0.5]) - i / 50, 0.7 - i / 60) for i in range(10)}
    return board_of(entries, dataset=AWKWARD, params={f"decay(s={i})": {"s": i} for i in range(10)})


def page_of(results):
    return report_files(results, [], drawn=False)["report.html"].decode()


def records_with_weights(worst, *, group="task", dataset="D"):
    """`none` leaks 0.9 on both tracks, and the other entries 0.6. `worst` has their worst figures for the weights.

    Each is a value and the lower end of its interval, and belongs to the class or task "binding".
    """
    entries = {"none": (0.6, {"loss": 0.9, "stacked_weights": 0.9})}
    entries |= {spec: (0.6, {"loss": 0.6, "stacked_weights": 0.6}) for spec in worst}
    for record in records_of(entries, dataset=dataset):
        value, low = worst.get(record.entry["defense"], (0.92, 0.9))
        entry = record.entry | {
            "weights_worst_class": "binding",
            "weights_worst_class_leakage": value,
            "weights_worst_class_leakage_lo": low,
            "weights_worst_class_leakage_hi": 1.0,
            "protocol_version": 3,
        }
        if group == "task":
            del entry["majority_acc"]
        yield replace(record, entry=entry)
