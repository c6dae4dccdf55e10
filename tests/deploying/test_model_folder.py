"""No earlier model is lost, and none stays in the folder that is handed on."""

import os
import shutil
from pathlib import Path

import pytest

import bench
from bench.deploying.card import Card
from bench.deploying.model_folder import require_model_folder, save_model

PINNED = Path(__file__).with_name("format_1")
CARD = Card.model_validate_json((PINNED / "card.json").read_bytes())
EARLIER = (PINNED / "weights.safetensors").read_bytes()
NEW = b"new weights"


@pytest.fixture(autouse=True)
def earlier_model():
    shutil.copytree(PINNED, "model")


def save(out="model", weights=NEW):
    require_model_folder(Path(out))
    return save_model(Path(out), CARD, weights)


def contents(folder):
    return [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]


def test_each_earlier_model_gets_a_private_folder_of_its_own():
    first = save()
    second = save(weights=b"newer weights")
    assert (first.name, second.name) == ("model-earlier-1", "model-earlier-2")
    assert bench.load(first).card == CARD and NEW in contents(second)
    assert first.stat().st_mode & 0o777 == 0o700


def test_a_first_model_makes_no_other_folder():
    assert save("new/model") is None
    assert os.listdir("new") == ["model"]


@pytest.mark.parametrize("name", ["replaced/1/weights.safetensors", f".{'a' * 32}.part", ".weights.bak"])
def test_no_copy_of_earlier_weights_stays_in_the_folder(name):
    Path("model", name).parent.mkdir(parents=True, exist_ok=True)
    Path("model", name).write_bytes(EARLIER)
    Path("model/.gitignore").write_text("*")
    save()
    assert set(os.listdir("model")) - {".lock"} == {".gitignore", "card.json", "weights.safetensors"}
    assert EARLIER not in contents("model")


@pytest.mark.parametrize("name", [".git/objects/old", "replaced/1/screen.csv", "notes.txt", "card.json.old"])
def test_a_folder_with_anything_else_is_refused(name):
    Path("model", name).parent.mkdir(parents=True, exist_ok=True)
    Path("model", name).write_text("mine")
    with pytest.raises(bench.InputError, match=f"holds {name.split('/')[0]}"):
        save()


def test_a_folder_inside_a_model_s_folder_is_refused():
    with pytest.raises(bench.InputError, match="inside the model's folder"):
        save("model/second")


def test_the_current_folder_is_replaced_in_place(monkeypatch):
    monkeypatch.chdir("model")
    save(".")
    assert NEW in contents(".") and EARLIER not in contents(".")
    assert EARLIER in contents("../model-earlier-1")


def test_a_link_to_the_folder_stays_a_link():
    Path("release").symlink_to("model")
    assert save("release").name == "model-earlier-1"
    assert Path("release").is_symlink() and NEW in contents("model")


def test_weights_that_a_link_points_to_are_not_overwritten():
    Path("model/weights.safetensors").rename("archived")
    Path("model/weights.safetensors").symlink_to("../archived")
    assert bench.load(save()).card == CARD
    assert Path("archived").read_bytes() == EARLIER


@pytest.mark.parametrize("renames_done", range(4))
def test_a_kill_at_any_point_leaves_the_earlier_model_whole_and_apart_from_the_new(renames_done, monkeypatch):
    """The files are copied as they are at the moment of the kill, before any cleaning up."""
    shutil.move("model", "live/model")
    real_replace = os.replace
    renamed = []

    def replace(source, destination):
        if len(renamed) == renames_done:
            shutil.copytree("live", "killed")
        renamed.append(real_replace(source, destination))

    monkeypatch.setattr(os, "replace", replace)
    save("live/model")
    assert len(renamed) == 4
    [holder] = [folder for folder in Path("killed").iterdir() if EARLIER in contents(folder)]
    assert bench.load(holder).card == CARD and NEW not in contents(holder)

    save("killed/model", b"after the kill")
    assert EARLIER in contents("killed") and not {EARLIER, NEW} & set(contents("killed/model"))
