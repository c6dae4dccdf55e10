"""The subcommands `run` and `list`. Their docstrings are their help texts."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bench.cli.options import (
    Cache,
    DataDir,
    Datasets,
    Device,
    DryRun,
    Epochs,
    Features,
    Jobs,
    Judged,
    Label,
    Models,
    Plugins,
    Public,
    Rounds,
    Scheduler,
    Seed,
    Smiles,
    Structures,
    SuiteName,
    Timeout,
    TrainSize,
    Utility,
    suite_settings,
)


def run(
    suite: SuiteName = None,
    datasets: Datasets = None,
    label: Label = None,
    smiles: Smiles = None,
    features: Features = None,
    models: Models = None,
    defenses: Annotated[
        list[str] | None,
        Option(
            "--defense",
            metavar="SPEC",
            help="A defense, with any parameters in brackets, such as 'dropout(p=0.3)'. Repeat it for several. "
            "The undefended model, which is called none, always runs too.",
        ),
    ] = None,
    attacks: Annotated[
        list[str] | None,
        Option(
            "--attack",
            metavar="SPEC",
            help="An attack, such as 'rmia(gamma=2)'. Repeat it for several. With a suite, it runs as well as the "
            "suite's attacks.",
        ),
    ] = None,
    plugins: Plugins = None,
    rounds: Rounds = None,
    train_size: TrainSize = None,
    epochs: Epochs = None,
    seed: Seed = None,
    utility: Utility = None,
    judged: Judged = None,
    public: Public = None,
    data_dir: DataDir = None,
    cache: Cache = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="The folder to write the results to. The default is leaderboards/local/SUITE.",
        ),
    ] = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    update: Annotated[
        bool,
        Option(
            "--update",
            help="Add to the leaderboard in --out. Only the entries that are missing or out of date are run.",
        ),
    ] = False,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="METHOD",
            help="Run only the suite's entries of this method, such as dp_sgd or 'pretrain + dp_sgd', and the "
            "undefended model. They keep the settings that the suite gives them. Repeat it for several.",
        ),
    ] = None,
    structures: Structures = False,
    dry_run: DryRun = False,
) -> None:
    """Measure defenses, and write their leaderboard.

    Models are trained under each defense, and then attacked. The leaderboard gives each defense's utility, which is
    how well its models predict, and its leakage, which is the AUC with which the strongest attack tells their training
    graphs from other graphs. A leakage of 0.5 is guessing, and 1 is certainty.
    """
    settings = suite_settings(locals())
    # Workers may start as copies of this process only if nothing has used torch in it.
    may_fork = "torch" not in sys.modules

    from bench.cli import listing, terminal
    from bench.protocol.suite import load_suite
    from bench.running import api, preview
    from bench.running.machine import Machine

    loaded = load_suite(suite, settings, only or ())
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    out = (out or Path("leaderboards", "local", loaded.name)).expanduser()
    with machine.started(fork=may_fork) as started:
        if dry_run:
            listing.show_plan(preview.dry_run(loaded, started, out, update))
            return
        results, failed, methods = api.execute(loaded, started, out, update=update, structures=structures)
    terminal.show_board(results, out, methods if update else ())
    if failed:
        kept = " Their earlier rows, if any, stand." if update else ""
        terminal.show_paragraph(
            f"{failed} of {len(results.records)} entries failed.{kept} The tracebacks are in {out / 'run.log'}."
        )
        raise typer.Exit(1)


def list_(plugins: Plugins = None, data_dir: DataDir = None, cache: Cache = None) -> None:
    """Show the datasets, models, defenses, attacks and suites, with their parameters."""
    from bench.cli.listing import show_choices
    from bench.plugins.registry import Registry
    from bench.running.machine import Machine

    show_choices(Registry(plugins or ()), Machine.resolve(data_dir, cache))
