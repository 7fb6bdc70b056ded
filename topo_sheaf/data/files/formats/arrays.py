"""Graphs as arrays: NumPy's and SciPy's npz files, and Matrix Market."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.io
from scipy import sparse

from topo_sheaf.data.files.formats.content import Content, parsing
from topo_sheaf.data.files.tables import GraphFile, Table, listing

#: The arrays of an npz file, under the names that PyG and Platonov et al. (2023) give them.
EDGES, IDS = ("edge_index", "edges"), ("id", "ids", "node_ids", "nodes")
FEATURES, LABELS = ("x", "node_features", "features"), ("y", "node_labels", "labels", "label")
WEIGHTS = ("edge_weight", "weight", "weights")
_ROWS = re.compile(r"(train|val|valid|test)_(?:idx|index)|idx_(train|val|test)")


def read_matrix_market(content: Content) -> GraphFile:
    """Read an adjacency matrix, whose nodes count from 1."""
    # Network Repository starts its files with one percent sign, where the format has two.
    text = "%%" + content.text.lstrip("%")
    with parsing(content.origin, "Matrix Market"):
        matrix = sparse.coo_array(scipy.io.mmread(io.BytesIO(text.encode())))
    is_symmetric = "general" not in text.partition("\n")[0].lower()  # Then it lists one triangle.
    graph = _from_adjacency(content.origin, sparse.tril(matrix) if is_symmetric else matrix, 1)
    return replace(graph, is_directed=not is_symmetric)


def _from_adjacency(origin: str, matrix: sparse.coo_array, first: int) -> GraphFile:
    if matrix.shape[0] != matrix.shape[-1] or matrix.dtype.kind == "c":
        raise ValueError(
            f"{origin} holds a {matrix.dtype} matrix of shape {matrix.shape}, but an adjacency "
            "matrix is real and square. Give that, or a table of edges."
        )
    matrix.eliminate_zeros()
    edges = {"source": matrix.row + first, "target": matrix.col + first, "weight": matrix.data}
    return GraphFile(
        Table.of(f"{origin} (nodes)", [("id", pa.array(np.arange(matrix.shape[0]) + first))]),
        Table.of(f"{origin} (edges)", [(name, pa.array(v)) for name, v in edges.items()]),
    )


def read_npz(content: Content) -> GraphFile:
    """Read edges, and each array with a row for each node. Matrices become x0, x1, ..."""
    path = content.origin
    with parsing(path, "npz", "Save arrays of numbers or text, not of objects, with numpy.savez."):
        with np.lib.npyio.NpzFile(content.stream) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive}
        is_sparse = {"format", "shape", "data"} <= arrays.keys()
        matrix = sparse.coo_array(sparse.load_npz(content.stream)) if is_sparse else None
    if matrix is not None:
        return _from_adjacency(path, matrix, 0)

    def first(names: Sequence[str]) -> str | None:
        return next((name for name in names if name in arrays), None)

    def table(kind: str, columns: Mapping[str, np.ndarray]) -> Table:
        try:
            return Table.of(f"{path} ({kind})", [(k, pa.array(v)) for k, v in columns.items()])
        except pa.ArrowException as error:
            raise ValueError(f"{path}: the {kind} must be numbers or text ({error}).") from error

    key = first(EDGES)
    if key is None or arrays[key].ndim != 2 or 2 not in arrays[key].shape:
        raise ValueError(
            f"{path} needs an array 'edges' of shape (n_edges, 2), or 'edge_index' of shape "
            f"(2, n_edges), but has {listing(f'{k} {v.shape}' for k, v in arrays.items())}."
        )
    pairs = arrays.pop(key)
    if pairs.shape[0] != 2 or (key == "edges" and pairs.shape[1] == 2):
        pairs = pairs.T
    weights = {
        k: arrays.pop(k) for k in WEIGHTS if k in arrays and arrays[k].shape == pairs[0].shape
    }
    ids = arrays.pop(first(IDS) or "", None)
    if ids is not None and ids.ndim != 1:
        raise ValueError(f"{path}: the ids have shape {ids.shape}; give one id a node.")
    # An edge_index holds row numbers, as in PyG, even if the ids are numbers too.
    if ids is not None and _are_rows(pairs, len(ids)):
        pairs = ids[pairs] if key == "edge_index" or not np.isin(pairs, ids).all() else pairs
    edges = table("edges", {"source": pairs[0], "target": pairs[1], **weights})
    if ids is None:
        sized = [v for k, v in arrays.items() if v.ndim and k in (*FEATURES, *LABELS)]
        if not sized:
            return GraphFile(None, edges, notes=_unused(path, list(arrays)))
        ids = np.arange(len(sized[0]))
    columns, unused = _node_columns(path, arrays, len(ids))
    return GraphFile(table("nodes", {"id": ids} | columns), edges, notes=_unused(path, unused))


def _unused(path: str, names: list[str]) -> tuple[str, ...]:
    return (f"The arrays {listing(names)} of {path} are not used.",) if names else ()


def _are_rows(array: np.ndarray, n: int) -> bool:
    return array.dtype.kind in "iu" and bool(((array >= 0) & (array < n)).all())


def _node_columns(
    path: str, arrays: Mapping[str, np.ndarray], n: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the columns of the arrays that have a row for each node, and the others' names."""
    columns, unused = {}, []
    for name, array in arrays.items():
        if part := _ROWS.fullmatch(name):
            if not _are_rows(array, n) or array.ndim != 1:
                raise ValueError(f"{path}: {name!r} must list row numbers from 0 to {n - 1}.")
            name, array = f"{part[1] or part[2]}_mask", np.isin(np.arange(n), array)
        is_mask = name.endswith(("_mask", "_masks"))
        if is_mask and array.ndim == 2 and len(array) != n:
            array = array.T
        if array.ndim not in (1, 2) or len(array) != n or name.startswith("edge_"):
            if is_mask or name in (*FEATURES, *LABELS):
                raise ValueError(f"{path}: {name!r} has shape {array.shape}, for {n} nodes.")
            unused.append(name)
            continue
        array = array[:, None] if array.ndim == 1 else array
        if name in LABELS and array.shape[1] > 1:
            raise ValueError(f"{path}: {name!r} has shape {array.shape}; give one class a node.")
        name = "x" if name in FEATURES else name.removesuffix("s") if is_mask else name
        if array.shape[1] == 1 and name != "x":
            columns[name] = array[:, 0]
        else:
            columns |= {f"{name}{index}": column for index, column in enumerate(array.T)}
    return columns, unused
