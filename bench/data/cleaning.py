"""Turn graphs as a source gives them into a dataset: featurised, cleaned, and with a note of all that was done."""

from dataclasses import replace

import numpy as np

from bench.data import chemistry
from bench.data.dataset import Dataset
from bench.data.features import EncodedFeatures, Encoding, binary_columns, featurise, few_valued_columns, whole_columns
from bench.data.graphs import Graphs
from bench.data.identity import first_duplicate
from bench.data.raw import RawGraphs
from bench.data.replicates import combine_replicates
from bench.errors import InputError


def prepare(raw: RawGraphs, *, standardise: bool, categories: bool = False) -> Dataset:
    """Featurise the graphs, and drop self-loops, repeated edges, graphs without nodes and repeated graphs.

    The labels of a repeated molecule are combined, as `combine_replicates` describes.

    Args:
        raw: The graphs as they were read.
        standardise: Whether attributes are brought to a mean of 0 and a standard deviation of 1.
        categories: Whether every attribute column of whole numbers becomes a category, like a TU file's labels.

    Returns:
        The dataset, with one graph for each distinct graph of `raw`.

    Raises:
        InputError: If the distinct graphs have a single class, or a single value in some task, or if a molecule's
            values on different targets would be combined.
    """
    raw, edge_notes = _tidied(raw)
    nodes, edges = _features(raw, standardise, categories)
    graphs = _joined(raw, nodes, edges)
    if raw.rows:
        graphs = chemistry.in_atom_order(graphs, nodes.encoding, edges.encoding)
        kept, labels, tasks, repeat_notes, dropped = combine_replicates(raw, first_duplicate(graphs))
    else:
        kept, repeat_notes = _distinct_graphs(graphs)
        labels = raw.y[kept]
        tasks = None
        dropped = ()

    if tasks:
        tasks = tasks.standardised()
        y = tasks.strata()
        names = tasks.names
    else:
        classes, y = np.unique(labels, return_inverse=True)
        names = tuple(raw.rows.class_names[number] if raw.rows else str(number) for number in classes)
        if len(classes) < 2:
            raise InputError(f"{raw.name} has a single class among its {len(kept)} distinct graphs; it needs two.")
    dataset = Dataset(
        raw.name,
        replace(graphs.take(kept), y=y),
        names,
        nodes.encoding,
        edges.encoding,
        notes=(*raw.notes, *repeat_notes, *edge_notes),
        dropped=dropped,
        molecules=bool(raw.rows),
        tasks=tasks,
    )
    if categories:
        return replace(dataset, coded=replace(dataset, shows_codes=True))
    if raw.categories_in_attributes and standardise:
        return _with_codes(dataset, raw, kept)
    return dataset


def unprocessed_dataset(raw: RawGraphs, classes: int) -> Dataset:
    """Return the graphs as a dataset with nothing standardised, sorted or dropped.

    Args:
        raw: The graphs, whose nodes and edges come graph by graph. Their features count as codes of categories if
            all of them are whole numbers.
        classes: The number of classes.
    """
    is_whole = whole_columns(raw.attributes)
    nodes = featurise(raw.attributes, raw.node_categories, coded=is_whole & is_whole.all())
    edge_attributes = np.empty((len(raw.edges), 0)) if raw.edge_attributes is None else raw.edge_attributes
    no_categories = np.empty((len(edge_attributes), 0), np.int32)
    edges = EncodedFeatures(edge_attributes.astype(np.float32), no_categories, Encoding(edge_attributes.shape[1]))
    graphs = _joined(raw._replace(ids=None), nodes, edges)
    dataset = Dataset(raw.name, graphs, tuple(map(str, range(classes))), nodes.encoding, edges.encoding)
    return dataset.view(edges=True, codes=True)


