"""`tune`."""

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
    SuiteName,
    Timeout,
    TrainSize,
    Utility,
)


def tune(
    suite: SuiteName = None,
    defenses: Annotated[
        list[str] | None, Option("--defense", metavar="SPEC", help="Such as 'dropout(p=linear(0.1, 0.9))'. Repeatable.")
    ] = None,
    trials: Annotated[
        int | None, Option(metavar="N", min=1, help="For each method. Default: the suite's, or 8 a parameter up to 24.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE.toml", help="The suite to write.")] = Path("tuned.toml"),
    datasets: Datasets = None,
    label: Label = None,
    smiles: Smiles = None,
    features: Features = None,
    models: Models = None,
    attacks: Annotated[
        list[str] | None, Option("--attack", metavar="SPEC", help="Without a suite: the attacks. Repeatable.")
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
    jobs: Jobs = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    dry_run: DryRun = False,
) -> None:
    """Give each defense its trials on another seed, and write its three best settings as a suite."""
    from bench.cli.listing import show_plan
    from bench.errors import InputError
    from bench.protocol.suite import load_suite
    from bench.running import api
    from bench.tuning import tune as tuning

    if suite and attacks:
        raise InputError("Trials use the suite's attacks. Give --attack to `leakboard run` afterwards.")
    named = {"datasets": datasets, "models": models, "defenses": defenses, "attacks": attacks, "plugins": plugins}
    data = {"label": label, "smiles": smiles, "features": features, "train_size": train_size, "public": public}
    protocol = {"rounds": rounds, "epochs": epochs, "seed": seed, "utility": utility, "judged": judged}
    machine = api.Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    loaded = load_suite(suite, {**named, **data, **protocol})
    if dry_run:
        return show_plan(tuning.dry_run(loaded, trials, machine))
    said, whole = tuning.tune(loaded, trials, machine, out.expanduser())
    print(*said, sep="\n")
    raise typer.Exit(0 if whole else 1)
