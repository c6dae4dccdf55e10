"""Molecules as rows of SMILES, a model that takes SMILES, and close analogs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.assessing.asking import Given, log_probs_of
from bench.assessing.population import Population, distinct, labelled
from bench.attacks.edits import Edit, edited, union_of
from bench.data import chemistry
from bench.data.labels import Classes
from bench.data.molecules import read_structures
from bench.data.preparing import first_equal, prepare
from bench.data.tasks import Tasks
from bench.errors import InputError
from bench.models.queries import Queries
from bench.models.union import Union

_ANALOGS = ("add_atom", "replace_atom", "remove_atom")


def population_of(rows: pd.DataFrame, smiles: pd.Series, classes: Classes, where: Path) -> Population:
    """Rows without a class or a valid SMILES are left out. The index of `smiles` is the line."""
    usable = np.flatnonzero(classes.y >= 0)
    if (raw := read_structures(smiles.iloc[usable], where)) is None or raw.rows is None:
        raise InputError(f"{where}: no row has both a label and a valid SMILES in the column {smiles.name!r}.")
    valid = usable[raw.ids]
    raw = raw._replace(y=classes.y[valid], ids=None, rows=raw.rows._replace(class_names=classes.names))
    raw = raw._replace(tasks=classes.tasks and classes.tasks.take(valid))
    kept, overlap = distinct(first_equal(raw), rows.member.to_numpy(bool)[valid])
    data = prepare(raw, standardise=False).view(edges=True, codes=True)
    data = labelled(data.take(np.searchsorted(data.ids, kept)), classes, valid[kept])
    return Population(rows, valid[kept], overlap, data, _fingerprints(data.graphs.smiles))


def _fingerprints(smiles: np.ndarray) -> np.ndarray:
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    with chemistry.parsing() as parser:
        generator = GetMorganGenerator(radius=2, fpSize=2048)
        return np.array([generator.GetFingerprintAsNumPy(parser.molecule(text)) for text in smiles], bool)


def smiles_of(union: Union, *, canonical: bool = True) -> list[str]:
    """From the codes of atoms and bonds, which hold no stereochemistry."""
    from rdkit import Chem

    assert union.edge_attr is not None
    atoms, texts = union.x.astype(int).tolist(), []
    bonds = np.column_stack([union.edge_index.T, union.edge_attr[:, chemistry.BOND_TYPE]]).astype(int).tolist()
    for graph, start in enumerate(union.node_ptr[:-1].tolist()):
        molecule = Chem.RWMol()
        for codes in atoms[start : union.node_ptr[graph + 1]]:
            atom = molecule.GetAtomWithIdx(molecule.AddAtom(Chem.Atom(codes[chemistry.ELEMENT])))
            atom.SetFormalCharge(codes[chemistry.CHARGE] - chemistry.NEUTRAL)
            atom.SetNumExplicitHs(codes[chemistry.HYDROGENS])
            atom.SetNoImplicit(True)
        for one, other, kind in bonds[union.edge_ptr[graph] : union.edge_ptr[graph + 1]]:
            if one < other:
                molecule.AddBond(one - start, other - start, Chem.BondType.values[kind])
        Chem.SanitizeMol(molecule, catchErrors=True)
        texts.append(Chem.MolToSmiles(molecule, canonical=canonical))
    return texts


def observe_smiles(
    model: Any, population: Population, columns: np.ndarray, probabilities: bool | None, written: dict[str, list[str]]
) -> Given:
    """`columns` has each class's place among the model's outputs, if it has several.

    All models are asked about the same edited molecules, so they share the SMILES that are `written` for each call.
    """
    tasks = population.data.tasks

    def answers(smiles: list[str]) -> Tensor:
        try:
            outputs = np.asarray(model(smiles), float)
        except Exception as error:
            raise InputError(f"The model failed on a list of SMILES: {type(error).__name__}: {error}.") from error
        outputs = outputs[:, None] if outputs.ndim == 1 else outputs
        if tasks:
            return torch.tensor(_of_tasks(outputs, len(smiles), tasks, probabilities))
        if outputs.shape not in ((len(smiles), len(columns)), (len(smiles), len(columns) == 2 or -1)):
            raise InputError(
                f"The model gave {outputs.shape} outputs for {len(smiles)} SMILES of {len(columns)} classes."
            )
        ordered = outputs[:, columns] if outputs.shape[1] > 1 else outputs
        return log_probs_of(torch.tensor(ordered), probabilities is not False)

    def predict(queries: Queries) -> Tensor:
        if (call := queries.digest()) not in written:
            written[call] = smiles_of(queries._union or Union.of(queries.graphs), canonical=False)
        return answers(written[call].copy())[:, None]

    return Given(population, lambda: answers(population.data.graphs.smiles.tolist()).numpy(), predict, model)


def _of_tasks(predictions: np.ndarray, asked: int, tasks: Tasks, probabilities: bool | None) -> np.ndarray:
    if predictions.shape != (asked, len(tasks.names)) or not np.isfinite(predictions).all():
        raise InputError(
            f"The model must give a finite number for each of {asked} SMILES and {len(tasks.names)} labels, and gave "
            f"{predictions.shape} outputs."
        )
    if tasks.kind == "yes_no" and probabilities is False:
        return predictions
    if tasks.kind == "yes_no" and not ((predictions >= 0) & (predictions <= 1)).all():
        raise InputError("The model's outputs are not from 0 to 1. If they are logits, say probabilities=False.")
    return tasks.outputs(predictions)


def analogs_of(population: Population) -> Population | None:
    """For each molecule, one that differs by one atom and is none of the population's. None if too few have one."""
    data = population.data
    changed = (graphs for kind in _ANALOGS for graphs in edited(data, data.graphs, Edit(kind), 0))
    own, *others = (smiles_of(union_of(data, graphs)) for graphs in (data.graphs, *changed))
    known, offers = set(own), np.array(others).T
    smiles = [next((str(text) for text in np.roll(own, i) if text not in known), "") for i, own in enumerate(offers)]
    rows, classes = population.rows.iloc[population.kept], Classes(data.y, data.class_names, data.tasks)
    try:
        return population_of(rows, pd.Series(smiles, dtype=object), classes, Path("analogs"))
    except InputError:
        return None
