"""Read the TUDataset text format from a zip or a folder.

PyG's reader is not used because it loses data silently: a last line without a newline, a trailing graph without edges,
the class labels when there is a file of graph attributes. Archives are read in place and never unpacked.
"""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bench.data import limits
from bench.data.raw import RawGraphs, check_classes
from bench.data.tu_file import TableFile
from bench.errors import InputError

_INDICATOR_ENDING = "_graph_indicator.txt"
_FileSizes = Mapping[Path | zipfile.Path, int]
"""The files of a folder or a zip, and their sizes in bytes."""


def read_tu(path: Path) -> RawGraphs:
    """Read a TU dataset.

    Args:
        path: A zip, or a folder that holds the files itself, in a subfolder, or in PyG's `raw`.

    Returns:
        The graphs, with every node and edge that the files list.

    Raises:
        InputError: If a file is missing, damaged, too large, or at odds with another. The message names its line.
    """
    try:
        if path.is_dir():
            found = [file for pattern in ("*", "raw/*", "*/*", "*/raw/*") for file in sorted(path.glob(pattern))]
            return _read(path, {file: file.stat().st_size for file in found if file.is_file()})
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            return _read(path, {zipfile.Path(archive, member.filename): member.file_size for member in members})
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise InputError(f"Cannot read {path} as a zip or a folder of TU files: {error}.") from None


def _read(path: Path, sizes: _FileSizes) -> RawGraphs:
    """Read the one dataset among these files."""
    name, files = _locate(path, sizes)
    if "graph_labels" not in files and "graph_attributes" in files:
        raise InputError(
            f"{files['graph_attributes'].name} holds regression targets; classes go in {name}_graph_labels.txt."
        )
    for needed in ("A", "graph_labels"):
        if needed.lower() not in files:
            raise InputError(f"{path} lacks {name}_{needed}.txt.")

    indicator = files["graph_indicator"]
    graph_of = indicator.integers(1)[:, 0] - 1
    if not len(graph_of):
        raise InputError(f"{indicator.name} is empty.")
    indicator.require(graph_of >= 0, "graphs are numbered from 1")
    y = _read_classes(files["graph_labels"], graph_of.max() + 1, indicator)
    edges = _read_edges(files["a"], graph_of, indicator)

    attributes = np.empty((len(graph_of), 0))
    if "node_attributes" in files:
        attributes = files["node_attributes"].numbers()
        _require_rows(files["node_attributes"], attributes, len(graph_of), "nodes", indicator)
    labels = np.empty((len(graph_of), 0), np.int64)
    if "node_labels" in files:
        labels = _read_node_labels(files["node_labels"])
        _require_rows(files["node_labels"], labels, len(graph_of), "nodes", indicator)
    edge_attributes = None
    if "edge_attributes" in files:
        edge_attributes = files["edge_attributes"].numbers(limits.NUMBERS_IN_A_FILE)
        _require_rows(files["edge_attributes"], edge_attributes, len(edges), "edges", files["a"])
    edge_labels = None
    if "edge_labels" in files:
        edge_labels = files["edge_labels"].integers(None, most_rows=limits.NUMBERS_IN_A_FILE)
        _require_rows(files["edge_labels"], edge_labels, len(edges), "edges", files["a"])

    raw = RawGraphs(name, graph_of, edges, y, attributes, labels, edge_attributes, edge_labels)
    if _looks_temporal(raw):
        return raw._replace(notes=("it looks like a temporal set, and its times are read as plain features",))
    return raw


