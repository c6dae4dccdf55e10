"""A mark for no result is never silently a class, and a lowest grade is never silently missing."""

import re

import pandas as pd
import pytest

from bench import InputError
from bench.data.labels import TwoReadingsError, read_classes


def read(values, known=()):
    """For each of the values, its class or None."""
    values = values.split(",")
    classes = read_classes(pd.Series(values * 10, dtype=object), "label", known)
    return [classes.names[y] if y >= 0 else None for y in classes.y[: len(values)]]


@pytest.mark.parametrize("classes", ["0,1", "inactive,active", "non-toxic,toxic", "-,+", "bbb-,bbb+"])
@pytest.mark.parametrize("mark", ["", "NaN", "#N/A", "Inconclusive", "Not Tested", "n.d.", "None", "no data", "--"])
def test_beside_two_opposite_classes_a_mark_is_no_result(classes, mark):
    assert read(f"{classes},{mark}") == [*classes.split(","), None]


@pytest.mark.parametrize(
    "grades",
    ["-,+,++", "-,++,+++", "inactive,weak,active", "-1,1", "-2,-1,0,1,2", "7,8,9", "passed,failed", "not toxic,toxic"],
)
def test_grades_with_one_reading_are_all_classes(grades):
    assert read(grades) == grades.split(",")


@pytest.mark.parametrize(
    "values",
    [
        *("none,mild,severe", "-,low,high", "ND,1,2", "none,toxic", "--,-,+,++"),
        *("-1,0,1", "9,0,1", "-9,-1,1", "x,0,1", "precipitated,active,inactive", "QC failed,agonist,antagonist"),
    ],
)
def test_a_value_with_two_readings_is_refused_by_name_unless_it_is_known(values):
    first = values.split(",")[0]
    with pytest.raises(TwoReadingsError, match=f"line 0 has {re.escape(repr(first))}.*empty those cells"):
        read(values)
    assert read(values, known=values.split(",")) == values.lower().split(",")


def test_measurements_with_a_dash_are_called_continuous():
    with pytest.raises(InputError, match="continuous"):
        read("-,0.5,7.25")


def test_a_word_typed_another_way_is_the_same_class():
    assert read("négatif,Ne\u0301gatif,positif,positif.,\uff50ositif") == ["négatif"] * 2 + ["positif"] * 3
