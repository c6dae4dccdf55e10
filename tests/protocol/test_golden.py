"""No result changes unless a version does. `tests/golden.py` measures the figures, and says how to store new ones."""

import json

import pytest

from bench.plugins.built_in import BUILT_IN_DEFENSES
from tests import golden

pytestmark = pytest.mark.xdist_group("golden")  # The tests share what is slow to make.

STORED = json.loads(golden.GOLDEN_FILE.read_text())


def test_every_built_in_defense_and_attack_has_golden_figures():
    assert set(STORED) == set(golden.cases()), "Run `make golden`."
    covered = {name for case in STORED.values() for name in case["versions"]}
    assert covered == {"protocol", *BUILT_IN_DEFENSES, *golden.classes_by_name()[1]}


@pytest.mark.parametrize("case", STORED)
def test_results_change_only_with_a_version(case):
    assert STORED[case]["versions"] == golden.versions_of(case), "A version has changed. Run `make golden`."
    changes = golden.changed_figures(case, STORED[case]["figures"], golden.measure(case))
    assert not changes, "If this change is meant, raise the version and run `make golden`."


def test_the_figures_tell_every_two_defenses_and_every_two_attacks_apart():
    """A setting under which a defense has no effect would guard nothing."""
    # LiRA's joint score is the sum of its tasks' scores, so its twin for each task rightly has the same figures.
    cases = {case: stored for case, stored in STORED.items() if "lira(each_task=True)" not in case}
    for case, stored in cases.items():
        for other in cases:
            if other < case and other.split()[0] == case.split()[0]:
                assert golden.changed_figures(case, stored["figures"], STORED[other]["figures"]), (case, other)


@pytest.mark.parametrize(
    ("versions", "figure", "unreleased", "stored"),
    [
        ({"protocol": 3, "idea": 2}, 0.6, [], None),
        ({"protocol": 3, "idea": 1}, 0.6, [], None),
        ({"protocol": 3, "idea": 2}, 0.6, ["other"], None),
        ({"protocol": 3, "idea": 2}, 0.6, ["idea"], 0.6),
        ({"protocol": 3, "idea": 2}, 0.6, ["protocol"], 0.6),
        ({"protocol": 3, "idea": 3}, 0.6, [], 0.6),
        ({"protocol": 4, "idea": 2}, 0.6, [], 0.6),
        ({"protocol": 3, "idea": 3}, 0.50001, [], 0.5),
    ],
)
def test_changed_figures_are_stored_only_under_a_higher_or_unreleased_version(versions, figure, unreleased, stored):
    before = {"defense idea": {"versions": {"protocol": 3, "idea": 2}, "figures": {"auc": 0.5}}}
    now = {"defense idea": {"versions": versions, "figures": {"auc": figure}}}
    result, refusals = golden.updated(before, now, unreleased)
    if stored is None:
        assert refusals == ["defense idea: auc was 0.5 and is 0.6"]
    else:
        assert not refusals
        assert result == {"defense idea": {"versions": versions, "figures": {"auc": stored}}}
