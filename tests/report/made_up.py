"""Made-up boards, and helpers that the tests of the report share."""

import html
import re
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from bench.report.page import report_files
from bench.results.board import Results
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


def text_of(page):
    """What a reader sees of some HTML, on one line."""
    without_code = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", without_code)).split())


ABOUT = {
    "suite": "flagship",
    "command": "leakboard run flagship",
    "titles": {"dp_sgd": "DP-SGD", "relax_loss": "RelaxLoss", "student": "Noisy student", "odd": AWKWARD},
    "summaries": {"student": "Learns from public graphs.", "odd": AWKWARD},
    "sources": {"dp_sgd": "Abadi et al., 2016", "student": "Müller, 2020"},
    "dataset": {"notes": ["molecules are from the column 'smiles', and the classes '0', '1' from 'HIV_active'"]},
}
FLAGSHIP_ENTRIES = {
    # An entry's accuracy, the leakage of its answers, that of its weights, and other cells of its row.
    "none": (0.6, 0.9, 0.9, {}),
    "student": (0.6, 0.6, 0.75, {"flags": "public_data"}),
    "weight_decay": (0.6, 0.7, 0.7, {"flags": "wrapped"}),
    "relax_loss": (0.6, 0.8, 0.8, {"tuned": False}),
    "dp_sgd(epsilon=1)": (0.3, 0.52, 0.52, {"epsilon": 1, "delta": 1e-5}),
    "dp_sgd(epsilon=900)": (0.5, 0.75, 0.75, {"epsilon": 900, "delta": 1e-5}),
    f"odd(text='{AWKWARD}')": (0.6, 0.98, 0.98, {}),
    "useless": (0.2, 0.5, 0.5, {}),
}


@cache
def flagship():
    """A small board with all that a large one has. On HIV, one more method ran and another failed."""
    records = []
    for dataset, extra in (("HIV", {"partial": (0.6, 0.85, 0.85, {})}), (AWKWARD, {})):
        for spec, (accuracy, answers, weights, cells) in (FLAGSHIP_ENTRIES | extra).items():
            aucs = {"loss": answers, "stacked_weights": weights}
            [record] = records_of({spec: (accuracy, aucs)}, dataset=dataset, about=ABOUT)
            records.append(replace(record, entry=record.entry | cells))
    names = {
        key: records[0].entry[key]
        for key in ("dataset", "model", "params", "defense_hash", "protocol", "protocol_version")
    }
    failed_entry = names | {"defense": "broken", "flags": "failed", "utility_metric": "accuracy"}
    failed = replace(records[0], entry=failed_entry, rows={name: [] for name in records[0].rows})
    return Results([*records, failed])


@cache
def flagship_pages():
    """The text of each file of that board's report, by its path."""
    return {path: content.decode() for path, content in report_files(flagship(), [], drawn=False).items()}
