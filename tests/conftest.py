import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from bench.garbage import collect_garbage_seldom
from tests.support import digits, write_tu

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
torch.set_num_threads(1)
# Every core has a process of pytest-xdist, and threads that compete for the cores make small fits many times as slow.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
collect_garbage_seldom()
_REAL_DATA = os.environ.pop("LEAKBOARD_DATA", "")
if _REAL_DATA:  # under another name, for the processes of pytest-xdist
    os.environ["LEAKBOARD_TEST_DATA"] = str(Path(_REAL_DATA).resolve())


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, store and draws, and any download goes to a folder that does not exist."""
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEAKBOARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LEAKBOARD_MIRROR", (tmp_path / "no-mirror").as_uri())


@pytest.fixture(scope="session")
def real_data():
    if "LEAKBOARD_TEST_DATA" not in os.environ:
        pytest.skip("LEAKBOARD_DATA does not name a folder of datasets")
    return Path(os.environ["LEAKBOARD_TEST_DATA"])


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A TU folder of 80 graphs in three classes, which a model overfits in 30 epochs."""
    return str(write_tu(tmp_path_factory.mktemp("data") / "TOY"))


@pytest.fixture
def graphs():
    return [digits().data(i) for i in range(24)]


@pytest.fixture
def undrawn(monkeypatch):
    """Reports without figures, which would take most of a test's time."""
    monkeypatch.setattr("bench.report.page.section_figures", lambda *_: ())
    monkeypatch.setattr("bench.report.page.overview_figure", lambda *_: None)
