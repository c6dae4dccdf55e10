"""The subcommands and their flags."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bench.version import __version__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Spec = Annotated[str, Argument(help="A defense, such as dropout or 'dp_sgd(epsilon=8)'.", metavar="SPEC")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="A file of defenses or attacks. Repeatable.")
]
Epochs = Annotated[int | None, Option(metavar="E", help="Epochs of the base recipe.")]
Seed = Annotated[int | None, Option(metavar="S", help="The seed of splits, weights and noise.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="Where datasets are. Default: LEAKBOARD_DATA.")]
Cache = Annotated[
    Path | None, Option(metavar="DIR", help="Downloads and the store. Default: LEAKBOARD_CACHE, or ~/.cache/leakboard.")
]
Device = Annotated[str, Option(metavar="cpu|cuda|auto", help="Where models run.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"leakboard {__version__}")
        raise typer.Exit


@app.callback()
def leakboard(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Benchmark defenses against membership inference on graph classifiers. Without arguments, runs the suite quick."""


@app.command()
def run(
    suite: Annotated[str | None, Argument(help="A built-in suite's name, or a TOML file. Flags override it.")] = None,
    datasets: Annotated[list[str] | None, Option("--dataset", metavar="NAME|PATH", help="Repeatable.")] = None,
    models: Annotated[list[str] | None, Option("--model", metavar="gcn|gat|sage|gin", help="Repeatable.")] = None,
    defenses: Annotated[
        list[str] | None, Option("--defense", metavar="SPEC", help="Repeatable. none always runs.")
    ] = None,
    attacks: Annotated[
        list[str] | None, Option("--attack", metavar="SPEC", help="Repeatable. Adds to a suite's attacks.")
    ] = None,
    plugins: Plugins = None,
    rounds: Annotated[int | None, Option(metavar="R", help="Four models each. Reference attacks need three.")] = None,
    train_size: Annotated[int | None, Option(metavar="K", help="Members of each model.")] = None,
    epochs: Epochs = None,
    seed: Seed = None,
    data_dir: DataDir = None,
    cache: Cache = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: leaderboards/local/SUITE.")] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Worker processes, or 0 for none. Default: one a core.")
    ] = None,
    device: Device = "cpu",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the input and show the plan. Train nothing.")] = False,
) -> None:
    """Train under each defense, attack, and write the leaderboard."""
    from bench.cli import terminal
    from bench.running import api
    from bench.running.suite import load_suite

    named = {"datasets": datasets, "models": models, "defenses": defenses, "attacks": attacks, "plugins": plugins}
    loaded = load_suite(suite, named | {"rounds": rounds, "train_size": train_size, "epochs": epochs, "seed": seed})
    machine = api.Machine.resolve(data_dir, cache, device, jobs, scheduler)
    if dry_run:
        return terminal.show_plan(*api.dry_run(loaded, machine))
    out = (out or Path("leaderboards", "local", loaded.name)).expanduser()
    board = api.execute(loaded, machine, out).leaderboard
    terminal.show_board(board, out)
    if failed := board["flags"].str.contains("failed").sum():
        print(f"{failed} of {len(board)} cells failed. The tracebacks are in {out / 'run.log'}.")
        raise typer.Exit(1)


@app.command("list")
def list_(plugins: Plugins = None, data_dir: DataDir = None, cache: Cache = None) -> None:
    """Show the datasets, models, defenses, attacks and suites, with their parameters."""
    from bench.cli.terminal import show_choices
    from bench.plugins.registry import Registry
    from bench.running.api import Machine

    show_choices(Registry(plugins or ()), Machine.resolve(data_dir, cache))


@app.command()
def new(name: Annotated[str, Argument(help="The defense's name, such as my_idea.")]) -> None:
    """Write NAME.py, a working defense to edit."""
    from bench.plugins.template import write_template

    path = write_template(name)
    print(f"Wrote {path}. Edit it, then:")
    print(f"  leakboard check {path.stem} --plugin {path}")
    print(f"  leakboard run quick --plugin {path} --defense {path.stem}")


@app.command()
def check(spec: Spec, plugins: Plugins = None) -> None:
    """Check that a defense trains on all models, repeats from its seed, spares its input and serves valid answers."""
    from bench.checking.conformance import check_spec

    passed = True
    for finding in check_spec(spec, plugins or ()):
        print(finding, flush=True)
        passed &= not finding.problem
    raise typer.Exit(0 if passed else 1)


@app.command()
def audit(
    spec: Spec,
    epsilon: Annotated[float | None, Option(metavar="E", help="A claim to test. Default: the defense's own.")] = None,
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="The graphs to make canaries from.")] = "DIGITS",
    model: Annotated[str, Option(metavar="gcn|gat|sage|gin", help="The architecture.")] = "gcn",
    plugins: Plugins = None,
    epochs: Epochs = None,
    seed: Seed = None,
    data_dir: DataDir = None,
    cache: Cache = None,
    device: Device = "cpu",
) -> None:
    """Give a 95% lower bound on a defense's epsilon. Exits with 1 if that refutes the claim."""
    from bench.checking.audit import audit_suite
    from bench.running.api import Machine
    from bench.running.suite import load_suite

    settings = {"datasets": [dataset], "models": [model], "plugins": plugins, "epochs": epochs, "seed": seed}
    passed = True
    for outcome in audit_suite(spec, load_suite(None, settings), Machine.resolve(data_dir, cache, device), epsilon):
        print(outcome, flush=True)
        passed &= outcome.passed
    raise typer.Exit(0 if passed else 1)


@app.command()
def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Output folders of runs.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the merged board goes.")],
) -> None:
    """Rank the entries of several boards together, without running them again."""
    from bench.cli.terminal import show_board
    from bench.files import require_writable
    from bench.results import merging
    from bench.results.output import write_output
    from bench.results.reading import read_results

    results, notes = merging.merge({str(folder): read_results(folder) for folder in folders})
    require_writable(out, "the output folder")
    write_output(results, out)
    for note in notes:
        print(note)
    show_board(results.leaderboard, out)


@app.command()
def report(folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run.")]) -> None:
    """Draw the report, the figures and the Markdown and LaTeX tables again from the CSV files."""
    from bench.files import require_writable
    from bench.results.output import redraw
    from bench.results.reading import read_results

    results = read_results(folder)
    require_writable(folder, "the output folder")
    redraw(results, folder)
    print(f"Wrote {folder / 'report.html'}.")
