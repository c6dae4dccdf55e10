"""Which rows `train` holds out."""

import numpy as np
import pytest

import bench
from bench.deploying.holdout import hold_out
from tests.support import molecule_rows, read_table, write_molecules

ROWS = molecule_rows(100)
ACIDS = [f"{'C' * length}C(=O)O" for length in range(1, 21)]
FORMS = [form for acid in ACIDS for form in (acid, f"{acid[:-1]}[O-].[Na+]", f"{acid}.N")]


def table(rows):
    return read_table(write_molecules(rows=rows))


def smiles(dataset, positions):
    return set(dataset.graphs.smiles[positions])


def test_each_class_gives_its_share_and_no_row_is_lost():
    dataset = table([(text, int(row < 10)) for row, (text, _) in enumerate(ROWS)])
    split = hold_out(dataset, 0.2, seed=0)
    assert np.bincount(dataset.y[split.held_out]).tolist() == [18, 2]
    assert sorted([*split.training, *split.held_out]) == list(range(100))


def test_a_class_keeps_two_members():
    dataset = table([(text, int(row < 2)) for row, (text, _) in enumerate(ROWS)])
    assert dataset.y[hold_out(dataset, 0.6, seed=0).training].sum() == 2


@pytest.mark.parametrize("private", [False, True])
def test_no_held_out_molecule_is_a_salt_or_another_form_of_a_member(private):
    dataset = table([(text, row % 2) for row, text in enumerate(FORMS)])
    split = hold_out(dataset, 0.33, seed=0, private=private)

    def acids(positions):
        return {text.count("C") for text in smiles(dataset, positions)}

    assert len(split.held_out) >= 12
    assert acids(split.held_out).isdisjoint(acids(split.training))


def test_a_salt_with_a_larger_counter_ion_is_not_measured_on_if_its_base_is_a_member():
    bases = [f"{'C' * length}N" for length in range(1, 21)]
    salts = [f"{base}.OS(=O)(=O){'C' * (30 + row)}" for row, base in enumerate(bases)]
    dataset = table([(text, row % 2) for row, text in enumerate(bases + salts)] + ROWS[:40])
    split = hold_out(dataset, 0.5, seed=0)

    def first_parts(positions):
        return {text.split(".")[0] for text in smiles(dataset, positions)}

    assert len(split.training) + len(split.held_out) < len(dataset)
    assert first_parts(split.held_out).isdisjoint(first_parts(split.training))


def test_a_common_solvent_does_not_make_its_solvates_forms_of_each_other():
    solvates = [(f"{text}.CO", label) for text, label in ROWS[:60]]
    dataset = table([("CO", 0), *solvates])
    split = hold_out(dataset, 0.2, seed=0)
    assert len(split.held_out) == 12 and len(split.training) == 49


def test_a_seed_repeats_the_split_unless_the_defense_is_private():
    dataset = table(ROWS)

    def held_out(seed, private=False):
        return hold_out(dataset, 0.2, seed, private=private).held_out.tolist()

    assert held_out(1) == held_out(1) != held_out(2)
    assert held_out(None) != held_out(None)
    assert held_out(1, private=True) != held_out(1, private=True)


def test_in_a_private_split_one_replaced_molecule_replaces_at_most_one_member(monkeypatch):
    """That is the change which the card's epsilon is for. The new molecule has a rare label, and joins other forms."""
    rows = [(text, int(row < 6)) for row, text in enumerate(FORMS)]
    tables = [table(rows), table([*rows[:-1], ("CC(=O)O.O", 1)])]
    changes = []
    for secret in range(20):
        monkeypatch.setattr("secrets.token_hex", lambda _, secret=secret: str(secret))
        one, other = (smiles(each, hold_out(each, 0.33, None, private=True).training) for each in tables)
        assert len(one) == len(other) == 41
        changes.append(len(one - other))
    assert set(changes) == {0, 1}


def test_a_second_split_uses_only_the_training_rows_of_the_first():
    dataset = table(ROWS)
    outer = hold_out(dataset, 0.2, seed=0)
    inner = hold_out(dataset, 0.25, seed=0, within=outer)
    assert len(inner.held_out) == 20
    assert sorted([*inner.training, *inner.held_out]) == outer.training.tolist()


@pytest.mark.parametrize(("rows", "share"), [(49, 0.2), (100, 0), (49, 0.95)])
def test_all_rows_are_trained_on_if_a_side_would_be_too_small_to_assess(rows, share):
    split = hold_out(table(ROWS[:rows]), share, seed=0)
    assert (len(split.training), len(split.held_out)) == (rows, 0)


@pytest.mark.parametrize("share", [0.05, 0.95])
def test_a_share_that_leaves_a_side_too_small_is_refused_if_the_usual_share_would_do(share):
    with pytest.raises(bench.InputError, match="each side needs at least 10"):
        hold_out(table(ROWS), share, seed=0)


@pytest.mark.parametrize("share", [-0.1, 1, 20, float("nan")])
def test_a_share_outside_0_to_1_is_refused(share):
    with pytest.raises(bench.InputError, match="--holdout"):
        hold_out(table(ROWS[:10]), share, seed=0)


def test_a_scaffold_is_the_rings_of_the_largest_part_and_what_joins_them():
    dataset = table([("CCc1ccccc1", 0), ("Oc1ccccc1CC1CC1.C1CCNC1", 1), ("CCO", 0)])
    assert hold_out(dataset, 0, seed=0).structures.scaffolds.tolist() == ["c1ccccc1", "c1ccc(CC2CC2)cc1", ""]
