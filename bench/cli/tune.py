"""The subcommand `tune`. Its docstring is its help text."""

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
    SuiteName,
    Timeout,
    TrainSize,
    Utility,
)


def tune(
    suite: SuiteName = None,
    defenses: Annotated[
        list[str] | None,
        Option(
            "--defense",
            metavar="SPEC",
            help="A defense to tune, such as dropout. To search a range of your own, write it as "
            "'dropout(p=linear(0.1, 0.9))' or 'weight_decay(strength=log(1e-4, 1))'. Repeat it for several.",
        ),
    ] = None,
    trials: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="The number of settings to try for each defense. The default is the suite's number, or else 8 for "
            "each parameter that is tuned, up to 24.",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE.toml", help="The file to write the tuned suite to.")] = Path(
        "tuned.toml"
    ),
    datasets: Datasets = None,
    label: Label = None,
    smiles: Smiles = None,
    features: Features = None,
    models: Models = None,
    attacks: Annotated[
        list[str] | None,
        Option(
            "--attack",
            metavar="SPEC",
            help="An attack by which to judge the settings, if you give no suite. Repeat it for several.",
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
    jobs: Jobs = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    timeout: Timeout = None,
    dry_run: DryRun = False,
) -> None:
    """Search for the best settings of each defense.

    Each defense is tried with settings that are drawn from its ranges. Its three best are written as a suite, which
    `leakboard run FILE.toml` then measures. The search uses another seed than that run, so a setting gains nothing
    there by having been lucky here.
    """
    # Workers may start as copies of this process only if nothing has used torch in it.
    may_fork = "torch" not in sys.modules

    from bench.cli.listing import show_plan
    from bench.errors import InputError
    from bench.protocol.suite import load_suite
    from bench.running.machine import Machine
    from bench.tuning import tune as tuning

    if suite and attacks:
        raise InputError(
            "--attack cannot be given with a suite, because the trials use the suite's attacks. "
            "Give --attack to `leakboard run` afterwards."
        )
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
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    loaded_suite = load_suite(suite, settings)
    with machine.started(fork=may_fork) as started:
        if dry_run:
            show_plan(tuning.dry_run(loaded_suite, trials, started))
            return
        messages, each_has_a_setting = tuning.tune(loaded_suite, trials, started, out.expanduser())
    print(*messages, sep="\n")
    raise typer.Exit(0 if each_has_a_setting else 1)
