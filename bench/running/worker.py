"""Worker processes: children of the run that each call one function at a time, on one thread.

Each worker has pipes of its own, so that a defense which kills its process fails no other job. A worker exits when its
input closes, which happens however its parent ends. This module imports little, so that this holds from the start.
"""

import ctypes
import gc
import io
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import IO, BinaryIO, NamedTuple, TypeVar

import cloudpickle

from bench.errors import InputError, MachineError
from bench.garbage import collect_garbage_seldom

T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
# Without these, glibc hands every large array back to the system, and has to fetch its pages again for the next batch.
_KEPT_BYTES = 2**30
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(_KEPT_BYTES))
_MALLOPT_MMAP_THRESHOLD = -3
_MALLOPT_TRIM_THRESHOLD = -1


class WorkerDied(Exception):
    """A worker's process ended before it answered."""


class TimedOut(WorkerDied):
    """A worker was killed because its job ran past the timeout."""


class _Pickler(cloudpickle.Pickler):
    """A pickler that also sends modules of unusual types by their name."""

    def reducer_override(self, value: object) -> object:
        # A function that uses both `torch` and `recipe.classes` makes cloudpickle send `torch.classes`, which is an
        # instance of a subclass of ModuleType that cloudpickle does not know.
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            return import_module, (value.__name__,)
        return super().reducer_override(value)


def serialise(value: object) -> bytes:
    """Serialise a value for a worker, along with any functions and classes that the user's program defines.

    Args:
        value: A job, or a function that carries one out.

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


class _Worker(NamedTuple):
    """The parent's end of one worker.

    Attributes:
        requests: The pipe that carries pickled functions to it.
        replies: The pipe that carries back their values and errors, and notices about compiling.
        kill: Ends its process.
        wait: Waits for its process to end, and returns the exit status.
    """

    requests: IO[bytes]
    replies: IO[bytes]
    kill: Callable[[], None]
    wait: Callable[[], int | None]


def _start_fresh_worker() -> _Worker:
    """Start a worker in a new interpreter, which has to import every library again."""
    # The worker gets this process's path, and -P keeps Python from adding the current folder to it.
    environment = {**os.environ, **_ONE_THREAD, **_KEEP_MEMORY, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    assert process.stdin is not None and process.stdout is not None
    return _Worker(process.stdin, process.stdout, process.kill, process.wait)


def _start_forked_worker(siblings: Iterable[_Worker]) -> _Worker:
    """Start a worker as a copy of this process, so that it has the libraries that this process has imported."""
    child_reads, parent_writes = os.pipe()
    parent_reads, child_writes = os.pipe()
    parents_ends = [parent_writes, parent_reads]
    for sibling in siblings:
        parents_ends += [sibling.requests.fileno(), sibling.replies.fileno()]
    context = multiprocessing.get_context("fork")
    process = context.Process(target=_work_after_fork, args=(child_reads, child_writes, parents_ends))
    process.start()
    os.close(child_reads)
    os.close(child_writes)

    def wait() -> int | None:
        process.join()
        return process.exitcode

    return _Worker(os.fdopen(parent_writes, "wb"), os.fdopen(parent_reads, "rb"), process.kill, wait)


class Workers:
    """A pool of workers, which starts another whenever none is idle. Several threads may call it at once.

    Args:
        forked: How many workers to start now, as copies of this process. That saves each of them many seconds of
            imports. It is safe only on Linux, and only before the process has computed with torch or started a thread.
    """

    def __init__(self, forked: int = 0) -> None:
        self._idle: list[_Worker] = []
        self._compiling: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False
        if forked:
            _prepare_process()
        for _ in range(forked):
            self._idle.append(_start_forked_worker(siblings=self._idle))
        self._all = set(self._idle)

    def is_compiling(self) -> bool:
        """Return whether some worker is compiling a kernel, which only the first run of an install has to do."""
        return bool(self._compiling)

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
        return pickle.loads(self.send(serialise(function), timeout))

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
        for worker in list(self._all):
            self._kill(worker)

    def _attempt(self, message: bytes, timeout: float | None) -> bytes:
        """Have one worker call a pickled function, and raise any error that it reports."""
        worker = self._idle_or_new_worker()
        if timeout:
            # Importing takes a new process many seconds, which must not count towards the timeout.
            self._exchange(worker, serialise(_prepare_process), timeout=None)
        reply = self._exchange(worker, message, timeout)
        self._idle.append(worker)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _exchange(self, worker: _Worker, message: bytes, timeout: float | None) -> bytes | Exception:
        """Send a worker one message, and return its reply. Raise WorkerDied if none comes."""
        start = time.monotonic()
        timer = threading.Timer(timeout or 0, worker.kill)
        try:
            if timeout:
                timer.start()
            pickle.dump(message, worker.requests)
            worker.requests.flush()
            return self._read_reply(worker)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            status = self._kill(worker)
            if timeout and time.monotonic() - start >= timeout:
                raise TimedOut(f"it was stopped at the timeout of {timeout:g} s") from None
            raise WorkerDied(f"its process ended twice, last with status {status}") from None
        finally:
            timer.cancel()
            self._compiling.discard(worker)

    def _read_reply(self, worker: _Worker) -> bytes | Exception:
        """Wait for a worker's reply. Until then it sends True when it starts to compile, and False when it stops."""
        while True:
            reply = pickle.load(worker.replies)
            if reply is True:
                self._compiling.add(worker)
            elif reply is False:
                self._compiling.discard(worker)
            else:
                return reply

    def _idle_or_new_worker(self) -> _Worker:
        """Return a worker that no other thread is using."""
        with self._lock:
            if self._closed:
                raise MachineError("The run has stopped.")
            if self._idle:
                return self._idle.pop()
            worker = _start_fresh_worker()
            self._all.add(worker)
            return worker

    def _kill(self, worker: _Worker) -> int | None:
        """End a worker, take it out of the pool, and return its exit status."""
        worker.kill()
        self._all.discard(worker)
        status = worker.wait()
        for pipe in (worker.requests, worker.replies):
            with suppress(OSError):
                pipe.close()
        return status


