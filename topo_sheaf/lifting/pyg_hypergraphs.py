"""Reading PyG's hyperedge index, whose columns are pairs of a node and a hyperedge."""

import sys
from typing import Any

import numpy as np

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.given_data import with_node_data
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.lifting.groups import from_hyperedges
from topo_sheaf.lifting.pyg_graphs import attribute, part_sizes, with_targets


def is_hypergraph(data: Any) -> bool:
    """Tell a ``HyperGraphData``, or a ``Data`` that has a ``hyperedge_index`` and no edges."""
    module = sys.modules.get("torch_geometric.data.hypergraph_data")
    if module and isinstance(data, module.HyperGraphData):
        return True
    return "hyperedge_index" in data and "edge_index" not in data


def from_hypergraph_data(
    data: Any, max_rank: int, *, x: Any, y: Any, edge_x: Any, weight: Any, max_cells: int
) -> Complex:
    """Read a PyG hypergraph or a batch of them. The arguments are those of `lift`."""
    prefix = "hyper" if "hyperedge_index" in data else ""
    index = data[f"{prefix}edge_index"]
    if index.ndim != 2 or len(index) != 2 or (index < 0).any():
        raise ValueError(
            f"{prefix}edge_index must have shape (2, n_incidences), with nodes in its first row "
            f"and hyperedges in its second, both counted from 0, but the data is {data}."
        )
    n_nodes = _count_nodes(data, index)
    members, numbers = as_rows("the nodes of hyperedges", index[0], n_nodes), to_numpy(index[1])
    is_batch = hasattr(data, "num_graphs") and "ptr" in data
    if is_batch:
        # PyG shifts both rows of a hyperedge_index by the nodes, so the numbers can collide.
        numbers = numbers + to_numpy(data.batch)[members] * (numbers.max(initial=0) + 1)
    used, owners, sizes = np.unique(numbers, return_inverse=True, return_counts=True)

    def of_used(argument: str, given: Any) -> Any:
        """Leave out the rows of hyperedges that have no members."""
        values = attribute(data, argument, given)
        if values is None or values is False or len(values) == len(used):
            return values
        if is_batch or len(values) <= used.max(initial=0):
            raise ValueError(
                f"{argument} has {len(values)} rows, but needs one for each hyperedge of {data}."
            )
        return values[used] if hasattr(values, "shape") else [values[row] for row in used]

    weight = of_used("weight", f"{prefix}edge_weight" if weight is True else weight)
    edge_x = of_used(
        "edge_x", getattr(data, f"{prefix}edge_attr", None) if edge_x is None else edge_x
    )
    listed = CellList(members[owners.argsort(kind="stable")], sizes)
    cx = from_hyperedges(listed, n_nodes, edge_x=edge_x, weight=weight).skeleton(max_rank)
    if is_batch:
        cx.part_sizes = part_sizes(data.batch, len(data.ptr) - 1)
    cx = with_node_data(cx.to(index.device), data.x if x is None else attribute(data, "x", x), None)
    return with_targets(cx, data, y)


def _count_nodes(data: Any, index: Any) -> int:
    """PyG's own count is wrong for isolated nodes if there are as many nodes as hyperedges."""
    if data.x is not None:
        return len(data.x)
    return int(data.to_dict().get("num_nodes", index[0].max() + 1 if index.numel() else 0))