def every_molecule(raw: RawGraphs) -> Dataset:
    """Return molecules with the features and the atom order that `prepare` gives, but with none dropped or combined."""
    raw, _ = _tidied(raw)
    nodes, edges = _features(raw, standardise=False, categories=False)
    graphs = chemistry.in_atom_order(_joined(raw, nodes, edges), nodes.encoding, edges.encoding)
    return Dataset(raw.name, graphs, (), nodes.encoding, edges.encoding, molecules=True)


def first_duplicate_in_source(raw: RawGraphs, *, edge_features: bool = True) -> np.ndarray:
    """Find the repeats among graphs as they were read.

    Args:
        raw: The graphs.
        edge_features: Whether edge features tell graphs apart. They do not for a model that does not read them.

    Returns:
        [graphs], the position of the first graph that is the same in some node order.
    """
    raw, _ = _tidied(raw)
    nodes, edges = _features(raw, standardise=False, categories=False)
    return first_duplicate(_joined(raw, nodes, edges), edge_features=edge_features)


def _with_codes(dataset: Dataset, raw: RawGraphs, kept: np.ndarray) -> Dataset:
    """Add the version for a model of the user's own, which gets whole numbers as they are and may look them up."""
    assert raw.edge_attributes is not None and raw.edge_categories is not None
    node_is_whole = whole_columns(raw.attributes)
    edge_is_unscaled = whole_columns(raw.edge_attributes) | raw.weighted
    if not node_is_whole.any() and not edge_is_unscaled.any():
        return dataset
    nodes = featurise(raw.attributes, raw.node_categories, scaled=True, coded=node_is_whole)
    edges = featurise(raw.edge_attributes, raw.edge_categories, scaled=~edge_is_unscaled)
    coded = replace(
        dataset,
        graphs=replace(_joined(raw, nodes, edges).take(kept), y=dataset.y),
        node_encoding=nodes.encoding,
        edge_encoding=edges.encoding,
        shows_codes=bool(node_is_whole.any()),
    )
    return replace(dataset, coded=coded)


def _tidied(raw: RawGraphs) -> tuple[RawGraphs, list[str]]:
    """Put each graph's nodes together, and sort the edges without self-loops and repeats. Also return notes.

    Nodes without any feature get their degree as a category.
    """
    node_count = len(raw.graph_of)
    node_order = np.argsort(raw.graph_of, kind="stable")
    source, target = np.argsort(node_order)[raw.edges].T
    non_loops = np.flatnonzero(source != target)
    # One number for each pair of nodes lets `unique` sort the edges and find their repeats.
    pairs, first_of_pair, pair_of_edge = np.unique(
        source[non_loops] * node_count + target[non_loops], return_index=True, return_inverse=True
    )
    edges = np.column_stack(np.divmod(pairs, node_count))
    kept_edges = non_loops[first_of_pair]
    no_features = np.empty((len(raw.edges), 0), np.int64)
    edge_attributes = no_features if raw.edge_attributes is None else raw.edge_attributes
    edge_categories = no_features if raw.edge_categories is None else raw.edge_categories

    notes = []
    if len(kept_edges) < len(non_loops):
        originals = kept_edges[pair_of_edge]
        if any((table[non_loops] != table[originals]).any() for table in (edge_attributes, edge_categories)):
            notes.append("some edges are listed again with other features, and only the first of each is kept")
    if len(pairs) and not np.isin(edges[:, 1] * node_count + edges[:, 0], pairs).any():
        notes.append("every edge is listed in one direction only, so messages pass one way; list it both ways if not")

    if raw.attributes.shape[1] or raw.node_categories.shape[1]:
        node_categories = raw.node_categories[node_order]
    else:
        node_categories = np.bincount(edges[:, 0], minlength=node_count)[:, None]
    tidy = raw._replace(
        graph_of=raw.graph_of[node_order],
        edges=edges,
        attributes=raw.attributes[node_order],
        node_categories=node_categories,
        edge_attributes=edge_attributes[kept_edges],
        edge_categories=edge_categories[kept_edges],
    )
    return tidy, notes


