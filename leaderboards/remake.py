"""Make the published boards again, or publish those that are finished. `make remake` and `make publish` run this.

python leaderboards/remake.py run DRAFTS [SUITE ...]
python leaderboards/remake.py publish DRAFTS [SUITE ...]

Each suite's draft is the folder of its name in DRAFTS. `run` may be stopped in any way, and goes on from the draft.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from bench.cli.boards import report
from bench.errors import InputError, MachineError
from bench.protocol.suite import load_suite
from bench.running.machine import Machine
from bench.tuning.boards import make_board, publish_board

SUITES = ("paper", "ablations", "core", "defenses", "molecules")
"""The published boards, in the order in which they are made. `ablations` finds the models of `paper` in the store."""


def main(arguments: list[str]) -> int:
    """Do what the arguments say, and return the exit status: 1 if an entry failed, and otherwise 0."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["run", "publish"])
    parser.add_argument("drafts", type=Path, help="the folder that holds the drafts")
    parser.add_argument("suites", nargs="*", default=SUITES, help="the boards' suites; by default, all")
    parser.add_argument("--boards", type=Path, default=Path(__file__).parent, help="the folder of published boards")
    parser.add_argument("--jobs", type=int, help="the number of worker processes; by default, one for each core")
    options = parser.parse_args(arguments)
    suites = [load_suite(name, {}) for name in options.suites]
    machine = Machine.resolve(jobs=options.jobs)
    say = partial(print, flush=True)

    if options.step == "publish":
        for suite in suites:
            for note in publish_board(suite, options.drafts / suite.name, options.boards / suite.name, machine):
                say(note)
        report(options.boards)
        return 0

    status = 0
    with machine.started(fork=True) as started:
        for suite in suites:
            draft = options.drafts / suite.name
            failed = make_board(suite, draft, started, say)
            if failed:
                say(f"{suite.name}: {len(failed)} entries failed. The tracebacks are in {draft / 'run.log'}.")
                status = 1
            else:
                say(f"{suite.name}: finished.")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (InputError, MachineError) as error:
        sys.exit(f"Error: {error}")
