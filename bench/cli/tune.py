"""The subcommand `tune`. Its docstring is its help text."""

import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    suite_settings,
)

if TYPE_CHECKING:
    from bench.tuning.tune import TuningPreview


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
    for_utility_at: Annotated[
        list[str] | None,
        Option(
            metavar="PARAMETER",
            help="Where a SPEC fixes this parameter, as 'dp_sgd(epsilon=8)' fixes epsilon, choose the one setting of "
            "its other parameters that has most utility.",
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

    Each defense is tried at its defaults, and at settings that are drawn from its ranges. A range is widened if the
    best setting is at its edge. Three good settings are written as a suite, which `leakboard run FILE.toml` then
    measures. The search uses another seed than that run, so a setting gains nothing there by having been lucky here.
    """
    settings = suite_settings(locals())
    # Workers may start as copies of this process only if nothing has used torch in it.
    may_fork = "torch" not in sys.modules

    from bench.cli.terminal import WIDTH
    from bench.errors import InputError
    from bench.protocol.suite import load_suite
    from bench.running.machine import Machine
    from bench.tuning import tune as tuning

    if suite and attacks:
        raise InputError(
            "--attack cannot be given with a suite, because the trials use the suite's attacks. "
            "Give --attack to `leakboard run` afterwards."
        )
    machine = Machine.resolve(data_dir, cache, device, jobs, scheduler, timeout)
    loaded = load_suite(suite, settings)
    flags = {"trials": trials, "for_utility_at": for_utility_at}
    budget = loaded.tuning.model_copy(update={key: value for key, value in flags.items() if value})
    loaded = replace(loaded, tuning=budget)
    with machine.started(fork=may_fork) as started:
        if dry_run:
            _show_preview(tuning.dry_run(loaded, started))
            return
        messages, each_has_a_setting = tuning.tune(loaded, started, out.expanduser())
    for message in messages:
        print(textwrap.fill(message, WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False))
    raise typer.Exit(0 if each_has_a_setting else 1)


def _show_preview(preview: "TuningPreview") -> None:
    """Print each search that a tuning would make, and how long all of them would take."""
    from bench.cli.listing import format_duration
    from bench.cli.terminal import show_table

    print(*preview.notes, sep="\n")
    rows = [[cost.workload, cost.searched, str(cost.trials), format_duration(cost.seconds)] for cost in preview.costs]
    show_table(
        "Searches", [("Workload", True), ("Searched", True), ("Trials", False), ("Time on one core", False)], rows
    )
    trial_count = sum(cost.trials for cost in preview.costs)
    duration = format_duration(preview.total_seconds)
    print(f"\nBy a short timing, these {trial_count} trials take about {duration} from scratch. Nothing was saved.")