def _features(raw: RawGraphs, standardise: bool, categories: bool) -> tuple[EncodedFeatures, EncodedFeatures]:
    """Return the features of the nodes and of the edges, as the built-in models take them."""
    assert raw.edge_attributes is not None and raw.edge_categories is not None
    if raw.rows:
        atoms = _molecule_features(raw.node_categories, chemistry.COMMON_ATOMS)
        bonds = _molecule_features(raw.edge_categories, chemistry.COMMON_BONDS)
        return atoms, bonds

    def features_from(attributes: np.ndarray, codes: np.ndarray) -> EncodedFeatures:
        if categories:
            return featurise(attributes, codes, scaled=standardise, coded=whole_columns(attributes))
        if raw.categories_in_attributes and standardise:
            scaled = ~binary_columns(attributes)
            return featurise(attributes, codes, scaled=scaled, coded=few_valued_columns(attributes))
        return featurise(attributes, codes, scaled=standardise)

    nodes = features_from(raw.attributes, raw.node_categories)
    if raw.weighted:  # a weight that is standardised would turn negative
        return nodes, featurise(raw.edge_attributes, raw.edge_categories)
    return nodes, features_from(raw.edge_attributes, raw.edge_categories)


def _molecule_features(codes: np.ndarray, common_codes: tuple[tuple[int, ...], ...]) -> EncodedFeatures:
    """Give each code of atoms or bonds a one-hot column, if it is in `codes` [items, columns] or is common."""
    categories = []
    for column, common in zip(codes.T, common_codes, strict=True):
        categories.append(tuple(np.union1d(np.unique(column), common).tolist()))
    encoding = Encoding(categories=tuple(categories))
    return EncodedFeatures(np.empty((len(codes), 0), np.float32), encoding.hot(codes), encoding)


def _joined(raw: RawGraphs, nodes: EncodedFeatures, edges: EncodedFeatures) -> Graphs:
    """Join the structure of `raw` with its features. Its nodes and edges must come graph by graph."""
    count = len(raw.y)
    node_ptr = np.searchsorted(raw.graph_of, np.arange(count + 1))
    edge_ptr = np.searchsorted(raw.graph_of[raw.edges[:, 0]], np.arange(count + 1))
    first_node_of_graph = np.repeat(node_ptr[:-1], np.diff(edge_ptr))  # [edges]
    return Graphs(
        ids=np.arange(count) if raw.ids is None else raw.ids,
        y=raw.y,
        node_ptr=node_ptr,
        edge_ptr=edge_ptr,
        edge_index=(raw.edges.T - first_node_of_graph).astype(np.int32, order="C"),
        attributes=nodes.attributes,
        hot=nodes.hot,
        edge_attributes=edges.attributes,
        edge_hot=edges.hot,
        smiles=raw.rows.smiles if raw.rows else np.full(count, "", object),
        lines=raw.rows.lines if raw.rows else np.zeros(count, np.int64),
    )


def _distinct_graphs(graphs: Graphs) -> tuple[np.ndarray, list[str]]:
    """Return the position of the first of each graph that has nodes, and notes.

    Repeats are dropped because a member's twin among the non-members would hide a leak.
    """
    has_nodes = graphs.sizes > 0
    is_first = first_duplicate(graphs) == np.arange(len(graphs))
    repeats = (has_nodes & ~is_first).sum()
    without_edges = (is_first & (np.diff(graphs.edge_ptr) == 0) & (graphs.sizes > 1)).sum()
    notes = []
    if not has_nodes.all():
        notes.append(f"dropped {(~has_nodes).sum()} graphs without nodes")
    if repeats:
        notes.append(f"dropped {repeats} repeats of an earlier graph, in the same node order or another")
    if not graphs.edge_index.size:
        notes.append("no graph has an edge")
    elif without_edges:
        notes.append(f"graphs with several nodes and no edge: {without_edges}")
    return np.flatnonzero(has_nodes & is_first), notes
