"""The `leakboard` command.

`commands` lists the subcommands, and `options` has the flags that they share. The subcommands are in `run`, `tune`,
`submit`, `assess`, `deploy`, `defenses` and `boards`. `terminal` and `listing` print their tables.

Terms:
    entry: One setting of a defense on one dataset and model. It is one row of a leaderboard, or *board*.
    SPEC: A name with any parameters in brackets, such as `dropout(p=0.5)`.
    suite: The datasets, models, defenses and attacks of a run.

Each subcommand imports what it needs only when it runs, so that `--help` does not wait for torch or pandas to load.
"""

import signal
import sys
from typing import NoReturn

from bench.cli.commands import app
from bench.errors import InputError, MachineError
from bench.garbage import collect_garbage_seldom

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """The process was told to stop. The only argument is the number of the signal.

    It is neither KeyboardInterrupt nor SystemExit, because libraries catch those and turn them into other statuses.
    """


def main() -> None:
    """Run the subcommand that the process's arguments name. Without arguments, run the suite `quick`.

    Raises:
        SystemExit: Always. The status is 0 for success, 1 if something failed, 2 for bad input, and 128 plus the
            number of the signal after an interruption.
    """
    collect_garbage_seldom()
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, _raise_interrupted)
    try:
        app(sys.argv[1:] or ["run", "quick"], prog_name="leakboard")
    except (InputError, MachineError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Interrupted as interruption:
        print("Interrupted. A run or a tuning goes on from here if you give the same command.", file=sys.stderr)
        [signal_number] = interruption.args
        sys.exit(128 + signal_number)


def _raise_interrupted(signal_number: int, frame: object) -> NoReturn:
    """Handle the first signal by an exception, so that work is saved. A second signal ends the process at once."""
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_DFL)
    raise Interrupted(signal_number)
