"""Run jobs on a Dask cluster that shares no disk with this machine.

Each job travels with its graphs, its plug-ins' files and its part of the store. What it adds to the store comes back.
"""

import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cloudpickle

from bench.errors import InputError, MachineError
from bench.protocol.jobs import Outcomes, Work
from bench.protocol.versions import ATTACK_FOLDERS, TRAINING_FOLDERS, library_versions, source_digest
from bench.running.store import Store
from bench.running.worker import WorkerDied, call_in_child, serialise

_MOST_JOBS_IN_FLIGHT = 1024


class Cluster:
    """The executor for a Dask cluster. Each thread of a Dask worker runs jobs in a child process, as a local run does.

    Args:
        address: That of the Dask scheduler.
        timeout: The seconds after which a job is stopped.

    Raises:
        InputError: If Dask is not installed, or the scheduler cannot be reached.
    """

    def __init__(self, address: str, timeout: float | None = None) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'leakboard[cluster]'.") from None
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}.") from None
        # A job's graphs are megabytes, which Dask warns about. That is little beside the seconds that the job takes.
        warnings.filterwarnings("ignore", "Sending large graph")
        self._timeout = timeout
        self._killed_worker_error = distributed.KilledWorker
        self._threads = ThreadPoolExecutor(_MOST_JOBS_IN_FLIGHT)

    def slots(self, device: str) -> int:
        """Return how many jobs to have in flight: one for each of the cluster's threads, and one that waits."""
        with self._translating_errors():
            return 1 + sum(self._client.nthreads().values())

    def submit(self, job: Work, store: Store) -> Future[Outcomes]:
        """Start a job on the cluster.

        Args:
            job: The job.
            store: This machine's store, which gets whatever the job computes.

        Returns:
            A future of the job's outcomes. It raises WorkerDied if the job kills its process or runs past the
            timeout, and MachineError if the cluster fails.
        """
        return self._threads.submit(self._send_and_wait, job, store)

    def is_compiling(self) -> bool:
        """Return False, since a cluster's workers do not report when they compile."""
        return False

    def close(self) -> None:
        """Disconnect from the cluster, which keeps running."""
        self._client.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _send_and_wait(self, job: Work, store: Store) -> Outcomes:
        """Have the cluster run a job, and add the files that it made to the store."""
        stored_files = store.pack(_store_folders(job))
        message = serialise(partial(_run_remotely, serialise(job), stored_files, _versions()))
        with self._translating_errors():
            reply = self._client.submit(call_in_child, message, self._timeout, pure=False).result()
        outcomes, new_files = cloudpickle.loads(reply)
        store.unpack(new_files)
        return outcomes

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn Dask's errors into Leakboard's."""
        try:
            yield
        except self._killed_worker_error as error:
            raise WorkerDied(str(error)) from None
        except (InputError, MachineError, WorkerDied):
            raise
        except (Exception, CancelledError) as error:
            raise MachineError(f"The cluster failed: {type(error).__name__}: {error}") from None


def _run_remotely(
    pickled_job: bytes, stored_files: dict[str, bytes], sender_versions: dict[str, str]
) -> tuple[Outcomes, dict[str, bytes]]:
    """Run a job on a cluster's machine, with a temporary store. Return its outcomes and the files that it added."""
    # The job is unpickled only after this check, since other versions might not be able to read it.
    for name, version in _versions().items():
        sender_version = sender_versions.get(name)
        if version != sender_version:
            raise MachineError(f"A worker of the cluster has {name} {version}, and this machine {sender_version}.")

    job = cloudpickle.loads(pickled_job)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        store.unpack(stored_files)
        outcomes = job(store.memo)
        files_after = store.pack(_store_folders(job))
    new_files = {name: content for name, content in files_after.items() if stored_files.get(name) != content}
    return outcomes, new_files


def _versions() -> dict[str, str]:
    """Return the versions that must be the same on every machine of a run."""
    versions = {"Leakboard's source": source_digest(*TRAINING_FOLDERS, *ATTACK_FOLDERS)}
    for name, version in library_versions().items():
        # The build's suffix, as in 2.13.0+cpu, is left out, because a laptop may drive workers that have GPUs.
        versions[name] = version.partition("+")[0]
    return versions


def _store_folders(job: Work) -> list[str]:
    """Return the folders of the store that a job may read or write."""
    return [folder for target in job.targets for folder in target.folders]
