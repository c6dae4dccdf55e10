"""From graphs as a source gives them to a dataset: featurised, cleaned, and with a note of all that was done."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.data import chemistry
from bench.data.dataset import Dataset
from bench.data.features import Encoding
from bench.data.graphs import Graphs
from bench.data.identity import first_alike
from bench.data.raw import Raw, Rows, some_lines
from bench.errors import InputError

# Labels that span up to this many values get a column each, used or not, as in PyG (DD: 89 for its 82).
_DENSE_SPAN = 1000
_LARGEST_CODE = 2**24  # float32 holds every whole number up to here


class _Featurised(NamedTuple):
    attributes: np.ndarray
    hot: np.ndarray
    encoding: Encoding
    notes: list[str]


def prepare(raw: Raw, *, standardise: bool, categories: bool = False) -> Dataset:
    """Featurise, and drop self-loops, repeated edges, graphs without nodes and repeated graphs.

    With `categories`, attribute columns of whole numbers become categories, as labels always are.
    """
    graphs, nodes, edges, notes = _joined(raw, standardise, categories)
    if raw.rows:
        graphs, said, dropped = _distinct_molecules(chemistry.in_atom_order(graphs, nodes, edges), raw.rows)
    else:
        (graphs, said), dropped = _distinct_graphs(graphs), ()
    classes, y = np.unique(graphs.y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{raw.name} has a single class among its {len(graphs)} distinct graphs; it needs two.")
    return Dataset(
        raw.name,
        replace(graphs, y=y),
        tuple(raw.rows.class_names[c] if raw.rows else str(c) for c in classes),
        nodes.width(codes=False),
        nodes,
        edges,
        notes=(*raw.notes, *said, *notes),
        dropped=dropped,
        molecules=bool(raw.rows),
        categorical=categories or bool(raw.rows),
    )


def as_given(raw: Raw, classes: int) -> Dataset:
    """With nothing standardised, sorted or dropped. Features count as codes if all of them are whole numbers."""
    count, whole = len(raw.y), not (raw.attributes % 1).any()
    node_ptr = np.searchsorted(raw.graph_of, np.arange(count + 1))
    edge_ptr = np.searchsorted(raw.graph_of[raw.edges[:, 0]], np.arange(count + 1))
    node = _featurised("node", raw.attributes, raw.labels, (), scale=False, categories=whole)
    given = np.empty((len(raw.edges), 0)) if raw.edge_attributes is None else raw.edge_attributes
    graphs = Graphs(
        ids=np.arange(count),
        y=raw.y,
        node_ptr=node_ptr,
        edge_ptr=edge_ptr,
        edge_index=(raw.edges.T - np.repeat(node_ptr[:-1], np.diff(edge_ptr))).astype(np.int32),
        attributes=node.attributes,
        hot=node.hot,
        edge_attributes=given.astype(np.float32),
        edge_hot=np.empty((len(given), 0), np.int32),
        smiles=np.full(count, "", object),
        lines=np.zeros(count, np.int64),
    )
    dataset = Dataset(raw.name, graphs, tuple(map(str, range(classes))), 0, node.encoding, Encoding(given.shape[1]))
    return dataset.view(edges=True, codes=True)


def first_equal(raw: Raw) -> np.ndarray:
    """For each of its graphs, the position of the first that has the same edges and node features in any node order."""
    return first_alike(_joined(raw, standardise=False, categories=False)[0], any_order=True)


def _joined(raw: Raw, standardise: bool, categories: bool) -> tuple[Graphs, Encoding, Encoding, list[str]]:
    """Every graph featurised, its edges sorted and each there once; the nodes' and edges' encodings; and notes."""
    count, nodes = len(raw.y), len(raw.graph_of)
    order = np.argsort(raw.graph_of, kind="stable")
    node_ptr = np.searchsorted(raw.graph_of[order], np.arange(count + 1))
    source, target = np.argsort(order)[raw.edges].T
    rows = np.flatnonzero(source != target)
    pairs, first, again = np.unique(source[rows] * nodes + target[rows], return_index=True, return_inverse=True)
    ends = np.stack(np.divmod(pairs, nodes))
    edge_ptr = np.searchsorted(ends[0], node_ptr)

    attributes, labels = raw.attributes[order], raw.labels[order]
    if not attributes.shape[1] and not labels.shape[1]:
        labels = np.bincount(ends[0], minlength=nodes)[:, None]
    nothing = np.empty((len(raw.edges), 0), np.int64)
    given = [nothing if table is None else table for table in (raw.edge_attributes, raw.edge_labels)]
    edge_attributes, edge_labels = (table[rows[first]] for table in given)
    if raw.rows:
        node, edge = _of_molecules(labels, chemistry.COMMON_ATOMS), _of_molecules(edge_labels, chemistry.COMMON_BONDS)
    else:
        node = _featurised("node", attributes, labels, raw.unscaled, standardise, categories)
        edge = _featurised("edge", edge_attributes, edge_labels, raw.edge_unscaled, standardise, categories)

    notes = node.notes + edge.notes
    if len(first) < len(rows) and any((table[rows] != table[rows[first[again]]]).any() for table in given):
        notes.append("some edges are listed again with other features, and only the first of each is kept")
    if len(pairs) and not np.isin(ends[1] * nodes + ends[0], pairs).any():
        notes.append("every edge is listed in one direction only, so messages pass one way; list it both ways if not")
    graphs = Graphs(
        ids=np.arange(count) if raw.ids is None else raw.ids,
        y=raw.y,
        node_ptr=node_ptr,
        edge_ptr=edge_ptr,
        edge_index=(ends - np.repeat(node_ptr[:-1], np.diff(edge_ptr))).astype(np.int32),
        attributes=node.attributes,
        hot=node.hot,
        edge_attributes=edge.attributes,
        edge_hot=edge.hot,
        smiles=raw.rows.smiles if raw.rows else np.full(count, "", object),
        lines=raw.rows.lines if raw.rows else np.zeros(count, np.int64),
    )
    return graphs, node.encoding, edge.encoding, notes


def _of_molecules(codes: np.ndarray, common: tuple[tuple[int, ...], ...]) -> _Featurised:
    values = (np.union1d(np.unique(column), usual).tolist() for column, usual in zip(codes.T, common, strict=True))
    encoding = Encoding(categories=tuple(map(tuple, values)))
    return _Featurised(np.empty((len(codes), 0), np.float32), encoding.hot(codes), encoding, [])


def _featurised(
    unit: str, attributes: np.ndarray, labels: np.ndarray, unscaled: tuple[int, ...], scale: bool, categories: bool
) -> _Featurised:
    """Of nodes or of edges."""
    if not len(attributes):
        return _Featurised(np.empty((0, 0), np.float32), np.empty((0, 0), np.int32), Encoding(), [])
    if categories and np.abs(labels).max(initial=0) > _LARGEST_CODE:
        raise InputError(f"A {unit} label is beyond {_LARGEST_CODE:,}, too large for a code. Number the labels from 0.")
    columns, blocks = np.arange(attributes.shape[1]), _one_hot_blocks(attributes)
    whole = ((attributes % 1 == 0) & (np.abs(attributes) <= _LARGEST_CODE)).all(axis=0)
    in_block = np.isin(columns, [j for block in blocks for j in range(*block)])
    is_code = whole & ~in_block & categories
    kept, coded = columns[~is_code], columns[is_code]
    scaled = scale & ~np.isin(columns, unscaled) & ~(in_block & categories) & ~is_code

    notes = []
    if len(coded):
        notes.append(f"{_some_columns(unit, coded)} whole numbers, read as categories")
    if len(changed := columns[whole & scaled & (np.ptp(attributes, axis=0) > 0)]):
        advice = 'if they are codes, set features = "categories"'
        notes.append(f"{_some_columns(unit, changed)} whole numbers, which are standardised; {advice}")

    codes = attributes[:, coded].astype(np.int64)
    values = [*(np.unique(column) for column in codes.T), *map(_label_values, labels.T)]
    order = np.argsort([*kept, *coded, *range(len(columns), len(columns) + labels.shape[1])])
    place = np.cumsum(~is_code).tolist()
    encoding = Encoding(
        len(kept),
        tuple(tuple(own.tolist()) for own in values),
        tuple(order.tolist()) if len(coded) else (),
        tuple((place[start] - 1, place[stop - 1]) for start, stop in blocks if not scaled[start]),
    )
    numbers = (_standardised(attributes, scaled) if scaled.any() else attributes).astype(np.float32).take(kept, axis=1)
    return _Featurised(numbers + 0, encoding.hot(np.hstack([codes, labels])), encoding, notes)  # + 0: no -0.0


def _some_columns(unit: str, columns: np.ndarray) -> str:
    if len(columns) == 1:
        return f"{unit} feature {columns[0]} holds"
    if len(columns) > 10:
        return f"{len(columns)} {unit} features hold"
    return f"{unit} features {', '.join(map(str, columns))} hold"


def _label_values(column: np.ndarray) -> np.ndarray:
    low, high = int(column.min()), int(column.max())
    return np.arange(low, high + 1) if high - low < _DENSE_SPAN else np.unique(column)


def _one_hot_blocks(attributes: np.ndarray) -> list[tuple[int, int]]:
    """Runs of columns in which every row has one 1 and otherwise 0, and not always in the same column."""
    ones = attributes == 1
    binary, counts = (ones | (attributes == 0)).all(axis=0), ones.sum(axis=0)
    blocks, start = [], 0
    while start < len(binary):
        stop, total = start, 0
        while stop < len(binary) and binary[stop] and total < len(ones):
            stop, total = stop + 1, total + counts[stop]
        if total == len(ones) > counts[start:stop].max(initial=0) and ones[:, start:stop].any(axis=1).all():
            blocks.append((start, stop))
            start = stop
        else:
            start += 1
    return blocks


def _standardised(attributes: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    varies = np.ptp(attributes, axis=0) > 0
    mean = np.where(varies, attributes.mean(axis=0), 0)  # a constant column stays: it may be the only feature
    spread = np.where(varies, attributes.std(axis=0), np.where(attributes[0] == 0, 1, np.abs(attributes[0])))
    return (attributes - np.where(scaled, mean, 0)) / np.where(scaled, spread, 1)


def _distinct_graphs(graphs: Graphs) -> tuple[Graphs, list[str]]:
    """Repeats in another node order stay, because published results were measured with them."""
    notes = []
    if not (filled := np.diff(graphs.node_ptr) > 0).all():
        notes.append(f"dropped {(~filled).sum()} graphs without nodes")
    first = first_alike(graphs, any_order=False)
    new = first == np.arange(len(graphs))
    if len(repeats := np.flatnonzero(filled & ~new)):
        pairs = [(graphs[i], graphs[first[i]]) for i in repeats]
        other = sum(
            (a.edge_attributes != b.edge_attributes).any() or (a.edge_hot != b.edge_hot).any() for a, b in pairs
        )
        but = f", of which {other} differ from an earlier one in their edge features alone" if other else ""
        notes.append(f"dropped {len(repeats)} duplicate graphs{but}")
    graphs = graphs.take(np.flatnonzero(filled & new))

    copies = np.bincount(first_alike(graphs, any_order=True))
    if twins := copies[copies > 1].sum():
        notes.append(
            f"{twins} of the {len(graphs)} graphs are repeats of one another in another node order; they stay, "
            "so a member's twin can be a non-member, which lowers the leakage that is measured"
        )
    bare = (np.diff(graphs.edge_ptr) == 0) & (np.diff(graphs.node_ptr) > 1)
    if not graphs.edge_index.size:
        notes.append("no graph has an edge")
    elif bare.any():
        notes.append(f"{bare.sum()} graphs have several nodes and no edge")
    return graphs, notes


def _distinct_molecules(graphs: Graphs, rows: Rows) -> tuple[Graphs, list[str], tuple[str, ...]]:
    """The first of each molecule; a note on the rest; and a line for every row of the table that is left out."""
    first, reasons, notes = first_alike(graphs, any_order=True), dict(rows.dropped), []
    new, conflicting = first == np.arange(len(graphs)), graphs.y != graphs.y[first]
    for i in np.flatnonzero(~new):
        other = ", with another label" if conflicting[i] else ""
        reasons[int(graphs.lines[i])] = f"repeats the molecule of line {graphs.lines[first[i]]}{other}"
    if not new.all():
        notes.append(
            f"dropped {(~new).sum()} repeats of an earlier molecule, {conflicting.sum()} of them with a conflicting "
            f"label ({some_lines(graphs.lines[~new])}); stereoisomers count as repeats"
        )
    dropped = tuple(f"line {line}: {reason}" for line, reason in sorted(reasons.items()))
    return graphs.take(np.flatnonzero(new)), notes, dropped
