"""From joined tables to a complex, without features."""

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_lists import merge_edges
from topo_sheaf.data.files.graph_tables import GraphTables
from topo_sheaf.lifting import MAX_CELLS, from_edges
from topo_sheaf.lifting.closure import closure


def build_complex(tables: GraphTables, max_rank: int, relative_weights: bool) -> Complex:
    """Fill the graph's cliques up to `max_rank` or, if simplices are listed, only those."""
    ids = tables.ids.to_pylist()
    if tables.simplices is None:
        edges, weights = tables.edges, tables.weights
        if weights is not None:
            edges, weights = _without_empty_reversals(edges, weights, len(ids))
            weights = weights / _unit(edges, weights, len(ids)) if relative_weights else weights
        return from_edges(edges, ids, max_rank, weight=weights)
    edges = np.sort(tables.edges[tables.edges[:, 0] != tables.edges[:, 1]])
    cells = [table for table in (edges, *tables.simplices) if len(table)]
    return Complex(closure(len(ids), cells, max_rank, MAX_CELLS), tuple(ids))


def _without_empty_reversals(
    edges: NDArray[np.int64], weights: NDArray[np.float64], n_nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Take a weight of 0 to mean no arc, where the opposite arc has a weight to give the edge."""
    kept = weights > 0
    kept[~kept] = ~np.isin(edges[~kept] @ [1, n_nodes], edges[kept] @ [n_nodes, 1])
    return edges[kept], weights[kept]


def _unit(edges: NDArray[np.int64], weights: NDArray[np.float64], n_nodes: int) -> float:
    """Return the median weight of the merged edges, or more if others would then overflow."""
    merged = np.asarray(merge_edges(edges, n_nodes, weights)[1])
    return max(float(np.median(merged[merged > 0])), merged.max() / 1e12) if merged.any() else 1.0
