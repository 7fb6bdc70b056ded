"""Reading PyG's ``HeteroData`` as one complex, whose features tell the types apart.

Each node type has its own columns of `x_0`: a column of ones, and then its features. So the one
linear encoder of any model is a separate encoder, with its own bias, for each type. Each edge type
has its own columns of `x_1` in the same way, from which map learners choose its restriction maps.
"""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_features import EdgeColumns, as_edge_columns
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.given_data import with_edge_data
from topo_sheaf.core.node_data import UNLABELLED, as_features, to_numpy
from topo_sheaf.lifting.arrays import from_edges
from topo_sheaf.lifting.pyg_graphs import with_own_targets
from topo_sheaf.linalg.sparse import coo_matrix


def is_heterogeneous(data: Any) -> bool:
    """Tell PyG's ``HeteroData`` by its interface, since importing PyG takes seconds."""
    return hasattr(type(data), "node_types") and hasattr(type(data), "edge_stores")


def from_hetero_data(
    data: Any, max_rank: int, *, x: Any, y: Any, edge_x: Any, weight: Any, max_cells: int
) -> Complex:
    """Lift a heterogeneous graph. Types are sorted, and node k of a type is called ``"type:k"``.

    `y` names the node type whose ``y`` are the targets, if several have any.
    """
    if x is not None or weight is not None or not (edge_x is None or edge_x is False):
        raise ValueError(
            "A HeteroData brings the x and edge_attr of each type: leave out x, edge_x and weight."
        )
    starts = _starts(data)
    labels = [f"{kind}:{k}" for kind in starts for k in range(data[kind].num_nodes)]
    relations = sorted(data.edge_types)
    lists = [_edges(data, relation, starts) for relation in relations]
    edges = torch.cat([torch.empty(0, 2, dtype=torch.int64), *lists]).numpy()
    x_0 = _node_features(data)
    cx = from_edges(edges, labels, max_rank, x=x_0, directed=None, max_cells=max_cells)
    if relations and edge_x is None:
        cx = with_edge_data(cx, edges, _edge_features(data, relations))
    if (kind := labelled_type(data, y)) is None:
        return cx
    targets = data[kind].y
    if targets.is_floating_point() or targets[:1].numel() > 1:
        wide = targets.to(torch.promote_types(targets.dtype, torch.float32))
        return with_own_targets(cx, on_all_nodes(data, kind, wide, torch.nan))
    return with_own_targets(cx, on_all_nodes(data, kind, targets.long(), UNLABELLED))


def labelled_type(data: Any, wanted: Any = None) -> str | None:
    """Return the node type that has the targets, or None if none has any."""
    kinds = [kind for kind in sorted(data.node_types) if "y" in data[kind]]
    if wanted is None and len(kinds) < 2:
        return kinds[0] if kinds else None
    if not isinstance(wanted, str) or wanted not in kinds:
        raise ValueError(
            f"The node types with a y are {kinds}. Name one, as in lift(data, y=TYPE), or delete "
            "the y of all but one."
        )
    return wanted


def on_all_nodes(data: Any, kind: str, values: Tensor, fill: float) -> Tensor:
    """Extend values on the nodes of one type to all nodes, giving the others `fill`."""
    if len(values) != (count := data[kind].num_nodes):
        raise ValueError(f"There are {count} nodes of type {kind!r}, but {len(values)} values.")
    result = values.new_full((data.num_nodes, *values.shape[1:]), fill, device="cpu")
    result[(start := _starts(data)[kind]) : start + count] = values
    return result


def _starts(data: Any) -> dict[str, int]:
    """Return the first row of each node type."""
    kinds = sorted(data.node_types)
    if unsized := [kind for kind in kinds if not {"x", "num_nodes"} & set(data[kind].keys())]:
        raise ValueError(f"The node type {unsized[0]!r} has no x: give it one, or set num_nodes.")
    return dict(zip(kinds, accumulate((data[k].num_nodes for k in kinds), initial=0), strict=False))


def _edges(data: Any, relation: tuple[str, str, str], starts: dict[str, int]) -> Tensor:
    """Return the edges of one type, as pairs of rows among all nodes."""
    name, store, sides = "__".join(relation), data[relation], []
    if "edge_index" not in store or not {relation[0], relation[2]} <= starts.keys():
        raise ValueError(f"The edge type {relation} needs an edge_index, between known node types.")
    for side, kind in zip(to_numpy(store.edge_index), relation[::2], strict=True):
        rows = as_rows(f"The edge_index of {name}", side, data[kind].num_nodes)
        sides.append(torch.as_tensor(rows).long() + starts[kind])
    return torch.stack(sides, 1)


def _node_features(data: Any) -> Tensor:
    """Put each type's ones and features on a block diagonal, which is sparse if mostly empty."""
    indices, values, corner = [], [], torch.zeros(2, 1, dtype=torch.int64)
    for kind in sorted(data.node_types):
        count = data[kind].num_nodes
        own = [as_features(data[kind].x, count).detach().cpu()] if "x" in data[kind] else []
        for block in (torch.ones(count, 1), *own):
            entries = block.to_sparse().coalesce()
            indices.append(entries.indices() + corner)
            values.append(entries.values())
            corner[1] += block.shape[1]
        corner[0] += count
    x_0 = coo_matrix(torch.cat(indices, 1), torch.cat(values), corner[:, 0].tolist()).coalesce()
    # A sparse entry takes the memory of five dense ones.
    return x_0.to_dense() if x_0.shape.numel() <= 5 * len(x_0.values()) else x_0


def _edge_features(data: Any, relations: list[tuple[str, str, str]]) -> EdgeColumns:
    """Put each type's ones and ``edge_attr`` on a block diagonal, and name the columns."""
    blocks, names = [], []
    for relation in relations:
        store, name = data[relation], "__".join(relation)
        block = torch.ones(store.edge_index.shape[1], 1)
        if "edge_attr" in store:
            own = as_edge_columns(store.edge_attr, len(block), name)
            block = torch.cat([block, own.values.detach().cpu()], 1)
        blocks.append(block)
        names += [name, *(f"{name}[{k}]" for k in range(block.shape[1] - 1))]
    return EdgeColumns(torch.block_diag(*blocks), names)