@cache
def _prepare_process() -> None:
    """Import what jobs need, and keep the garbage collector from walking through all of that again and again."""
    import_module("bench.protocol.jobs")
    import_module("bench.training.lightning")
    gc.freeze()


_children_of_dask_worker = Workers()


def call_in_child(message: bytes, timeout: float | None) -> bytes:
    """Run a job on a Dask worker, in a child process that ends with it. The Dask worker itself never imports torch.

    Args:
        message: A pickled function that takes no arguments.
        timeout: The seconds after which the child is killed.

    Returns:
        The function's value, pickled.
    """
    return _children_of_dask_worker.send(message, timeout)


def _work_after_fork(requests: int, replies: int, parents_ends: Iterable[int]) -> None:
    """Be a forked worker. First undo what it inherited, and set what a fresh worker gets from its environment."""
    import torch
    from threadpoolctl import threadpool_limits

    # While a copy of the parent's end of a pipe is open here, its worker would not notice that the parent is gone.
    for descriptor in parents_ends:
        os.close(descriptor)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ.update(_ONE_THREAD)
    threadpool_limits(1)
    torch.set_num_threads(1)
    for option in (_MALLOPT_MMAP_THRESHOLD, _MALLOPT_TRIM_THRESHOLD):
        ctypes.CDLL(None).mallopt(option, _KEPT_BYTES)
    _work(requests, replies)


def _work(requests_descriptor: int, replies_descriptor: int) -> None:
    """Be a worker: call each function that arrives on one pipe, and reply on the other."""
    collect_garbage_seldom()
    # The parent decides what Ctrl-C does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    # A defense's `input` reads nothing, and its `print` goes to standard error, so neither can disturb the pipes.
    requests = os.fdopen(requests_descriptor, "rb")
    replies = os.fdopen(replies_descriptor, "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(reply: bytes | Exception | bool) -> None:
        pickle.dump(reply, replies)
        replies.flush()

    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, messages), daemon=True).start()
    _report_compiling(send)
    while True:
        reply = _reply_to(messages.get())
        sys.stdout.flush()
        send(reply)


def _report_compiling(send: Callable[[bool], None]) -> None:
    """Have `send` called with True whenever Numba starts to compile, and with False when it has finished."""
    from numba.core import event

    class Reporter(event.Listener):
        depth = 0  # Compiling one function compiles those that it calls.

        def on_start(self, _: event.Event) -> None:
            self.depth += 1
            send(True)

        def on_end(self, _: event.Event) -> None:
            self.depth -= 1
            send(self.depth > 0)

    event.register("numba:compile", Reporter())


def _listen(requests: BinaryIO, messages: queue.SimpleQueue[bytes]) -> None:
    """Queue the parent's messages, and end the process as soon as the parent is gone, even in the middle of a job."""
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
        return MachineError(f"A worker could not start its job: {type(error).__name__}: {error}")


if __name__ == "__main__":
    _work(os.dup(0), os.dup(1))
