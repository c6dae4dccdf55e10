"""Commit e06c264 wrote this assessment from the made-up predictions beside it. Never make its files again."""

import json

import pandas as pd

from bench import read_assessment
from tests.support import ROOT

RELEASED = ROOT / "tests/release/e06c264/assessment"


def test_the_released_assessment_opens_whole_with_its_figures():
    result = read_assessment(RELEASED)
    summary = json.loads((RELEASED / "assessment.json").read_text())
    for key in ("leakage", "leakage_lo", "leakage_hi", "worst_attack", "blind_auc", "verdict"):
        assert getattr(result, key) == summary[key]
    assert result.leaks
    assert (result.worst_class, result.worst_class_leakage) == ("0", 0.7975)
    assert (result.rare_class, result.rare_class_leakage) == ("1", 0.675)
    assert pd.isna(result.utility)
    assert result.flags == ("overlap", "no_references", "unchanged_only")
    for name in ("attacks", "classes", "graphs", "roc"):
        written = pd.read_csv(RELEASED / f"{name}.csv", dtype={"class": str, "label": str})
        pd.testing.assert_frame_equal(getattr(result, name)[written.columns], written)
