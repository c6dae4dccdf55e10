"""The commands `train` and `predict`.

Each imports its machinery when it is called, because torch takes seconds to import and `--help` does not need it.
"""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bench.cli.options import Cache, DataDir, Epochs, Label, Plugins, Smiles, SuiteName, Utility
from bench.errors import InputError

_WIDEST_TEXT = 100


def train(
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The folder to write the weights to, with a card that describes the model.",
        ),
    ],
    suite: SuiteName = None,
    dataset: Annotated[str | None, Option(metavar="NAME|FILE", help="The table of molecules to train on.")] = None,
    label: Label = None,
    smiles: Smiles = None,
    utility: Utility = None,
    max_leakage: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Write the model only if its leakage is shown to be under X, for its answers and its weights and in "
            "each class or task. Leakage is the AUC of the strongest attack: 0.5 is guessing, and 1 is certainty. "
            "Without --defense, the most useful defense that meets the limit is chosen for you.",
        ),
    ] = None,
    defense: Annotated[
        str | None,
        Option(
            metavar="SPEC",
            help="The defense to train with, such as 'dp_sgd(epsilon=8)', or none.",
        ),
    ] = None,
    holdout: Annotated[
        float,
        Option(
            metavar="SHARE",
            help="The share of the molecules that the model does not train on, so that it can be measured. With 0 it "
            "trains on all of them, and gets no evidence.",
        ),
    ] = 0.2,
    evidence: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="The folder for the report on what the model leaks. By default it is the model's folder with "
            "-evidence added to the name.",
        ),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        Option(
            "--range",
            metavar="LOW:HIGH",
            help="The usual range of a label that is a number. It is published with the model, so it must not come "
            "from the secret table. Give one for each such label, in order.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="SPEC",
            help="The architecture, such as 'gin(width=128)'. The default is mlp.",
        ),
    ] = None,
    plugins: Plugins = None,
    epochs: Epochs = None,
    public: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A file of molecules that are no secret, for a defense that needs public data.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            metavar="S",
            help="A seed that makes the command repeatable, unless the defense gives differential privacy. By default "
            "the seed is random and secret.",
        ),
    ] = None,
    data_dir: DataDir = None,
    cache: Cache = None,
) -> None:
    """Train a model on a secret table, measure what it leaks, and save it with that evidence."""
    _require_flags_go_together(defense, max_leakage, holdout, evidence)

    from threadpoolctl import threadpool_limits

    from bench.deploying.holdout import hold_out, require_share
    from bench.deploying.release import plan_release
    from bench.deploying.search.command import choose_and_ship
    from bench.deploying.shipping import plan_folders, ship
    from bench.protocol.suite import load_suite
    from bench.running.machine import Machine

    flags = {
        "datasets": dataset,
        "models": model,
        "defenses": "none" if defense is None else defense,
        "plugins": plugins,
        "label": label,
        "smiles": smiles,
        "epochs": epochs,
        "utility": utility,
    }
    settings = load_suite(suite, flags)
    machine = Machine.resolve(data_dir, cache)
    require_share(holdout)
    folders = plan_folders(out.expanduser(), evidence.expanduser() if evidence else None, measured=holdout > 0)

    try:
        with threadpool_limits(1):  # as in the workers of a run
            release = plan_release(settings, machine, public.expanduser() if public else None, ranges or ())
            for note in release.notes:
                _say(note)
            if seed is not None and release.behaviour.is_private:
                _say("--seed is not used with a private defense, because anyone who knew it could remove the noise.")
            split = hold_out(release.dataset, holdout, seed, private=release.behaviour.is_private)
            if defense is None and max_leakage is not None:
                is_written = choose_and_ship(
                    release, split, folders, limit=max_leakage, share=holdout, seed=seed, say=_say
                )
            else:
                is_written = ship(release, split, folders, seed=seed, max_leakage=max_leakage, say=_say)
    except FloatingPointError as error:
        raise InputError(f"With these settings, {error}.") from None
    if not is_written:
        raise Exit(1)


def _require_flags_go_together(
    defense: str | None, max_leakage: float | None, holdout: float, evidence: Path | None
) -> None:
    """Raise an InputError if the flags of `train` do not say what to train, or contradict each other."""
    if defense is None and max_leakage is None:
        raise InputError(
            "Say how to protect the model. Give a limit, as in --max-leakage 0.65, and a defense is chosen for you. "
            "Or name one, as in --defense dropout or --defense none."
        )
    if max_leakage is not None and not 0.5 < max_leakage <= 1:
        raise InputError(f"--max-leakage is an AUC, so it must be above 0.5 and at most 1, not {max_leakage}.")
    if holdout == 0 and max_leakage is not None:
        raise InputError("--max-leakage is tested on held-out molecules, so it cannot go with --holdout 0.")
    if holdout == 0 and evidence is not None:
        raise InputError("--evidence is measured on held-out molecules, so it cannot go with --holdout 0.")


def _say(paragraph: str) -> None:
    """Print a paragraph. It is wrapped in a terminal, and stays one line in a log, where it can be searched for."""
    if sys.stdout.isatty():
        indent = "    " if paragraph.startswith(" ") else ""
        width = min(shutil.get_terminal_size().columns, _WIDEST_TEXT)
        paragraph = textwrap.fill(
            paragraph, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    print(paragraph, flush=True)


def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `leakboard train` wrote.")],
    table: Annotated[Path, Argument(metavar="FILE", help="A table with a column of SMILES.")],
    out: Annotated[
        Path,
        Option(
            metavar="FILE.csv",
            help="The file to write the table to, with the predictions added.",
        ),
    ],
    smiles: Smiles = None,
    plugins: Plugins = None,
) -> None:
    """Add a trained model's predictions to a table of molecules."""
    from bench.deploying.model import load
    from bench.deploying.predicting import predict_table

    model = load(folder, plugins or ())
    for note in predict_table(model, table.expanduser(), out.expanduser(), smiles):
        print(note)