def _locate(path: Path, sizes: _FileSizes) -> tuple[str, dict[str, TableFile]]:
    """Return the dataset's name, and its files by the end of their names in lower case, such as "node_labels"."""
    indicators = [file for file in sizes if file.name.lower().endswith(_INDICATOR_ENDING)]
    indicators = [file for file in indicators if not file.name.startswith("._")]  # macOS adds these to a zip
    if not indicators:
        raise InputError(f"{path} holds no TU dataset: it has no file named NAME{_INDICATOR_ENDING}.")
    if len(indicators) > 1:
        raise InputError(f"{path} holds more than one dataset: {', '.join(map(str, indicators[:5]))}. Give one.")
    name = indicators[0].name[: -len(_INDICATOR_ENDING)]
    own_files = [
        file
        for file in sizes
        if file.name.lower().startswith(f"{name.lower()}_")
        and file.name.lower().endswith(".txt")
        and str(file.parent) == str(indicators[0].parent)
    ]
    limits.require_at_most(sum(sizes[file] for file in own_files), limits.ARCHIVE_BYTES, f"Unpacked bytes of {path}")
    return name, {file.name[len(name) + 1 : -len(".txt")].lower(): TableFile(file) for file in own_files}


def _require_rows(file: TableFile, table: np.ndarray, count: int, items: str, counted_in: TableFile) -> None:
    """Raise an InputError unless a file's table has one row for each of the `count` items that another file lists."""
    problem = f"the file has {len(table)} rows, and {counted_in.name} has {count} {items}"
    if not len(table):
        raise InputError(f"{file.name} is empty: {problem}.")
    if len(table) != count:
        raise file.error(min(count, len(table) - 1), problem)


def _read_classes(file: TableFile, graph_count: int, indicator: TableFile) -> np.ndarray:
    """Return each graph's class: [graphs]."""
    table = file.integers(1, "classes are whole numbers; regression targets are not supported")
    _require_rows(file, table, graph_count, "graphs", indicator)
    check_classes(table[:, 0], f"{file.name}, lines 1 to {len(table)}")
    return table[:, 0]


def _read_edges(file: TableFile, graph_of: np.ndarray, indicator: TableFile) -> np.ndarray:
    """Return each edge's two nodes, numbered from 0: [edges, 2]."""
    node_count = len(graph_of)
    edges = file.integers(2, most_rows=limits.NUMBERS_IN_A_FILE) - 1
    file.require((edges >= 0) & (edges < node_count), f"nodes are numbered from 1 to {node_count}, by {indicator.name}")
    _require_numbered_across(file, edges, graph_of)
    file.require(graph_of[edges[:, 0]] == graph_of[edges[:, 1]], "an edge between two graphs")
    return edges


def _require_numbered_across(file: TableFile, edges: np.ndarray, graph_of: np.ndarray) -> None:
    """Refuse nodes that are numbered within each graph, which would hand all edges to the first graphs."""
    if not len(edges):
        return
    sizes = np.bincount(graph_of)
    nodes_reached = edges.max() + 1
    if nodes_reached > sizes.max() or (sizes > 1).sum() <= 1 or 2 * nodes_reached > len(graph_of):
        return
    distinct_edges = len(np.unique(edges[:, 0] * len(graph_of) + edges[:, 1]))
    if distinct_edges < len(edges):
        raise InputError(
            f"{file.name} repeats edges among nodes 1 to {nodes_reached} and has none among the other "
            f"{len(graph_of) - nodes_reached}. Nodes must be numbered across the dataset, not within each graph."
        )


def _read_node_labels(file: TableFile) -> np.ndarray:
    """Return the nodes' labels: [nodes, columns]. The error for a temporal dataset says that it is one."""
    try:
        return file.integers(None)
    except InputError as error:
        widths = file.widths()
        if len(widths) > 1 and all(width % 2 == 0 for width in widths):
            raise InputError(
                f"{error} It looks like a temporal set, with pairs of time and label; only static graphs are supported."
            ) from None
        raise


def _looks_temporal(raw: RawGraphs) -> bool:
    """Return whether each edge has one whole number, a time, and each node has the time 0 and a label."""
    times = raw.edge_attributes
    edges_have_times = times is not None and times.shape[1] == 1 and not (times % 1).any()
    return edges_have_times and raw.node_categories.shape[1] == 2 and not raw.node_categories[:, 0].any()
