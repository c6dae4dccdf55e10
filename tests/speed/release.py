"""The last release, from the history of the checkout, to run beside today's code."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT, RELEASE = Path(__file__).parents[2], "adffe07"


@contextmanager
def sources():
    """The folder of each code, by its name."""
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE, "bench", "defenses"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        yield {RELEASE: released, "now": ROOT}


def python(source, script, *arguments):
    """A process that runs the script with this code, set up as a run's workers are."""
    malloc = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**30))
    environment = os.environ | malloc | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", script, *arguments]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
