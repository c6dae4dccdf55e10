"""The shell commands with which a reader can measure a board again, or one of its methods."""

import shlex
from collections.abc import Sequence

from bench.results.board import Results
from bench.results.names import method_of

_PYTHON_CALL = "bench."


def board_command(results: Results) -> str:
    """Return the command that makes a board again, or "" if its records name none."""
    return _in_one_folder(results.about["commands"])


def method_command(method: str, results: Results) -> str:
    """Return the command that measures one method of a board again beside the undefended model, or "" without one."""
    commands = []
    for record in results.records:
        command = record.about.get("command")
        if not command or method_of(record.entry["defense"]) != method:
            continue
        if command.startswith(_PYTHON_CALL):
            commands.append(f"{command.removesuffix(')')}, only={method!r})")
        else:
            commands.append(f"{command} --only {shlex.quote(method)}")
    return _in_one_folder(list(dict.fromkeys(commands)))


def _in_one_folder(commands: Sequence[str]) -> str:
    """Join the runs that a board came from into one shell command, in which each adds its entries to one folder."""
    if len(commands) == 1:
        return commands[0]
    shell_steps = []
    python_steps = []
    for command in commands:
        if command.startswith(_PYTHON_CALL):
            call = f"{command.removesuffix(')')}, update=True, out='board')"
            python_steps.append(shlex.join(["python", "-c", f"import bench; {call}"]))
        else:
            shell_steps.append(f"{command} --update --out board")
    return " &&\n".join(shell_steps + python_steps)
