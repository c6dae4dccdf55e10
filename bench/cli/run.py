"""The subcommands `run` and `list`. Their docstrings are their help texts."""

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
)


def run(
    suite: SuiteName = None,
    datasets: Datasets = None,
    label: Label = None,
    smiles: Smiles = None,
    features: Features = None,
    models: Models = None,
    defenses: Annotated[
        list[str] | None, Option("--defense", metavar="SPEC", help="Repeatable. none always runs.")
    ] = None,
    attacks: Annotated[
        list[str] | None, Option("--attack", metavar="SPEC", help="Repeatable. Adds to a suite's attacks.")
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
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: leaderboards/local/SUITE.")] = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    update: Annotated[
        bool, Option("--update", help="Run only what the board in --out lacks or has stale, and merge each entry in.")
    ] = False,
    structures: Structures = False,
    dry_run: DryRun = False,
) -> None:
    """Train under each defense, attack, and write the leaderboard."""
    from bench.cli import listing, terminal
    from bench.protocol.suite import load_suite
    from bench.running import api

    settings = {
        "datasets": datasets,
        "models": models,
        "defenses": defenses,
        "attacks": attacks,
        "plugins": plugins,
        "label": label,
        "smiles": smiles,
        "features": features,
        "train_size": train_size,
        "public": public,
        "rounds": rounds,
        "epochs": epochs,
        "seed": seed,
        "utility": utility,
        "judged": judged,
    }
    loaded = load_suite(suite, settings)
    machine = api.Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    out = (out or Path("leaderboards", "local", loaded.name)).expanduser()
    if dry_run:
        listing.show_plan(api.dry_run(loaded, machine, out, update))
        return
    results, failed = api.execute(loaded, machine, out, update=update, structures=structures)
    terminal.show_board(results, out)
    if failed:
        kept = " Their earlier rows, if any, stand." if update else ""
        print(f"{failed} of {len(results.records)} cells failed.{kept} The tracebacks are in {out / 'run.log'}.")
        raise typer.Exit(1)


def list_(plugins: Plugins = None, data_dir: DataDir = None, cache: Cache = None) -> None:
    """Show the datasets, models, defenses, attacks and suites, with their parameters."""
    from bench.cli.listing import show_choices
    from bench.plugins.registry import Registry
    from bench.running.api import Machine

    show_choices(Registry(plugins or ()), Machine.resolve(data_dir, cache))
