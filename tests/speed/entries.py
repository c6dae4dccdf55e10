"""Whole entries, in core-seconds, against the first release. It is taken from the history of the checkout."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pandas as pd

from tests.speed.timing import publish

ROOT, RELEASE = Path(__file__).parents[2], "399499e"
SHADOW = ["gap", "glo_mia", "confidence", "loss", "mentr", "shadow_classifier"]
ELEVEN = [*SHADOW, "lira", "lira(online=False)", "rmia", "calibrated_glo", "combined"]
ENTRIES = {
    "none": {"rounds": 5, "attacks": ELEVEN},
    "selena": {"attacks": SHADOW, "epochs": 300},
    "randomized_smoothing": {"attacks": SHADOW, "epochs": 300},
}
"""The two costly ones are cut down, or this would take hours."""
SCRIPT = """
import json, sys, time
import bench
name, settings = json.loads(sys.argv[1])
settings |= {"datasets": ["ENZYMES"], "jobs": 0, "cache": sys.argv[2]}
brief = {"rounds": 1, "epochs": 1, "train_size": 10, "attacks": ["glo_mia(perturbations=2, scaler=1)"]}
bench.run(**settings | (brief if name == "none" else {}))  # compiles, and stores the `none` that every run has
start = time.process_time()
row = bench.run(defenses=[name], **settings).leaderboard.set_index("defense").loc[name]
done = time.process_time()
if name == "none":  # what the other default attacks add
    bench.run(**{key: value for key, value in settings.items() if key != "attacks"})
print(json.dumps([done - start, time.process_time() - done, row.test_acc, row.leakage, row.leakage_hi - row.leakage]))
"""


def entry(source, name):
    malloc = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**30))  # as in a worker
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-P", "-c", SCRIPT, json.dumps([name, ENTRIES[name]]), cache]
        environment = os.environ | malloc | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as released, ThreadPoolExecutor(2) as pool:
        archive = subprocess.check_output(["git", "archive", RELEASE, "bench", "defenses"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        sources = {RELEASE: released, "now": ROOT}
        jobs = {(name, code): pool.submit(entry, sources[code], name) for name, code in product(ENTRIES, sources)}
        rows = [(*key, *job.result()) for key, job in jobs.items()]
    frame = pd.DataFrame(rows, columns=["entry", "code", "seconds", "added", "test_acc", "leakage", "half_interval"])
    publish("entries", frame.assign(ratio=frame.groupby("entry").seconds.transform("first") / frame.seconds))
