"""A complex as plain tensors, for file formats that hold nothing else."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.kinds import KINDS
from topo_sheaf.core.domains.saved_arrays import SavedArrays, require
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.linalg.sparse import coo_matrix


def to_tensors(cx: Complex) -> dict[str, Tensor]:
    """Return all of a complex but its names of nodes, classes and columns, as dense CPU tensors.

    The keys are "shape", "simplices_1", "simplices_2", ... (rows of nodes), and where they apply
    "corners" and "sizes" (polygons), "max_ring", "edge_weight", "direction", "x_1", "y", and "x_0"
    or its sparse parts. Hypergraphs and combinatorial complexes have "members_1", "sizes_1", ... in
    place of simplices, and an empty tensor that is named for their kind.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.cycle_graph("abc"))
    >>> from_tensors(to_tensors(cx), cx.nodes).cells(2)
    [('a', 'b', 'c')]
    """
    state = {name: torch.from_numpy(array) for name, array in cx.structure.to_arrays().items()}
    state["shape"] = torch.tensor(cx.shape)
    if cx.weight_array is not None:
        state["edge_weight"] = torch.tensor(cx.weight_array)
    if cx.max_ring is not None:
        state["max_ring"] = torch.tensor(cx.max_ring)
    data = {"x_1": cx.x_1, "direction": cx.direction, "y": cx.y}
    state |= {name: tensor for name, tensor in data.items() if tensor is not None}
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
    saved = SavedArrays(state)
    shape = tuple(saved.integers("shape", 1).tolist())
    require(len(shape) > 0, "the shape is empty")
    require(nodes is None or len(set(nodes)) == len(nodes) == shape[0], "node labels do not fit")
    kind = next(kind for kind in KINDS if all(key in state for key in kind.saved_keys))
    cells = kind.from_arrays(saved, shape)
    require(cells.shape == shape, f"there are {cells.shape} cells, not {shape}")

    weights = None
    if "edge_weight" in state:
        weights = to_numpy(state["edge_weight"]).astype(np.float64)
        valid = (np.isfinite(weights) & (weights >= 0)).all()
        require(valid and weights.shape == shape[1:2], "the weights do not fit the edges")
    cx = Complex(cells, None if nodes is None else tuple(nodes), weights)
    cx = cx.replace(x_0=_features(state), **{k: state.get(k) for k in ("x_1", "direction", "y")})
    cx.max_ring = int(saved.integers("max_ring", 0)) if "max_ring" in state else None
    if class_names is None:
        return cx
    require(len(class_names) >= len(cx.class_names or []), "some classes have no name")
    return cx.replace(class_names=class_names)


def _features(state: Mapping[str, Tensor]) -> Tensor | None:
    if "x_0_values" not in state:
        return state.get("x_0")
    values = state["x_0_values"]
    saved = SavedArrays(state)
    indices, shape = saved.integers("x_0_indices", 2), saved.integers("x_0_shape", 1)
    fit = len(shape) == 2 and indices.shape == (2, *values.shape)
    require(fit and (shape > indices.T).all(), "the features lie outside their matrix")
    return coo_matrix(torch.from_numpy(indices), values, shape.tolist())
