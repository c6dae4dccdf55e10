"""The subcommands for writing a defense: `new`, `check` and `audit`. Their docstrings are their help texts."""

import math
import traceback
from typing import Annotated

import typer
from typer import Argument, Option

from bench.cli.options import Cache, DataDir, Device, Epochs, Label, Plugins, Seed, Smiles, Spec
from bench.errors import InputError


def new(name: Annotated[str, Argument(help="The name of the new defense, such as my_idea.")]) -> None:
    """Start a defense of your own.

    This writes NAME.py in the current folder, with a working defense for you to edit. It never overwrites a file.
    """
    from bench.plugins.template import write_template

    path = write_template(name)
    print(f"Wrote {path}. Edit it, then:")
    print(f"  leakboard check {path.stem} --plugin {path}")
    print(f"  leakboard run quick --plugin {path} --defense {path.stem}")


def check(
    spec: Spec,
    plugins: Plugins = None,
    dataset: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="The dataset to check on. By default, built-in digits and molecules are used.",
        ),
    ] = None,
    label: Label = None,
    smiles: Smiles = None,
    data_dir: DataDir = None,
    cache: Cache = None,
) -> None:
    """Check a defense for common mistakes.

    The defense is trained briefly with every architecture. It must give the same model again from the same seed,
    leave the graphs that it is given unchanged, and use no labels but those of its training set. The exit status is
    1 if a check fails.
    """
    from threadpoolctl import threadpool_limits

    from bench.checks.command import check_spec
    from bench.protocol.datasets import load_datasets
    from bench.protocol.suite import Settings
    from bench.running.machine import Machine

    machine = Machine.resolve(data_dir, cache)
    graphs = None
    if dataset:
        settings = Settings(datasets=[dataset], label=label, smiles=smiles)
        [datasets_by_name] = load_datasets([settings], machine.data_dir, machine.cache)
        [loaded] = datasets_by_name.values()
        graphs = loaded.dataset

    passed = True
    # A run's workers have one thread each, and the number of threads can change a result.
    with threadpool_limits(1):
        for finding in check_spec(spec, plugins or (), graphs):
            print(finding, flush=True)
            if finding.problem:
                passed = False
    raise typer.Exit(0 if passed else 1)


def audit(
    spec: Spec,
    epsilon: Annotated[
        float | None,
        Option(
            metavar="E",
            help="The epsilon to test. By default it is the one that the defense claims.",
        ),
    ] = None,
    dataset: Annotated[
        str, Option(metavar="NAME|PATH", help="The dataset from which the canaries are made.")
    ] = "DIGITS",
    label: Label = None,
    smiles: Smiles = None,
    model: Annotated[str, Option(metavar="SPEC", help="The architecture to train.")] = "gcn",
    plugins: Plugins = None,
    epochs: Epochs = None,
    seed: Seed = None,
    data_dir: DataDir = None,
    cache: Cache = None,
    device: Device = "cpu",
) -> None:
    """Test a defense's claim to differential privacy.

    Epsilon measures that privacy, and smaller is stronger. This trains one model on canaries, which are graphs made to
    be easy to remember. A coin gives each canary one of two labels, and an attack then guesses the coins. Right guesses
    give a lower bound on epsilon, at 95% confidence. The exit status is 1 if the bound refutes the claim, or if the
    defense fails.
    """
    from threadpoolctl import threadpool_limits

    from bench.checks.audit import audit as audit_stack
    from bench.plugins.registry import Registry, label_of
    from bench.protocol.suite import load_suite
    from bench.running.machine import Machine

    if epsilon is not None and not 0 <= epsilon < math.inf:
        raise InputError(f"--epsilon must be a finite number that is 0 or more, but it is {epsilon}.")
    settings = {
        "datasets": [dataset],
        "label": label,
        "smiles": smiles,
        "models": [model],
        "plugins": plugins,
        "epochs": epochs,
        "seed": seed,
    }
    stacks = Registry(plugins or ()).stacks(spec)
    # The plan is made only for its graphs and for the recipe of its undefended model.
    plan = Machine.resolve(data_dir, cache, device).plan(load_suite(None, settings))
    undefended = plan.cells[0]
    workload = undefended.workload

    passed = True
    for stack in stacks:
        try:
            with threadpool_limits(1):
                recipe = undefended.targets("clean")[0].recipe()
                outcome = audit_stack(stack, workload.population, recipe, workload.device, epsilon)
        except InputError:
            raise
        except Exception:
            print(f"{label_of(stack)} failed, so there is no bound:\n{traceback.format_exc()}", flush=True)
            passed = False
        else:
            print(outcome, flush=True)
            passed = passed and outcome.passed
    raise typer.Exit(0 if passed else 1)
