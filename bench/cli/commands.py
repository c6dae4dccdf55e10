"""The application that Typer runs, with the list of its subcommands. A subcommand's docstring is its help text."""

from typing import Annotated

import typer
from typer import Option

from bench.cli import assess, boards, defenses, deploy, run, submit, tune
from bench.version import __version__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(is_requested: bool) -> None:
    """Print the version and end the process, if `--version` was given."""
    if is_requested:
        print(f"leakboard {__version__}")
        raise typer.Exit


@app.callback()
def leakboard(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Benchmark defenses against membership inference on graph models.

    A membership inference attack tries to tell whether a graph, such as a molecule, was in a model's training set.
    Leakboard trains models under each defense, attacks them, and ranks the defenses by how much still leaks.

    Without arguments, it runs a small benchmark, as `leakboard run quick` does. For the options of a command, run
    `leakboard COMMAND --help`.
    """


app.command()(run.run)
app.command("list")(run.list_)
app.command()(tune.tune)
app.command()(submit.submit)
app.command()(boards.compare)
app.command()(assess.assess)
app.command()(deploy.train)
app.command()(deploy.predict)
app.command()(defenses.new)
app.command()(defenses.check)
app.command()(defenses.audit)
app.command()(boards.merge)
app.command()(boards.report)
