"""From a graph to the hypergraph of its neighbourhoods, and from groups back to a graph."""

from itertools import pairwise

import numpy as np
import torch

from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.hyperedges import Hyperedges
from topo_sheaf.core.domains.limits import CHUNK, MAX_ENTRIES
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.node_data import to_numpy


def neighbourhood_hypergraph(cx: Complex, hops: int, max_members: int) -> Complex:
    """Give each node a hyperedge of all nodes within `hops` of it, itself among them.

    This is TopoBench's k-hop lifting, except that equal neighbourhoods merge into a weight.
    """
    from scipy.sparse import csr_array, eye_array, vstack

    if not cx.is_oriented:
        raise ValueError(f"hops makes a hypergraph of a graph, but {cx} has groups: leave it out.")
    n_nodes, edges = cx.shape[0], cx.structure.graph.table(1)
    upper = csr_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(n_nodes, n_nodes))
    reach = eye_array(n_nodes, dtype=bool, format="csr")
    step = upper + upper.T + reach
    for _ in range(hops if len(edges) else 0):
        # Rows go in blocks of bounded size, so that a refusal comes before the memory is spent.
        bounds = np.minimum(reach @ np.diff(step.indptr).astype(np.int64), n_nodes)
        cuts = np.flatnonzero(np.diff(bounds.cumsum() // (8 * CHUNK))) + 1
        blocks, n_members = [], 0
        for start, stop in pairwise([0, *cuts.tolist(), n_nodes]):
            blocks.append(reach[start:stop] @ step)
            if (n_members := n_members + blocks[-1].nnz) > max_members:
                raise ValueError(
                    f"With hops={hops} the hyperedges have at least {n_members:,} members in all, "
                    f"more than max_cells={max_members:,}. Lower hops. If you have the memory, you "
                    "can also lift the graph in Python and raise max_cells."
                )
        if n_members == reach.nnz:
            break
        reach = vstack(blocks, format="csr")
    listed = CellList(reach.indices.astype(np.int64), np.diff(reach.indptr).astype(np.int64))
    result = cx.on_same_nodes(*Hyperedges.of_lists(listed, n_nodes)[:2])
    result.hops = hops
    return result


def clique_expansion(cx: Complex, *, max_entries: int = MAX_ENTRIES) -> Complex:
    """Return the graph that joins every two nodes of a hyperedge, for models that need edges.

    Each edge weighs the sum of the weights of the hyperedges that hold both its nodes. The nodes
    keep their labels and data. A group of k nodes gives k (k - 1) / 2 edges.

    Parameters
    ----------
    cx : Complex
        A hypergraph, or a combinatorial complex, whose cells of rank 1 are then used.
    max_entries : int
        Refuse a graph whose adjacency matrix could have more entries.

    Examples
    --------
    >>> from topo_sheaf.lifting import from_hyperedges
    >>> graph = clique_expansion(from_hyperedges([[0, 1, 2], [1, 2]], nodes=3))
    >>> graph.cells(1), graph.edge_weight
    ([(0, 1), (0, 2), (1, 2)], tensor([1., 1., 2.]))
    """
    check_complex(cx)
    adjacency = cx.adjacency_matrix(0, dtype=torch.float64, max_entries=max_entries)
    pairs, weights = to_numpy(adjacency.indices()).T, to_numpy(adjacency.values())
    is_upper = pairs[:, 0] < pairs[:, 1]
    return cx.on_same_nodes(*Simplices.of_edges(pairs[is_upper], cx.shape[0], weights[is_upper]))
