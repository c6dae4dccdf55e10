"""Executors, which decide where jobs run: in worker processes of this machine, or in this process."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Protocol

import torch
from threadpoolctl import threadpool_limits

from bench.protocol.jobs import Outcomes, Work
from bench.running.store import Store
from bench.running.worker import Workers


class Executor(Protocol):
    """Whatever runs jobs. `bench/running/cluster.py` has a third kind."""

    def slots(self, device: str) -> int:
        """Return how many jobs to have in flight at once on a device, which is "cpu" or "cuda"."""

    def submit(self, job: Work, store: Store) -> Future[Outcomes]:
        """Start a job.

        Args:
            job: The job.
            store: The store that it reads and adds to.

        Returns:
            A future of its outcomes. That raises WorkerDied if the job kills its process or runs past the timeout.
        """

    def is_compiling(self) -> bool:
        """Return whether some job is known to be held up just now, because a kernel is being compiled."""

    def close(self) -> None:
        """Stop any jobs that are still running, and give up the workers."""


class InProcess:
    """The executor that does each job at once in this process, where a debugger can follow it.

    Until it is closed the process computes on one thread, as a worker does, so that the results are the same.
    """

    def __init__(self) -> None:
        self._earlier_torch_threads = torch.get_num_threads()
        self._thread_limits = threadpool_limits(1)
        torch.set_num_threads(1)

    def slots(self, device: str) -> int:
        """Return 1, since jobs take turns."""
        return 1

    def submit(self, job: Work, store: Store) -> Future[Outcomes]:
        """Do a job, and return a future that already has its outcomes."""
        future: Future[Outcomes] = Future()
        future.set_result(job(store.memo))
        return future

    def is_compiling(self) -> bool:
        """Return False, since no job is running whenever this can be asked."""
        return False

    def close(self) -> None:
        """Give the process its threads back."""
        self._thread_limits.restore_original_limits()
        torch.set_num_threads(self._earlier_torch_threads)


class Local:
    """The executor that has worker processes on this machine.

    Each device has workers of its own, because every process that has used a GPU holds on to some of its memory.

    Args:
        workers: The number of workers for each device that the run uses.
        timeout: The seconds after which a job is stopped.
        fork: Whether the first workers start as copies of this process. `Workers` says when that is safe.
    """

    def __init__(self, workers: Mapping[str, int], timeout: float | None = None, *, fork: bool = False) -> None:
        self._slots = dict(workers)
        self._timeout = timeout
        self._pools = {device: Workers(forked=count if fork else 0) for device, count in workers.items()}
        # A thread waits for each running job.
        self._threads = {device: ThreadPoolExecutor(count) for device, count in workers.items()}

    def slots(self, device: str) -> int:
        """Return the number of workers for a device."""
        return self._slots[device]

    def submit(self, job: Work, store: Store) -> Future[Outcomes]:
        """Send a job to a worker for its workload's device, and return a future of its outcomes."""
        device = job.targets[0].workload.device
        return self._threads[device].submit(self._pools[device].call, partial(job, store.memo), self._timeout)

    def is_compiling(self) -> bool:
        """Return whether some worker is compiling a kernel."""
        return any(pool.is_compiling() for pool in self._pools.values())

    def close(self) -> None:
        """Kill the workers."""
        for pool in self._pools.values():
            pool.close()
        for threads in self._threads.values():
            threads.shutdown(cancel_futures=True)
