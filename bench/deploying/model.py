"""A trained model, as its folder holds it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pydantic import ValidationError
from torch_geometric.data import Data

from bench.data.dataset import Dataset
from bench.data.molecules import is_too_large, read_structures
from bench.data.preparing import every_molecule
from bench.deploying.card import CARD, WEIGHTS, Card, Codes, Part
from bench.errors import InputError
from bench.models.predictor import averaged
from bench.models.queries import Predictor, Queries, check_answer
from bench.plugins.models import architectures
from bench.plugins.registry import Registry
from bench.training.defense import Defense, serve_all
from bench.training.recipe import Recipe
from bench.training.seeded import reseed, secret_seeds, seeded

AT_ONCE = 1000


def graphs_of(dataset: Dataset, card: Card, *, labelled: bool = False) -> list[Data]:
    """With the card's one-hot columns in place of the dataset's. A value that has no column there sets none."""

    def moved(own: Codes, wanted: Codes) -> torch.Tensor:
        old, new = ([(j, code) for j, codes in enumerate(each) for code in codes] for each in (own, wanted))
        return torch.tensor([[a == b for b in new] for a in old], dtype=torch.float32)

    atoms = moved(dataset.node_encoding.categories, card.atoms)
    bonds = moved(dataset.edge_encoding.categories, card.bonds)
    view = dataset.view(edges=bool(card.bonds), codes=False)
    graphs = [view.data(i, labelled=labelled) for i in range(len(view))]
    for graph in graphs:
        graph.x, graph.edge_attr = graph.x @ atoms, graph.edge_attr @ bonds if card.bonds else None
    return graphs


def parsed(smiles: Iterable[object], card: Card) -> Iterator[tuple[int, Data]]:
    """The position and graph of each valid SMILES."""
    texts = [text.strip() if isinstance(text, str) and not is_too_large(text) else "" for text in smiles]
    for start in range(0, len(texts), AT_ONCE):
        if raw := read_structures(pd.Series(texts[start : start + AT_ONCE], dtype=object), Path("SMILES")):
            dataset = every_molecule(raw)
            yield from zip((start + dataset.ids).tolist(), graphs_of(dataset, card), strict=True)


class Served:
    """The answers [graphs, outputs] through each `serve`. What it draws for an answer is new with each load."""

    def __init__(self, stack: Sequence[Defense], predict: Predictor, card: Card) -> None:
        self.generator, self._card = torch.Generator().manual_seed(card.serve_seed), card
        with seeded(card.serve_seed):
            self._predict = serve_all(stack, predict, self.generator)
        with secret_seeds():
            reseed(self.generator, 0)

    def __call__(self, graphs: Sequence[Data]) -> np.ndarray:
        queries, card = Queries(graphs), self._card
        return check_answer(self._predict(queries), queries, len(card.classes), card.kind)[:, 0]


class Model:
    """Called with SMILES, it gives probabilities or numbers [molecules, classes or tasks], and NaN for a bad SMILES."""

    def __init__(self, card: Card, weights: bytes, plugins: Sequence[Path]) -> None:
        self.card = card
        stack = [_defense(part, Registry(plugins)) for part in card.defenses if part.serves]
        self.modules = _modules(card, weights)
        self.served = Served(stack, averaged(self.modules, kind=card.kind), card)

    def graphs_for(self, smiles: Iterable[object]) -> list[Data | None]:
        """Return each SMILES as the graph that `modules` take, or None where it is not a valid molecule."""
        texts = list(smiles)
        graphs = dict(parsed(texts, self.card))
        return [graphs.get(position) for position in range(len(texts))]

    def __call__(self, smiles: Iterable[object]) -> np.ndarray:
        return self.answer(smiles)[0]

    def answer(self, smiles: Iterable[object]) -> tuple[np.ndarray, int]:
        """Also how many molecules have a kind of atom or bond that the model has no column for."""
        texts, card, unfamiliar = [smiles] if isinstance(smiles, str) else list(smiles), self.card, 0
        probabilities = np.full((len(texts), len(card.classes)), np.nan)
        for start in range(0, len(texts), AT_ONCE):
            if graphs := dict(parsed(texts[start : start + AT_ONCE], card)):
                unfamiliar += sum(_lacks_a_column(graph, card) for graph in graphs.values())
                probabilities[start:][list(graphs)] = card.predictions(self.served(list(graphs.values())))
        return probabilities, unfamiliar

    def predict(self, smiles: Iterable[object]) -> pd.DataFrame:
        """The columns that `leakboard predict` adds. A Series keeps its index."""
        probabilities, index = self(smiles), smiles.index if isinstance(smiles, pd.Series) else None
        return pd.DataFrame({name: probabilities[:, i] for name, i in self.card.columns.items()}, index)


def _lacks_a_column(graph: Data, card: Card) -> bool:
    parts = (graph.x, card.atoms), (graph.edge_attr, card.bonds)
    return any(codes and bool((hot.sum(1) < len(codes)).any()) for hot, codes in parts)


def _defense(part: Part, registry: Registry) -> Defense:
    name = part.spec.partition("(")[0]
    if part.plugin and name not in registry.defenses:
        raise InputError(f"The model answers through the plug-in {name}. Give its file with --plugin, or `plugins`.")
    [[choice]] = registry.stacks(part.spec)
    if part.plugin not in (None, choice.hash):
        raise InputError(f"The code of {name} has changed since training. Give the file as it was, or train again.")
    # A default may have changed since.
    return choice.but(**{key: v for key, v in part.params.items() if choice.params.get(key) != v}).make(fresh=True)


def _modules(card: Card, weights: bytes) -> list[torch.nn.Module]:
    """A tensor's name is its model's number, a dot, and its name in that model."""
    states: dict[str, dict[str, torch.Tensor]] = {}
    for key, value in sorted(safetensors.torch.load(weights).items()):
        number, name = key.split(".", 1)
        states.setdefault(number, {})[name] = value
    [architecture], modules = architectures(card.model), []
    recipe = Recipe(graphs=list(dict(parsed(["CC"], card)).values()), classes=len(card.classes))
    for state in states.values():
        with seeded(0):
            modules.append(architecture(recipe))
        modules[-1].load_state_dict(state)
        modules[-1].eval()
    if not modules:
        raise ValueError("there are no weights")
    return modules


def load(folder: str | Path, plugins: Iterable[str | Path] = ()) -> Model:
    """The model that `leakboard train` wrote. Nothing in the folder is run: a defense of your own is in `plugins`."""
    folder = Path(folder).expanduser()
    try:
        card, weights = Card.model_validate_json((folder / CARD).read_bytes()), (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
            raise ValueError(f"{WEIGHTS} is damaged, or is not the one that {CARD} describes")
        return Model(card, weights, list(map(Path, plugins)))
    except ValidationError as error:
        first = error.errors()[0]
        newer = "it is in a format that needs a newer Leakboard" if first["loc"] == ("format",) else ""
        problem = newer or ": ".join(map(str, (CARD, *first["loc"], first["msg"])))
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        problem = str(error)
    raise InputError(f"Cannot load the model in {folder}: {problem.rstrip('.')}.")
