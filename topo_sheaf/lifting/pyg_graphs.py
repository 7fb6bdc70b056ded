"""Reading the edges, the faces and the targets of a PyG ``Data``."""

import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList, Integers
from topo_sheaf.core.domains.edge_features import EdgeColumns, as_edge_columns, side_by_side
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.given_data import with_edge_data, with_node_data
from topo_sheaf.core.domains.limits import MAX_ENTRIES, check_cells
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.domains.targets import is_numeric_target
from topo_sheaf.core.node_data import UNLABELLED, to_numpy
from topo_sheaf.lifting.cliques import clique_complex
from topo_sheaf.lifting.closure import closure

logger = logging.getLogger("topo_sheaf")

#: Integer labels of a PyG graph that are below this are taken for class numbers.
MAX_CLASSES = 1 << 16
#: The class number that torch's losses skip.
IGNORED = -100


def is_lifted(data: Any) -> bool:
    """Tell whether a PyG graph holds cells of its own, as `interop.ComplexData` does."""
    return hasattr(type(data), "complex")


def is_mesh(data: Any) -> bool:
    """Tell whether a PyG graph lists its triangles or tetrahedra."""
    return "face" in data


def default_rank(data: Any) -> int:
    """Return the rank of a lifted graph, that of a mesh's faces, or else 2."""
    if is_lifted(data):
        return int(data.bare_complex().max_rank)
    return read_faces(data).shape[1] - 1 if is_mesh(data) else 2


def attribute(data: Any, argument: str, value: Any) -> Any:
    """Return the attribute that `value` names, or `value` itself if it is no name."""
    if isinstance(value, str) and value not in data:
        raise ValueError(f"{argument}={value!r} is no attribute of the graph {data}.")
    return data[value] if isinstance(value, str) else value


def read_cells(data: Any, max_rank: int, weight: Any, max_cells: int) -> Complex:
    """Return the complex of a graph's cliques or of a mesh's faces, without data on its nodes.

    If a mesh has an ``edge_index`` too, that decides: a face that lacks a side there is left out.
    """
    n_nodes, edge_index = data.num_nodes or 0, data.edge_index
    if edge_index is None and ("adj" in data or "adj_t" in data):
        raise ValueError(f"The graph {data} has no edge_index. Lift its adjacency matrix.")
    if edge_index is not None and (edge_index.ndim != 2 or len(edge_index) != 2):
        raise ValueError(f"edge_index must have shape (2, n_edges), but the graph is {data}.")
    edges = np.empty((0, 2), np.int64) if edge_index is None else to_numpy(edge_index).T
    faces = read_faces(data) if is_mesh(data) else None
    if edge_index is None and faces is not None:
        if weight is not None:
            raise ValueError(f"The mesh {data} has no edge_index for its weights to follow.")
        cells = closure(n_nodes, _face_tables(faces), max_rank, max_cells)
        weights = direction = None
    else:
        graph, weights, direction = Simplices.of_arcs(edges, n_nodes, weight)
        if faces is None:
            cells = clique_complex(graph, max_rank, max_cells)
        else:
            cells = mesh_complex(graph, faces, max_rank, max_cells)
    cx = Complex(cells, None, weights, direction)
    if hasattr(data, "num_graphs") and "ptr" in data:
        # After a subgraph is taken, `batch` follows the nodes, and `ptr` does not.
        cx.part_sizes = part_sizes(data.batch, len(data.ptr) - 1)
    source = data.face if edge_index is None and is_mesh(data) else edge_index
    return cx.to(source.device) if isinstance(source, Tensor) else cx


def part_sizes(batch: Tensor, n_graphs: int = 0) -> tuple[int, ...]:
    """Count the nodes of each graph of a batch, given the number of each node's graph."""
    if len(batch) and (batch[0] < 0 or (batch.diff() < 0).any()):
        raise ValueError("batch must ascend from 0, as it does in PyG's batches.")
    return tuple(batch.bincount(minlength=n_graphs).tolist())


def read_faces(data: Any) -> Integers:
    """Return a mesh's faces as rows of nodes: three for a triangle, four for a tetrahedron."""
    face, n_nodes = to_numpy(data.face), data.num_nodes or 0
    if face.ndim != 2 or len(face) not in (3, 4):
        raise ValueError(
            "face must have shape (3, n_triangles) or (4, n_tetrahedra), as in PyG, but has shape "
            f"{face.shape}. Transpose it, or delete it to fill the graph's cliques."
        )
    if face.size and face.max() >= n_nodes:
        raise ValueError(
            f"face lists node {face.max()}, but the mesh has {n_nodes} nodes. PyG does not "
            "renumber face when it takes a subgraph: apply Lift() to the whole mesh first."
        )
    return as_rows("face", face.T, n_nodes)


