"""Worker processes: children of the run that each call one function at a time, on one thread.

Each worker has pipes of its own, so that a defense which kills its process fails no other task. A worker exits when its
input closes, which happens however its parent ends. This module imports little, so that this holds from the start.
"""

import io
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import BinaryIO, TypeVar

import cloudpickle

from bench.errors import InputError, MachineError

T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# Without these, glibc hands every large array back to the system, and has to fetch its pages again for the next batch.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class WorkerDied(Exception):
    """A worker's process ended before it answered."""


class TimedOut(WorkerDied):
    """A worker was killed because its task ran past the timeout."""


class _Pickler(cloudpickle.Pickler):
    """A pickler that also sends modules of unusual types by their name."""

    def reducer_override(self, value: object) -> object:
        # A function that uses both `torch` and `recipe.classes` makes cloudpickle send `torch.classes`, which is an
        # instance of a subclass of ModuleType that cloudpickle does not know.
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            return import_module, (value.__name__,)
        return super().reducer_override(value)


def pickled(value: object) -> bytes:
    """Serialise a value for a worker, along with any functions and classes that the user's program defines.

    Args:
        value: A task, or a function that carries one out.

    Returns:
        Bytes that `pickle.loads` reads.

    Raises:
        InputError: If it holds something that cannot be pickled, such as an open file.
    """
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"An object cannot be sent to a worker: {error}. Run it with jobs=0.") from None
    return buffer.getvalue()


class Workers:
    """A pool of workers, which starts another whenever none is idle. Several threads may call it at once."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, function: Callable[[], T], timeout: float | None = None) -> T:
        """Call a function in a worker, and wait for its value.

        Args:
            function: It takes no arguments.
            timeout: The seconds after which the worker is killed.

        Returns:
            The function's value.

        Raises:
            WorkerDied: If its process ended twice, or ran past the timeout.
            InputError: If the function raised one, or cannot be sent.
            MachineError: If the function raised any other error, or the pool is closed.
        """
        return pickle.loads(self.send(pickled(function), timeout))

    def send(self, message: bytes, timeout: float | None = None) -> bytes:
        """Do as `call` does, but take the function pickled and return its value pickled."""
        try:
            return self._attempt(message, timeout)
        except TimedOut:
            raise
        except WorkerDied:
            # The process may have been killed from outside and not by the function, so the function gets another.
            return self._attempt(message, timeout)

    def close(self) -> None:
        """Kill all workers, and start no more."""
        with self._lock:
            self._closed = True
        for process in list(self._all):
            self._kill(process)

    def _attempt(self, message: bytes, timeout: float | None) -> bytes:
        """Have one worker call a pickled function, and raise any error that it reports."""
        process = self._idle_or_new_process()
        if timeout:
            self._exchange(process, pickled(_import_libraries), timeout=None)
        reply = self._exchange(process, message, timeout)
        self._idle.append(process)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exchange(self, process: subprocess.Popen[bytes], message: bytes, timeout: float | None) -> bytes | Exception:
        """Send a worker one message, and return its reply. Raise WorkerDied if none comes."""
        assert process.stdin is not None and process.stdout is not None
        start = time.monotonic()
        timer = threading.Timer(timeout or 0, process.kill)
        try:
            if timeout:
                timer.start()
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._kill(process)
            if timeout and time.monotonic() - start >= timeout:
                raise TimedOut(f"it was stopped at the timeout of {timeout:g} s") from None
            raise WorkerDied(f"its process ended twice, last with status {process.returncode}") from None
        finally:
            timer.cancel()

    def _idle_or_new_process(self) -> subprocess.Popen[bytes]:
        """Return a worker that no other thread is using."""
        with self._lock:
            if self._closed:
                raise MachineError("The run has stopped.")
            if self._idle:
                return self._idle.pop()
            # The worker gets this process's path, and -P keeps Python from adding the current folder to it.
            environment = {**os.environ, **_ONE_THREAD, **_KEEP_MEMORY, "PYTHONPATH": os.pathsep.join(sys.path)}
            command = [sys.executable, "-P", "-m", __name__]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            self._all.add(process)
            return process

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        """End a worker, and take it out of the pool."""
        process.kill()
        # Leaving the process's context closes its pipes and waits for it.
        with suppress(OSError), process:
            self._all.discard(process)


def _import_libraries() -> None:
    """Import what tasks need. That takes a new process many seconds, which must not count towards a timeout."""
    import_module("bench.protocol.tasks")
    import_module("bench.training.lightning")


_children_of_dask_worker = Workers()


def call_in_child(message: bytes, timeout: float | None) -> bytes:
    """Run a task on a Dask worker, in a child process that ends with it. The Dask worker itself never imports torch.

    Args:
        message: A pickled function that takes no arguments.
        timeout: The seconds after which the child is killed.

    Returns:
        The function's value, pickled.
    """
    return _children_of_dask_worker.send(message, timeout)


def _work() -> None:
    """Be a worker: call each function that arrives on standard input, and reply on standard output."""
    # The parent decides what Ctrl-C does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    # The pipes move to descriptors of their own, so that a defense's `input` or `print` cannot disturb them.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, messages), daemon=True).start()
    while True:
        reply = _reply_to(messages.get())
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()


def _listen(requests: BinaryIO, messages: queue.SimpleQueue[bytes]) -> None:
    """Queue the parent's messages, and end the process as soon as the parent is gone, even in the middle of a task."""
    try:
        while True:
            messages.put(pickle.load(requests))
    finally:
        os._exit(0)


def _reply_to(message: bytes) -> bytes | Exception:
    """Call a pickled function. Return its pickled value, or an error for the parent to raise."""
    try:
        function = pickle.loads(message)
        return pickle.dumps(function())
    except (InputError, MachineError) as error:
        return error
    except Exception as error:
        return MachineError(f"A worker could not start its task: {type(error).__name__}: {error}")


if __name__ == "__main__":
    _work()
