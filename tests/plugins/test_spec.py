from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import InputError
from tests.support import registry


def labels(spec):
    return [" + ".join(choice.label for choice in stack) for stack in registry().stacks(spec)]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("dropout", ["dropout"]),
        (" DropOut( P = .25, )\n", ["dropout(p=0.25)"]),
        ("None", ["none"]),
        ("none + dropout()", ["dropout"]),
        ("dp_sgd(clip=2, epsilon=8)", ["dp_sgd(epsilon=8, clip=2)"]),
        ("weight_decay(strength=[1e-3, 1e-2])", ["weight_decay(strength=0.001)", "weight_decay(strength=0.01)"]),
        ("dropout(p=[0.1, 0.2]) + hamp", ["dropout(p=0.1) + hamp", "dropout(p=0.2) + hamp"]),
    ],
)
def test_a_spec_gives_labels_that_can_be_pasted_back(spec, expected):
    assert labels(spec) == expected == [again for label in expected for again in labels(label)]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("dropuot", "Did you mean 'dropout'"),
        ("weight-decay(strength=1)", "underscores"),
        ("dropout, hamp", "each on its own"),
        ("weight_decay(strenght=1)", "Did you mean 'strength'"),
        ("dropout(0.5)", "needs its name"),
        ("dropout(p=1.5)", "p=1.5: input should be less than 1"),
        ("dropout(p='0.5')", "valid number"),
        ("dropout(p=0,5)", "Cannot read"),
        ("dropout(p=True)", "valid number"),
        ("dropout(p=[])", "empty"),
        ("dropout(p=0.1, P=0.2)", "twice"),
        ("dropout + dropout", "twice"),
        ("dp_sgd(epsilon=1e999)", "finite"),
        ("dp_sgd(epsilon=-None)", "Cannot read"),
        ("dp_sgd(epsilon=1, noise_multiplier=1)", "not both"),
        ("", "Cannot read"),
        ("dropout\0", "Cannot read"),
        pytest.param("-" * 1900 + "a", "Cannot read", id="deep"),
        pytest.param("a" * 2001, "limit of 2,000", id="long"),
        pytest.param(f"dp_sgd(clip={[*range(1, 20)]}, epochs={[*range(1, 20)]})", "limit of 256", id="wide"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, message):
    with pytest.raises(InputError, match=message):
        labels(spec)


def test_a_spec_is_never_evaluated():
    with pytest.raises(InputError):
        labels("dropout(p=open('made', 'w'))")
    assert not Path("made").exists()


PIECES = ["dropout", "dp_sgd", "none", "(p=", "(epsilon=", "0.5", "8", "1e400", "1j", "b''", "...", "not ", "lambda:"]


@settings(max_examples=max(300, settings().max_examples))
@given(st.lists(st.sampled_from([*PIECES, *"()[]{},+-*=~.'\\#\n ", "\ud800", "é"]), max_size=9).map("".join))
def test_any_text_is_a_spec_that_round_trips_or_an_input_error(spec):
    try:
        found = labels(spec)
    except InputError as error:
        assert str(error)
    else:
        assert found and all(labels(label) == [label] for label in found)
