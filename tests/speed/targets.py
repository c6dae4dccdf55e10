"""Time whole entries, assessments and the first board beside the last release, with the leakage that each finds.

    python -m tests.speed.targets [JOB ...] [--only now|release]

The release takes about 40 minutes of one core. With `--only`, one side is timed, and the other side's figures are those
that this machine last measured.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd
import torch

from tests.speed import jobs
from tests.speed.release import RELEASE, python, sources
from tests.speed.timing import OUT, population_of, publish


def measure(names, codes):
    population = population_of("ENZYMES")
    order = torch.randperm(len(population), generator=torch.manual_seed(0)).tolist()
    with sources() as folders, tempfile.TemporaryDirectory() as scratch:
        graphs_file = Path(scratch, "graphs.pt")
        torch.save([population.data(position) for position in order], graphs_file)
        script = Path(jobs.__file__).read_text()
        for name in names:
            for code in codes:
                lines = python(folders[code], script, name, graphs_file).communicate()[0].splitlines()
                figures_file(name, code).write_text(json.dumps([json.loads(line) for line in lines]))


def figures_file(name, code):
    (OUT / "targets").mkdir(parents=True, exist_ok=True)
    return OUT / "targets" / f"{name}-{code}.json"


def figures(code):
    files = [figures_file(name, code) for name in jobs.JOBS]
    rows = [row for file in files if file.exists() for row in json.loads(file.read_text())]
    return pd.DataFrame(rows, columns=["work", "seconds", *jobs.LEAKAGES]).set_index("work")


def table():
    now = figures("now")
    release = figures(RELEASE).reindex(now.index)
    columns = {"seconds": now.seconds, "release_seconds": release.seconds, "ratio": release.seconds / now.seconds}
    for name in jobs.LEAKAGES:
        columns[name] = now[name]
        columns[f"{name}_change"] = now[name] - release[name]
    return pd.DataFrame(columns).reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"Any of {', '.join(jobs.JOBS)}. By default, all.")
    parser.add_argument("--only", choices=["now", "release"])
    arguments = parser.parse_args()
    sides = {"release": [RELEASE], "now": ["now"], None: [RELEASE, "now"]}[arguments.only]
    measure(arguments.jobs or jobs.JOBS, sides)
    publish("targets", table())
