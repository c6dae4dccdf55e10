"""`leakboard assess`: the same from a table of predictions, for a model that cannot be called from here."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from bench.assessing.assessment import Assessment, summarise
from bench.assessing.attacking import Given, Population, attack, attacks_for
from bench.assessing.blind import blind_scores, describe
from bench.assessing.output import require_free, write_assessment
from bench.assessing.sides import on_both_sides
from bench.data import limits
from bench.data.labels import read_classes
from bench.data.molecules import read_structures
from bench.data.preparing import as_given, first_equal
from bench.data.raw import Raw
from bench.errors import InputError
from bench.results.parsing import TRUTH, numbers
from bench.sheets import Sheet, listed, read_sheet

_MEMBER = TRUTH | dict.fromkeys(("1.0", "1,0", "t", "member", "train", "training", "in"), True)
_MEMBER |= dict.fromkeys(
    ("0.0", "0,0", "f", "non-member", "non_member", "nonmember", "non member", "test", "out"), False
)
_OURS = ("line", "left_out", "exposure", "score", "attack")


def assess_table(path: Path, out: Path) -> tuple[Assessment, list[str]]:
    """The result, and notes."""
    require_free(out)
    sheet = read_sheet(path, expected=("member", "label", "p"), most_rows=limits.TABLE_ROWS)
    member = _members(sheet)
    y, names, log_probs, used = _predictions(sheet)
    first, features, notes = _molecules(sheet, y)
    left_out = on_both_sides(first, member)
    kept, count = ~left_out, (~left_out).sum()
    dots = Raw(
        path.stem, np.arange(count), np.empty((0, 2), int), y[kept], np.ones((count, 1)), np.empty((count, 0), int)
    )
    data = as_given(dots, len(names))
    population = Population(replace(data, class_names=names), member[kept], first[kept])
    target = Given(population, lambda: log_probs[kept])
    scored = [attack(choice, population, target, ()) for choice in attacks_for(target, ())]
    blind = blind_scores(features[kept], y[kept], population.member, population.fold)
    others = sheet.cells.drop(columns=[sheet.column("member").name, sheet.column("label").name, *used])
    others.columns = [
        f"given_{name}" if name in _OURS else "smiles" if name.lower() == "smiles" else name for name in others
    ]
    own = {"line": sheet.cells.index, "member": member, "label": np.array(names)[y], "left_out": left_out}
    graphs = pd.concat([pd.DataFrame(own, sheet.cells.index), others], axis=1)
    result = summarise(population, scored, blind, graphs, {"no_references", "unchanged_only"})
    source = shlex.join([path.name, "--smiles", "smiles", "--label", "label"]) if sheet.has("smiles") else "YOUR_DATA"
    command = f"leakboard run --dataset {source} --model gine --defense dropout --defense dp_sgd --rounds 3"
    return result, notes + write_assessment(result, out, command)


def _require(good: pd.Series, cells: pd.Series, sheet: Sheet, expected: str) -> None:
    if not good.all():
        line = good.idxmin()
        raise InputError(f"{sheet.path}, line {line}: {cells.name} is {cells[line]!r}, which is not {expected}.")


def _members(sheet: Sheet) -> np.ndarray:
    cells = sheet.column("member")
    member = cells.str.casefold().map(_MEMBER)
    _require(member.notna(), cells, sheet, "1 or 0, true or false, or train or test")
    return member.to_numpy(bool)


def _probabilities(sheet: Sheet, name: str) -> np.ndarray:
    cells = sheet.column(name).astype(str)
    values = numbers(cells.str.replace(",", "."), ".", whole=False)  # below 1,000 neither mark groups digits
    _require(values.between(0, 1), cells, sheet, "a probability from 0 to 1")
    return values.to_numpy()


def _spelt(name: str) -> str:
    name = " ".join(name.casefold().replace("_", " ").split())
    return re.sub(r"^([-+]?\d+)[.,]0*$", r"\1", name)


def _predictions(sheet: Sheet) -> tuple[np.ndarray, tuple[str, ...], np.ndarray, list[str]]:
    """Each row's class, the classes' names, the log-probabilities, and the columns that they are from."""
    cells = sheet.column("label")
    classes = read_classes(cells, f"{sheet.path}: the label")
    _require(pd.Series(classes.y >= 0, cells.index), cells, sheet, "a class")
    columns = {_spelt(name[2:]): name for name in sheet.names if name[:2].lower() in ("p_", "p ")}
    spelt = [_spelt(name) for name in classes.names]
    if set(spelt) <= set(columns):
        used = [columns[name] for name in spelt]
        p = np.column_stack([_probabilities(sheet, name) for name in used])
        # A class that no row has may still have a column; so may something else, such as p_value.
        for name in sorted(set(columns) - set(spelt)) if (p.sum(1) < 0.98).any() else ():
            used, p = [*used, columns[name]], np.column_stack([p, _probabilities(sheet, columns[name])])
    elif len(spelt) == 2 and (sheet.has("p") or set(spelt) & set(columns)):
        which = 1 if sheet.has("p") or spelt[1] in columns else 0
        used = [str(sheet.column("p").name) if sheet.has("p") else columns[spelt[which]]]
        one = _probabilities(sheet, used[0])
        p = np.column_stack([1 - one, one] if which else [one, 1 - one])
        if sheet.has("p") and one[classes.y == 1].mean() < one[classes.y == 0].mean() - 0.05:
            raise InputError(
                f"{sheet.path}: p is read as the probability of {classes.names[1]!r}, but is lower for those rows. "
                f"Name the column for its class: p_{classes.names[0]} or p_{classes.names[1]}."
            )
    else:
        wanted = listed([f"p_{name}" for name in classes.names]) + ", or the one column 'p'" * (len(spelt) == 2)
        raise InputError(f"{sheet.path} needs the columns {wanted}. Its columns are: {listed(sheet.names)}.")
    if (off := np.abs(p.sum(1) - 1) > 0.02 + 0.005 * p.shape[1]).any():
        line = cells.index[off.argmax()]
        raise InputError(f"{sheet.path}, line {line}: the probabilities sum to {p[off.argmax()].sum():.3f}, not to 1.")
    with np.errstate(divide="ignore"):
        log_probs = log_softmax(np.log(p), axis=1)
    return classes.y, (*classes.names, *(name[2:] for name in used[len(spelt) :])), log_probs, used


def _molecules(sheet: Sheet, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each row, the first of the same molecule and what the blind baseline sees of it; and notes."""
    first = np.arange(len(y))
    raw = read_structures(sheet.column("smiles"), sheet.path) if sheet.has("smiles") else None
    if raw is None:
        note = "Without valid SMILES in a column `smiles`, the blind baseline sees only the labels, and no repeats."
        return first, np.empty((len(y), 0)), [note]
    assert raw.ids is not None
    described = describe(raw)
    features = np.zeros((len(y), described.shape[1]))
    first[raw.ids], features[raw.ids] = raw.ids[first_equal(raw)], described
    bad = np.delete(sheet.cells.index.to_numpy(), raw.ids)
    return first, features, [f"{len(bad)} SMILES cannot be parsed, the first on line {bad[0]}."] if len(bad) else []
