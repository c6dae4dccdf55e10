from pathlib import Path

import pytest

from bench import InputError
from bench.plugins.registry import Registry
from bench.protocol.suite import BUILT_IN, load_suite
from bench.running.machine import Machine
from tests.support import random_graphs, write_tu

CLEAN = 'datasets = ["DIGITS"]\nmodels = ["gin"]\ndefenses = ["dropout"]\ntrain_size = 20\n'


def plan(text, **flags):
    Path("s.toml").write_bytes(text.encode())
    return Machine.resolve().plan(load_suite("s.toml", flags))


def summary(text, **flags):
    return [(str(cell), cell.workload.protocol) for cell in plan(text, **flags).cells]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\n\n"), id="blank lines"),
        pytest.param(CLEAN.rstrip(), id="no final newline"),
        pytest.param(CLEAN.replace(" ", "\t"), id="tabs"),
        pytest.param(CLEAN.swapcase(), id="letter case"),
        pytest.param(CLEAN.replace("[", "").replace("]", "").replace("_", "-"), id="no lists, hyphens"),
    ],
)
def test_a_suite_saved_another_way_is_the_same_suite(text):
    assert summary(text) == summary(CLEAN)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epocs = 3", "Did you mean 'epochs'"),
        ("epochs = 0", "epochs = 0"),
        ("epochs = '3'", "valid integer"),
        ("lr = nan", "finite"),
        ("canaries = 0.1\nrounds = 2", "reference attack"),
        ("features = 'scaled'", "standardised"),
        ("format = 2", "suite format 1"),
        ("Train_Size = 3", "set twice"),
        ("rounds = = 3", "line 5"),
        ("attacks = [3]", "neither a SPEC"),
        ("[[part]]\nseed = 1\n[[part]]\nseed = 2", "different `seed`"),
    ],
)
def test_a_bad_suite_names_its_fault(line, message):
    with pytest.raises(InputError, match=message):
        plan(CLEAN + line)


def test_flags_replace_defenses_keep_none_and_add_attacks_outside_the_protocol():
    cells = plan(CLEAN, defenses=["hamp", "HAMP(gamma=0.95)"], attacks=["gap", "shadow_classifier"]).cells
    assert [cell.label for cell in cells] == ["none", "hamp"]
    assert [attack.label for attack in cells[1].extra_attacks] == ["shadow_classifier"]
    assert cells[1].workload.protocol == summary(CLEAN)[0][1]


def test_parts_override_the_top_and_raw_features_get_a_name_of_their_own():
    names = [name for name, _ in summary(CLEAN + "[[part]]\n[[part]]\nfeatures = 'raw'\ndefenses = []")]
    assert names == ["DIGITS, gin, none", "DIGITS, gin, dropout", "DIGITS (raw), gin, none"]


def test_paths_in_a_suite_start_at_its_folder():
    write_tu(Path("project/data/OWN"))
    Path("project/s.toml").write_text('datasets = ["data/OWN"]')
    assert list(Machine.resolve().plan(load_suite("project/s.toml", {})).datasets) == ["OWN"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_suites_name_only_what_exists(name):
    known = Registry()
    for part in load_suite(name.upper(), {}).parts:
        assert part.datasets
        assert all(map(known.stacks, part.defenses)) and all(map(known.attack_choices, part.attacks or ()))


def test_a_part_knows_which_settings_were_given_and_a_record_of_tuning_is_passed_over():
    Path("s.toml").write_text("epochs = 1000\n[tuning]\ntrials = 8\n[[part]]\nutility = 'ROC-AUC'")
    [part] = load_suite("s.toml", {"seed": 0, "lr": None}).parts
    assert {"epochs", "seed", "utility"} <= part.model_fields_set and part.utility == "roc_auc"
    assert not {"lr", "batch_size", "features"} & part.model_fields_set


def test_the_command_of_a_run_holds_no_absolute_path(tmp_path):
    flags = {"datasets": ["/data/my.csv"], "defenses": "dropout(p=0.5)", "plugins": [tmp_path / "a/b.py"], "seed": 1}
    assert load_suite("quick", flags).command == (
        "leakboard run quick --dataset my.csv --defense 'dropout(p=0.5)' --plugin a/b.py --seed 1"
    )
    assert load_suite(None, {"datasets": "/data/X", "models": [dict], "lr": 0.1}).command == (
        "bench.run(datasets=['X'], models=[<dict>], lr=0.1)"
    )


def test_a_path_to_a_folder_here_is_not_taken_for_the_name_of_a_dataset_in_the_data_folder():
    write_tu(Path("data/TOY"), random_graphs(40))
    write_tu(Path("TOY"), random_graphs(48))
    machine = Machine.resolve("data")
    for source, graphs, flag in (("TOY", 40, "TOY"), (Path("TOY"), 48, "./TOY"), (Path("TOY").absolute(), 48, "./TOY")):
        suite = load_suite(None, {"datasets": [source]})
        assert len(machine.plan(suite).datasets["TOY"]) == graphs
        assert suite.command == f"leakboard run --dataset {flag}"