def _face_tables(faces: Integers) -> list[Integers]:
    """Sort the nodes of each face. One that repeats a node is the smaller simplex that it spans."""
    faces = np.sort(faces)
    is_new = np.diff(faces, prepend=-1) > 0
    sizes = is_new.sum(axis=1)
    return [faces[is_new & (sizes == size)[:, None]].reshape(-1, size) for size in np.unique(sizes)]


def mesh_complex(graph: Simplices, faces: Integers, max_rank: int, max_cells: int) -> Simplices:
    """Return a graph with those simplices of a mesh's faces whose edges it all has."""
    mesh = closure(graph.shape[0], _face_tables(faces), max_rank, max_cells)
    if not np.array_equal(mesh.graph.keys[1], graph.keys[1]):
        cells = CellList.concatenate(map(mesh.cell_list, range(2, max_rank + 1)))
        mesh = Simplices.on_graph(graph, Simplices.supported_by(graph, cells), max_rank)
    check_cells(sum(mesh.shape), max_rank, max_cells)
    return mesh


def with_edge_attributes(cx: Complex, data: Any, edge_x: Any) -> Complex:
    """Give a complex features on the columns of ``edge_index``, given as values or by name."""
    if edge_x is False:
        return cx
    edge_index = data.edge_list()[0] if is_lifted(data) else data.edge_index
    edges = np.empty((0, 2), np.int64) if edge_index is None else to_numpy(edge_index).T
    names = [edge_x] if isinstance(edge_x, str) else edge_x
    if isinstance(names, list) and names and all(isinstance(n, str) and n in data for n in names):
        edge_x = side_by_side({name: _columns(data, name, len(edges)) for name in names})
    return with_edge_data(cx, edges, attribute(data, "edge_x", edge_x))


def with_own_edge_attributes(cx: Complex, data: Any, names: list[str]) -> Complex:
    """Give a complex those of the named attributes that the graph has.

    Nobody asked for them, so if they are unfit they are left out with a warning.
    """
    if not (names := [name for name in names if name in data]):
        return cx
    try:
        return with_edge_attributes(cx, data, names)
    except (ValueError, TypeError) as error:
        logger.warning("The complex has no x_1, since %s is unfit: %s", " or ".join(names), error)
        return cx


def _columns(data: Any, name: str, n_edges: int) -> EdgeColumns:
    """Read an attribute of the edges. The numbers in ``edge_type`` name relations."""
    values = data[name]
    if name != "edge_type" or not isinstance(values, Tensor) or values.shape != (n_edges,):
        return as_edge_columns(values, n_edges, name)
    types = values.unique()
    if len(types) * n_edges > MAX_ENTRIES:
        raise ValueError(
            f"{len(types):,} types of {n_edges:,} edges make over {MAX_ENTRIES:,} one-hot "
            "entries. Merge rare types, or pass an embedding of them as edge_x."
        )
    one_hot = (values[:, None] == types).to(torch.get_default_dtype())
    return EdgeColumns(one_hot, [f"{name}={each}" for each in types.tolist()])


def with_targets(cx: Complex, data: Any, y: Any) -> Complex:
    """Give a complex targets that are given as values or by name. None stands for ``data.y``."""
    if y is None or (isinstance(y, str) and y == "y" and y in data):
        return with_own_targets(cx, data.y)
    return with_node_data(cx, None, attribute(data, "y", y))


def with_own_targets(cx: Complex, y: Any) -> Complex:
    """Give a complex a PyG graph's own targets, if they are the nodes' and not the graph's."""
    if y is None or np.shape(y)[:1] != cx.shape[:1]:
        return cx
    if not isinstance(y, Tensor) or not y.numel():
        return with_node_data(cx, None, y)
    values = to_numpy(y)
    if y.is_floating_point():
        values = np.where(values == IGNORED, np.nan, values)
    if is_numeric_target(values):
        return cx.replace(y=y)
    values = values.ravel().astype(np.float64)
    numbers = np.where(np.isnan(values) | (values == IGNORED), UNLABELLED, values)
    signs = (abs(values) == 1).all() and values.min() < values.max()
    if signs or numbers.min() < UNLABELLED or numbers.max() >= MAX_CLASSES:
        return with_node_data(cx, None, y)
    # The graphs of a data set share their class numbers, though one may lack some classes.
    return cx.replace(y=torch.from_numpy(numbers.astype(np.int64)))
