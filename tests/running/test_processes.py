"""Real workers, signals and a real Dask cluster on loopback, each against one unbroken run in this process."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest

from bench.running.worker import Workers
from tests.support import cli, csv_bytes, write_plugin

UNDRAWN = """
import bench.cli, bench.report.page as page
page.section_figures = lambda *_: ()
page.overview_figure = lambda *_: None
bench.cli.main()
"""
COMMAND = [sys.executable, "-c", UNDRAWN]
"""The `leakboard` command without the figures of its report, which would take much of each test's time."""

GATED = """
import time
from pathlib import Path
from helper import SCALE

class Gated(Defense):
    '''Notes each training, and holds it in mid-run while there are more than the file `allowed` says.'''

    name = "gated"

    def configure(self, recipe):
        def reduce(losses, epoch):
            if epoch == 1 and (folder := os.environ.get("GATE")):
                assert torch.get_num_threads() == 1
                print("a defense may print")
                Path(folder, f"{time.time_ns()}-{os.getpid()}.started").touch()
                place = len(list(Path(folder).glob("*.started")))
                while place > int(Path(folder, "allowed").read_text() or 0):
                    time.sleep(0.05)
            return SCALE * losses.mean()

        return replace(recipe, reduce=reduce, dropout=0.1)

class Kills(Defense):
    name = "kills"

    def configure(self, recipe):
        os._exit(3)
"""


class Gate:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.allow(1000)

    def allow(self, count):
        (self.folder / "allowed").write_text(str(count))

    def started(self):
        """The process of each training so far."""
        return [int(path.stem.partition("-")[2]) for path in sorted(self.folder.glob("*.started"))]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def started(arguments, **options):
    with subprocess.Popen([*map(str, arguments)], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def arguments(toy):
    plugin = write_plugin("plugins/gated", GATED)
    Path("plugins/helper.py").write_text("SCALE = 2")
    attacks = ["--attack=gap", "--attack=lira(queries=2)", "--attack=glo_mia(perturbations=4, scaler=1)"]
    return [
        "run",
        "--dataset",
        toy,
        "--plugin",
        plugin,
        "--defense=gated",
        "--defense=output_noise",
        *attacks,
        "--epochs=3",
        "--rounds=3",
    ]


@pytest.fixture
def unbroken(arguments, undrawn):
    assert cli(*arguments, "--jobs=0", "--cache=own-cache", "--out=unbroken") == 0
    return csv_bytes("unbroken")


@pytest.fixture
def gate(unbroken, tmp_path, monkeypatch):
    monkeypatch.setenv("GATE", str(tmp_path / "gate"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # The workers must limit their threads themselves.
    return Gate(tmp_path / "gate")


def test_a_run_resumes_after_each_signal_and_loses_only_the_model_in_flight(arguments, unbroken, gate):
    for stop, (number, status) in enumerate([(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)], 1):
        gate.allow(3 * stop - 1)
        with started([*COMMAND, *arguments, "--jobs=1", "--out=out"]) as process:
            wait_for(lambda stop=stop: len(gate.started()) == 3 * stop)
            workers = psutil.Process(process.pid).children(recursive=True)
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # Ctrl-C reaches the whole group
            assert process.wait(30) == status
        assert workers
        wait_for(lambda workers=workers: all(map(ended, workers)), 10)
    gate.allow(1000)
    assert cli(*arguments, "--jobs=0", "--out=out") == 0
    assert len(gate.started()) == 12 + 3
    assert csv_bytes("out") == unbroken


def test_two_runs_share_a_store_and_give_the_same_files_whatever_jobs_is(arguments, unbroken, gate):
    gate.allow(0)
    with ExitStack() as stack:
        runs = [stack.enter_context(started([*COMMAND, *arguments, f"--jobs={n}", f"--out=out{n}"])) for n in (1, 2)]
        wait_for(lambda: len(gate.started()) == 3)
        os.kill(gate.started()[0], signal.SIGKILL)  # as if for lack of memory; its job is tried again
        gate.allow(1000)
        assert [run.wait(180) for run in runs] == [0, 0]
    assert csv_bytes("out1") == csv_bytes("out2") == unbroken


def test_a_defense_that_kills_its_worker_fails_only_its_own_cell(toy):
    plugin = write_plugin("plugins/gated", GATED.replace("from helper import SCALE", ""))
    settings = ["--defense=kills", "--attack=gap", "--epochs=2", "--rounds=1", "--jobs=1", "--out=out"]
    done = subprocess.run([*COMMAND, "run", "--dataset", toy, "--plugin", plugin, *settings], check=False)
    board = pd.read_csv("out/leaderboard.csv", index_col="defense")
    assert done.returncode == 1
    assert board["flags"]["kills"] == "failed" and board["rank"].notna().to_dict() == {"none": True, "kills": False}
    assert "status 3" in Path("out/run.log").read_text()


def test_a_cluster_gives_the_results_of_a_local_run_also_when_a_worker_is_killed(arguments, unbroken, gate, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    apart = {
        "cwd": elsewhere,
        "env": os.environ | {"LEAKBOARD_CACHE": str(elsewhere / "cache")},
        "stderr": subprocess.DEVNULL,
    }
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    loopback = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    gate.allow(2)
    with ExitStack() as stack:
        stack.enter_context(started([*dask, "scheduler", *loopback, "--port=0", "--scheduler-file", file], **apart))
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            stack.enter_context(started([*dask, "worker", address, *loopback, "--nthreads=1", "--no-nanny"], **apart))
        run = stack.enter_context(started([*COMMAND, *arguments, "--scheduler", address, "--out=out"]))
        wait_for(lambda: len(set(gate.started()[2:])) == 2)
        Path("plugins/helper.py").unlink()  # the workers have only what was sent to them
        child = psutil.Process(gate.started()[-1])
        child.parent().kill()
        wait_for(lambda: ended(child), 10)
        gate.allow(1000)
        assert run.wait(180) == 0
    assert csv_bytes("out") == unbroken
    assert not list(elsewhere.iterdir())
    assert len(list(Path("cache").rglob("*.safetensors"))) == len(list(Path("own-cache").rglob("*.safetensors")))


def test_a_pool_knows_while_a_worker_compiles():
    def compile_until_told():
        from numba.core import event

        with event.trigger_event("numba:compile"):
            while not Path("go").exists():
                time.sleep(0.01)
        return 7

    with closing(Workers()) as workers, ThreadPoolExecutor() as threads:
        assert not workers.is_compiling()
        future = threads.submit(workers.call, compile_until_told)
        try:
            wait_for(workers.is_compiling, 60)
        finally:
            Path("go").touch()
        assert future.result() == 7
        assert not workers.is_compiling()
