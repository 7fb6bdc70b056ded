"""From joined tables to a complex, without features."""

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.edge_lists import merge_edges
from topo_sheaf.core.domains.given_data import with_direction
from topo_sheaf.data.files.joining.graph_tables import GraphTables
from topo_sheaf.lifting import MAX_CELLS, from_edges, from_hyperedges
from topo_sheaf.lifting.closure import closure


def build_complex(
    tables: GraphTables, max_rank: int, relative_weights: bool = False, directed: bool = False
) -> Complex:
    """Return a hypergraph, the listed simplices, or else a graph with its cliques up to `max_rank`.

    With `relative_weights`, weights are divided by their median. With `directed`, arcs stay arcs.
    """
    ids, groups = tables.ids.to_pylist(), tables.groups
    if groups is not None and tables.is_hypergraph:
        weights = groups.weights
        weights = weights / _unit(weights) if weights is not None and relative_weights else weights
        return from_hyperedges(CellList(groups.members, groups.sizes), ids, weight=weights)
    if groups is not None:
        edges = np.sort(tables.edges[tables.edges[:, 0] != tables.edges[:, 1]])
        cells = [table for table in (edges, *groups.by_size()) if len(table)]
        return Complex(closure(len(ids), cells, max_rank, MAX_CELLS), tuple(ids))
    edges, weights = tables.edges, tables.weights
    if weights is not None:
        edges, weights = _without_empty_reversals(edges, weights, len(ids))
        if relative_weights:
            weights = weights / _unit(np.asarray(merge_edges(edges, len(ids), weights)[1]))
    arcs = tables.arcs if directed else None
    each_is_an_arc = arcs is not None and np.array_equal(arcs, edges)  # Then one sort serves both.
    cx = from_edges(edges, ids, max_rank, weight=weights, directed=each_is_an_arc)
    return cx if arcs is None or each_is_an_arc else with_direction(cx, arcs)


def _without_empty_reversals(
    edges: NDArray[np.int64], weights: NDArray[np.float64], n_nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Take a weight of 0 to mean no arc, where the opposite arc has a weight to give the edge."""
    kept = weights > 0
    kept[~kept] = ~np.isin(edges[~kept] @ [1, n_nodes], edges[kept] @ [n_nodes, 1])
    return edges[kept], weights[kept]


def _unit(weights: NDArray[np.float64]) -> float:
    """Return the median weight, or more if others would then overflow."""
    return max(np.median(weights[weights > 0]), weights.max() / 1e12) if weights.any() else 1.0
