"""The subcommand `submit`. Its docstring is its help text."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli.options import Cache, DataDir, Device, Jobs, Scheduler, Timeout


def submit(
    name: Annotated[str, Argument(metavar="NAME", help="The name of a defense whose file is in the folder defenses.")],
    suite: Annotated[
        str, Option("--suite", metavar="SUITE", help="The suite of the board to join: its name or its TOML file.")
    ] = "defenses",
    board: Annotated[
        Path | None, Option(metavar="DIR", help="The folder of that board. The default is leaderboards/SUITE.")
    ] = None,
    attacks: Annotated[
        list[str] | None,
        Option(
            "--attack",
            metavar="SPEC",
            help="An attack that aims at your defense, to run as well as the board's. Repeat it for several.",
        ),
    ] = None,
    data_dir: DataDir = None,
    cache: Cache = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    timeout: Timeout = None,
) -> None:
    """Add your defense to a published leaderboard.

    It is tuned as the other defenses were, its three chosen settings are measured on every dataset and model of the
    board, and its rank is printed. Run this in a clone of the repository, and open a pull request with what changed.
    """
    # Workers may start as copies of this process only if nothing has used torch in it.
    may_fork = "torch" not in sys.modules

    from bench.cli import boards, terminal
    from bench.protocol.suite import load_suite
    from bench.report.index import INDEX
    from bench.running.machine import Machine
    from bench.tuning import submission

    loaded = replace(load_suite(suite, {}), extra_attacks=tuple(attacks or ()))
    board = (board or Path("leaderboards", loaded.name)).expanduser()
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    with machine.started(fork=may_fork) as started:
        method, results, tuning_file = submission.submit(name, loaded, board, started, print)
    if tuning_file:
        print(f"Wrote {os.path.relpath(tuning_file)}, which has every trial.")
    if (board.parent / INDEX).exists():
        boards.write_index(board.parent, {board.name: results})
    terminal.show_board(results, board, newcomers=[method])
