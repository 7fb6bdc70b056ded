"""A complex as plain tensors, for file formats that hold nothing else."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.core.polygons import Polygons
from topo_sheaf.core.simplices import Integers, Simplices
from topo_sheaf.linalg.sparse import coo_matrix


def to_tensors(cx: Complex) -> dict[str, Tensor]:
    """Return all of a complex but its `nodes` and `class_names`, as dense CPU tensors.

    The keys are "shape", "simplices_1", "simplices_2", ... (rows of nodes), and where they apply
    "corners" and "sizes" (polygons), "edge_weight", "y", and "x_0" or its sparse parts.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.cycle_graph("abc"))
    >>> from_tensors(to_tensors(cx), cx.nodes).cells(2)
    [('a', 'b', 'c')]
    """
    cells = cx.structure
    simplices = cells if isinstance(cells, Simplices) else cells.graph
    arrays = {f"simplices_{rank}": simplices.table(rank) for rank in range(1, len(cx.shape))}
    if isinstance(cells, Polygons):
        arrays |= {"corners": cells.corners.copy(), "sizes": cells.sizes.copy()}
    state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    state["shape"] = torch.tensor(cx.shape)
    if cx.weight_array is not None:
        state["edge_weight"] = torch.tensor(cx.weight_array)
    if cx.y is not None:
        state["y"] = cx.y
    if cx.x_0 is not None and cx.x_0.is_sparse:
        x = cx.x_0.coalesce()
        state |= {"x_0_indices": x.indices(), "x_0_values": x.values()}
        state["x_0_shape"] = torch.tensor(x.shape)
    elif cx.x_0 is not None:
        state["x_0"] = cx.x_0
    return {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}


def from_tensors(
    state: Mapping[str, Tensor],
    nodes: Sequence[Hashable] | None = None,
    class_names: Sequence[Hashable] | None = None,
) -> Complex:
    """Rebuild a complex from `to_tensors`, or raise a ValueError if they describe none."""
    shape = tuple(_integers(state, "shape", 1).tolist())
    _require(len(shape) > 0, "the shape is empty")
    _require(nodes is None or len(set(nodes)) == len(nodes) == shape[0], "node labels do not fit")
    simplices = Simplices([np.arange(shape[0], dtype=np.int64)])
    for rank in range(1, len(shape)):
        simplices = _with_rank(simplices, _integers(state, f"simplices_{rank}", 2, shape[0]))
    cells = _with_polygons(simplices, state) if "corners" in state else simplices
    _require(cells.shape == shape, f"there are {cells.shape} cells, not {shape}")

    weights = None
    if "edge_weight" in state:
        weights = to_numpy(state["edge_weight"]).astype(np.float64)
        valid = (np.isfinite(weights) & (weights >= 0)).all()
        _require(valid and weights.shape == shape[1:2], "the weights do not fit the edges")
    cx = Complex(cells, None if nodes is None else tuple(nodes), weights)
    cx = cx.replace(x_0=_features(state), y=state.get("y"))
    if class_names is None:
        return cx
    _require(len(class_names) >= len(cx.class_names or []), "some classes have no name")
    return cx.replace(class_names=class_names)


def _with_rank(simplices: Simplices, table: Integers) -> Simplices:
    rank = len(simplices.shape)
    _require(table.shape[1] == rank + 1, f"simplices of rank {rank} have {table.shape[1]} nodes")
    _require((np.diff(table) > 0).all(), "the nodes of a simplex do not ascend")
    _require(not simplices.lacks_face(table).any(), "a simplex lacks a face")
    keys = simplices.encode(table)
    _require((np.diff(keys) > 0).all(), "the simplices are out of order")
    return Simplices([*simplices.keys, keys])


def _with_polygons(graph: Simplices, state: Mapping[str, Tensor]) -> Polygons:
    corners = _integers(state, "corners", 1, graph.shape[0])
    sizes = _integers(state, "sizes", 1, len(corners) + 1)
    fit = sizes.sum() == len(corners) and (len(graph.shape) > 2 or not len(sizes))
    _require(fit and not any(graph.shape[2:]), "the polygons do not fit the complex")
    polygons = Polygons(graph, corners, sizes)
    _require(polygons.first_irregular() is None, "a polygon is no cycle of the graph")
    return polygons


def _features(state: Mapping[str, Tensor]) -> Tensor | None:
    if "x_0_values" not in state:
        return state.get("x_0")
    values = state["x_0_values"]
    indices, shape = _integers(state, "x_0_indices", 2), _integers(state, "x_0_shape", 1)
    fit = len(shape) == 2 and indices.shape == (2, *values.shape)
    _require(fit and (shape > indices.T).all(), "the features lie outside their matrix")
    return coo_matrix(torch.from_numpy(indices), values, shape.tolist())


def _integers(state: Mapping[str, Tensor], name: str, ndim: int, below: float = np.inf) -> Integers:
    _require(name in state, f"{name!r} is missing")
    array = to_numpy(state[name])
    _require(array.dtype == np.int64 and array.ndim == ndim, f"{name!r} has the wrong type")
    _require(((array >= 0) & (array < below)).all(), f"{name!r} is out of range")
    return array.copy()


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"These tensors describe no complex: {problem}. Save it again.")
