"""The arguments and flags that several subcommands share, with their help texts.

A subcommand gets a flag by annotating a parameter with one of these types. Unless the type names the flag, the
parameter's name does, so `train_size: TrainSize` becomes `--train-size`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def suite_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out the arguments of a subcommand that are settings of a suite.

    Args:
        arguments: The subcommand's arguments by their names, as `locals()` gives them on its first line.

    Returns:
        Those that are named as a key of a suite file is, for `load_suite`.
    """
    from bench.protocol.suite import Settings

    return {name: arguments[name] for name in Settings.model_fields if name in arguments}


# What to run.
Spec = Annotated[
    str,
    Argument(
        metavar="SPEC",
        help="The name of a defense, with any parameters in brackets, such as dropout or 'dp_sgd(epsilon=8)'.",
    ),
]
SuiteName = Annotated[
    str | None,
    Argument(
        help="A suite says which datasets, models, defenses and attacks to run. Give the name of a built-in one, "
        "such as quick, or a TOML file. Flags override its settings."
    ),
]
Datasets = Annotated[
    list[str] | None,
    Option(
        "--dataset",
        metavar="NAME|PATH",
        help="A dataset's name, such as ENZYMES, or the path of your own graphs or molecules. Repeat it for several.",
    ),
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        metavar="SPEC",
        help="An architecture, with any parameters in brackets, such as 'gin(width=128)'. Repeat it for several. "
        "The default is gcn, or mlp for molecules that are given as SMILES.",
    ),
]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin",
        metavar="FILE.py",
        help="A Python file that defines defenses or attacks of your own. Repeat it for several.",
    ),
]

# How to read the data.
Label = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="The column to predict, in a table of molecules. Repeat it for several tasks."),
]
Smiles = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column that holds the SMILES, in a table of molecules."),
]
Features = Annotated[
    str | None,
    Option(
        metavar="standardised|raw|categories",
        help="How the features of the nodes are prepared. By default, numbers are standardised to a mean of 0 and a "
        "standard deviation of 1. With raw they stay as they are, and with categories each column of whole numbers is "
        "read as a category.",
    ),
]
Public = Annotated[
    str | None,
    Option(
        metavar="N|FILE",
        help="The unlabelled data for defenses that need public data. Give a number of graphs to set aside from the "
        "dataset, or a file of molecules that are no secret.",
    ),
]

# How to train and measure.
Rounds = Annotated[
    int | None,
    Option(
        metavar="R",
        help="How many times the data is split into quarters, with one model trained on each quarter. The default "
        "is 3, the least with which the stronger attacks can run, because they compare many models.",
    ),
]
TrainSize = Annotated[
    int | None,
    Option(metavar="K", help="The number of graphs that each model trains on. They are called its members."),
]
Epochs = Annotated[
    int | None,
    Option(metavar="E", help="The number of epochs to train for, unless a defense sets its own."),
]
Seed = Annotated[
    int | None,
    Option(metavar="S", help="The seed from which the splits, the initial weights and all noise are drawn."),
]
Utility = Annotated[
    str | None,
    Option(
        metavar="accuracy|roc_auc|r2",
        help="How a model's predictions are scored. The default is r2 if the labels are numbers, roc_auc for other "
        "molecules, and accuracy otherwise. With r2, a table's labels are read as numbers even if they look like "
        "classes.",
    ),
]
Judged = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Run the attacks that ask about many changed copies of each graph, such as glo_mia, on a sample of only N "
        "graphs. This saves time on large data.",
    ),
]

# Where the work is done.
DataDir = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The folder in which to look for datasets. The default is the environment variable LEAKBOARD_DATA.",
    ),
]
Cache = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The folder that keeps downloads, trained models and attack scores for later runs. The default is the "
        "environment variable LEAKBOARD_CACHE, or else ~/.cache/leakboard.",
    ),
]
Device = Annotated[
    str,
    Option(
        metavar="cpu|cuda|auto",
        help="Where the models run. With auto, a dataset and model get the GPU only if that is expected to be faster.",
    ),
]
Jobs = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The number of worker processes. With 0, all work is done in this process. The default is one per core.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Do the work on the Dask cluster whose scheduler has this address."),
]
Timeout = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        help="Count a piece of work, such as the training of one model, as failed if it takes longer than this.",
    ),
]

# What to write.
Structures = Annotated[
    bool,
    Option(
        "--structures",
        help="Let the output hold the SMILES of the molecules that are most at risk. You must then keep it as "
        "secret as the molecules. Without this flag, any that it holds are removed.",
    ),
]
DryRun = Annotated[
    bool,
    Option(
        "--dry-run",
        help="Check the input, and show what would run, how long it would take and which results it would replace. "
        "Nothing is saved.",
    ),
]
