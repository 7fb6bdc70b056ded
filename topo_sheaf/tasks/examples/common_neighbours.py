"""The heuristic that a link predictor has to beat (Liben-Nowell and Kleinberg, 2007)."""

import numpy as np
from scipy import sparse

from topo_sheaf.core.domains.cell_list import Integers

_BLOCK = 2**22
"""About this many neighbours are looked up at a time."""


def common_neighbours(edges: Integers, n_nodes: int, pairs: Integers) -> Integers:
    """Count the nodes that are joined to both nodes of each pair.

    Only the neighbours of the node that has fewer are visited, so hubs cost little.

    Examples
    --------
    >>> square = np.array([[0, 1], [0, 3], [1, 2], [2, 3]])
    >>> common_neighbours(square, 4, np.array([[0, 2], [0, 1]]))
    array([2, 0])
    """
    arcs = np.concatenate([edges, edges[:, ::-1]])
    adjacency = sparse.csr_array((np.ones(len(arcs), bool), tuple(arcs.T)), (n_nodes, n_nodes))
    degrees, keys = np.diff(adjacency.indptr), np.sort(arcs @ [n_nodes, 1])
    by_degree = np.take_along_axis(pairs, degrees[pairs].argsort(axis=1), axis=1)
    blocks = degrees[by_degree[:, 0]].cumsum() // _BLOCK

    def count(block: Integers) -> Integers:
        owners, neighbours = adjacency[block[:, 0]].nonzero()
        wanted = block[owners, 1] * n_nodes + neighbours
        is_shared = keys.take(keys.searchsorted(wanted), mode="clip") == wanted
        return np.bincount(owners[is_shared], minlength=len(block))

    parts = np.split(by_degree, np.flatnonzero(np.diff(blocks)) + 1)
    return np.concatenate([count(part) for part in parts])
