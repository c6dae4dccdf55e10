"""The machine on which a run takes place: its folders, its device and its workers."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from bench.cores import usable_cores
from bench.errors import InputError, match
from bench.protocol.cell import Cell
from bench.protocol.plan import Plan, make_plan
from bench.protocol.selection import with_only
from bench.protocol.suite import Suite
from bench.protocol.tuned_settings import with_tuned_marks, with_tuned_settings
from bench.protocol.workload import PlannedWorkload
from bench.running.cluster import Cluster
from bench.running.devices import faster_device
from bench.running.executors import Executor, InProcess, Local
from bench.running.store import FOLDER, Store, StoreOf


@dataclass(frozen=True)
class Machine:
    """Where a run finds its data, keeps its results and computes.

    Attributes:
        data_dir: The folder in which datasets are looked for by name, if there is one.
        cache: The folder for downloads and for the store of trained models.
        device: "cpu", "cuda", or "auto" if there is a GPU and each workload is to get the faster device.
        jobs: The number of worker processes. With 0, the work is done in this process.
        scheduler: The address of a Dask scheduler that does the work instead, if there is one.
        timeout: The seconds that one job may take, if there is a limit.
        executor: What does the jobs, once the machine is `started`.
        scratch: A temporary folder that lasts as long as the executor.
    """

    data_dir: Path | None
    cache: Path
    device: str
    jobs: int
    scheduler: str | None
    timeout: float | None = None
    executor: Executor | None = None
    scratch: Path | None = None

    @classmethod
    def resolve(
        cls,
        data_dir: str | Path | None = None,
        cache: str | Path | None = None,
        device: str = "cpu",
        jobs: int | None = None,
        scheduler: str | None = None,
        timeout: float | None = None,
    ) -> "Machine":
        """Check the user's choices, and fill in those that were left open.

        Args:
            data_dir: By default, `LEAKBOARD_DATA`.
            cache: By default, `LEAKBOARD_CACHE`, or else `leakboard` in the user's cache folder.
            device: "cpu", "cuda", or "auto" for whichever is faster. Without a GPU, or on a cluster, "auto" is "cpu".
            jobs: By default, one for each usable core, or one if the device is "cuda".
            scheduler: The address of a Dask scheduler.
            timeout: The seconds that one job may take.

        Returns:
            The machine.

        Raises:
            InputError: If a value is out of range, or a GPU is asked for and there is none.
        """
        data_dir = data_dir or os.environ.get("LEAKBOARD_DATA")
        user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        cache = cache or os.environ.get("LEAKBOARD_CACHE") or Path(user_cache, "leakboard")
        device = match(device, ("cpu", "cuda", "auto"), "device")
        if device == "auto" and (scheduler or not torch.cuda.is_available()):
            device = "cpu"
        if device == "cuda" and not scheduler and not torch.cuda.is_available():
            raise InputError("--device cuda: this machine has no GPU that its torch can use.")
        if jobs is None:
            jobs = 1 if device == "cuda" else usable_cores()
        if jobs < 0:
            raise InputError(f"--jobs must be 0 or more, not {jobs}.")
        if timeout is not None and not 0 < timeout <= threading.TIMEOUT_MAX:
            raise InputError(f"--timeout is a number of seconds above 0, not {timeout}.")
        if timeout:
            jobs = max(jobs, 1)  # Only another process can be stopped.
        data_folder = Path(data_dir).expanduser() if data_dir else None
        return cls(data_folder, Path(cache).expanduser(), device, jobs, scheduler, timeout)

    def plan(self, suite: Suite) -> Plan:
        """Load a suite's datasets and plug-ins, and list its cells, with the settings that its tunings chose.

        Args:
            suite: The settings of the run.

        Returns:
            The plan.

        Raises:
            InputError: If a dataset, a SPEC or a setting is bad.
        """
        plan = make_plan(with_tuned_settings(suite), self.data_dir, self.cache, self._device_for)
        return with_only(with_tuned_marks(plan), suite.only)

    @contextmanager
    def started(self, *, fork: bool = False) -> Iterator["Machine"]:
        """Start the executor, and stop it when the block ends. All runs in the block share its workers.

        Args:
            fork: Whether this process has done nothing but import, so that workers may start as copies of it.

        Yields:
            This machine with its executor. A machine that is started already yields itself.
        """
        if self.executor is not None:
            yield self
            return
        with tempfile.TemporaryDirectory() as scratch, closing(self._new_executor(fork)) as executor:
            yield replace(self, executor=executor, scratch=Path(scratch))

    @contextmanager
    def working(self) -> Iterator[tuple[Executor, StoreOf]]:
        """Provide what one run needs while it works.

        Yields:
            The executor, and a function that gives each cell's store. A cell whose results cannot be kept between
            runs gets a temporary store, which no other run sees.
        """
        with self.started() as machine:
            scratch = tempfile.mkdtemp(dir=machine.scratch)

            def store_of(cell: Cell) -> Store:
                return Store(self.cache / FOLDER if cell.storable else Path(scratch))

            assert machine.executor is not None
            yield machine.executor, store_of

    def _device_for(self, workload: PlannedWorkload) -> str:
        if self.device == "auto":
            return faster_device(workload, cores=max(self.jobs, 1))
        return self.device

    def _new_executor(self, fork: bool) -> Executor:
        if self.scheduler:
            return Cluster(self.scheduler, self.timeout)
        if not self.jobs:
            return InProcess()
        workers = {"cpu": self.jobs, "cuda": 1} if self.device == "auto" else {self.device: self.jobs}
        # A process that has looked for a GPU cannot be copied.
        return Local(workers, self.timeout, fork=fork and self.device == "cpu" and sys.platform == "linux")
