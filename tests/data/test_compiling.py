"""Processes that need the same compiled function take turns, so that only the first compiles it."""

import errno
from pathlib import Path

import pytest
from filelock import FileLock, Timeout
from numba.core import event

from bench.data.compiling import compiled


@pytest.fixture
def double(tmp_path, monkeypatch):
    """Return a function that has not been compiled yet, with an empty cache."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return compiled(lambda number: 2 * number)


def test_a_function_is_locked_while_it_compiles_and_free_afterwards(double):
    folder = Path(double.stats.cache_path)
    refusals = []

    class TryTheLock(event.Listener):
        def on_start(self, _):
            [path] = folder.glob("*.lock")
            with pytest.raises(Timeout):
                FileLock(path, timeout=0).acquire()
            refusals.append(path)

        def on_end(self, _):
            pass

    with event.install_listener("numba:compile", TryTheLock()):
        assert double(4) == 8
    [path] = refusals
    with FileLock(path, timeout=0) as lock:
        assert lock.is_locked


def test_a_file_system_without_locks_still_compiles(double, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert double(4) == 8
