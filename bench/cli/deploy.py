"""The commands `train` and `predict`.

Each imports its machinery when it is called, because torch takes seconds to import and `--help` does not need it.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bench.cli.options import Cache, DataDir, Epochs, Label, Plugins, Smiles, SuiteName, Utility
from bench.errors import InputError

if TYPE_CHECKING:
    from bench.deploying.card import Card


def train(
    defense: Annotated[
        str,
        Option(
            metavar="SPEC",
            help="The defense to train with, such as 'dp_sgd(epsilon=8)', or none.",
        ),
    ],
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
            help="The architecture, such as 'gin(width=128)'. The default is gine.",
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
            help="A seed that makes training repeatable, unless the defense gives differential privacy. By default "
            "the seed is random and secret.",
        ),
    ] = None,
    data_dir: DataDir = None,
    cache: Cache = None,
) -> None:
    """Train one defended model on all rows of a table, and save it."""
    from threadpoolctl import threadpool_limits

    from bench.deploying import training
    from bench.deploying.model_folder import require_model_folder, save_model
    from bench.deploying.release import plan_release
    from bench.plugins.registry import label_of
    from bench.protocol.suite import load_suite
    from bench.running.machine import Machine

    flags = {
        "datasets": dataset,
        "models": model,
        "defenses": defense,
        "plugins": plugins,
        "label": label,
        "smiles": smiles,
        "epochs": epochs,
        "utility": utility,
    }
    settings = load_suite(suite, flags)
    machine = Machine.resolve(data_dir, cache)
    out = out.expanduser()
    require_model_folder(out)

    try:
        with threadpool_limits(1):  # as in the workers of a run
            release = plan_release(settings, machine, public.expanduser() if public else None, ranges or ())
            for note in release.notes:
                print(note)
            if seed is not None and release.behaviour.is_private:
                print("--seed is not used with a private defense, because anyone who knew it could remove the noise.")
            member_count = len(release.recipe.graphs)
            print(
                f"Training {release.card.model} with {label_of(release.stack)} on {member_count:,} molecules.",
                flush=True,
            )
            card, weights = training.train(release, seed)
    except FloatingPointError as error:
        raise InputError(f"With these settings, {error}.") from None

    kept_in = save_model(out, card, weights)
    if kept_in is not None:
        print(f"What was in {out} before is kept in {kept_in}. Do not hand that folder on with this one.")
    _print_what_the_weights_give_away(out, card, release.behaviour.fits_last_layer_alone)


def _print_what_the_weights_give_away(out: Path, card: "Card", last_layer_alone: bool) -> None:
    privacy = card.privacy
    if privacy is None:
        print("No epsilon holds for this model.")
    else:
        print(f"Epsilon is {privacy.epsilon} at delta {privacy.delta:g}, for {privacy.unit}.")
        print(f"Taken as public: {privacy.public}.")

    if last_layer_alone and privacy is None:
        print(
            f"Wrote {out}. Do not publish this folder or hand it on: the model's last layer was fitted on its own, so "
            "its weights give its members away. Let others have only its predictions, or choose another defense."
        )
    else:
        print(f"Wrote {out}. Whoever gets the folder has the weights, so judge it by a board's `weights_leakage`.")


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
