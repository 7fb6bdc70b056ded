"""Spanning forests, and products along their paths."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from topo_sheaf.core.analysis.solvers.blocks import Array


def components(tails: Array, heads: Array, n_nodes: int) -> tuple[int, Array]:
    """Return the number of a graph's connected components, and the component of each node."""
    count, labels = connected_components(_adjacency(tails, heads, n_nodes), directed=False)
    return int(count), labels


def _adjacency(tails: Array, heads: Array, n_nodes: int) -> sparse.csr_array:
    ends = tails.astype(np.int32), heads.astype(np.int32)  # What SciPy's graph routines take.
    return sparse.csr_array((np.ones(len(tails)), ends), (n_nodes, n_nodes))


class Forest:
    """A breadth-first tree in each component of a graph.

    Attributes
    ----------
    n_trees : int
        The number of components.
    labels : numpy.ndarray
        The component of each node.
    depth : float
        The most edges between a node and its root.
    """

    def __init__(self, tails: Array, heads: Array, n_nodes: int) -> None:
        graph = _adjacency(tails, heads, n_nodes)
        self.n_trees, self.labels = connected_components(graph, directed=False)
        roots = np.unique(self.labels, return_index=True)[1]
        depths, parents, _ = dijkstra(graph, False, roots, return_predecessors=True, min_only=True)
        parents[roots] = roots
        self.depth, self._parents, self._ends = float(depths.max()), parents, (tails, heads)

    def accumulate(
        self,
        steps: Array,
        identity: Array | float,
        combine: Callable[[Array, Array], Array],
        invert: Callable[[Array], Array],
    ) -> Array:
        """Combine `steps`, which lead from tails to heads, from its root down to each node."""
        (tails, heads), parents = self._ends, self._parents
        result = np.full((len(parents), *steps.shape[1:]), identity)
        down, up = parents[heads] == tails, parents[tails] == heads
        result[heads[down]], result[tails[up]] = steps[down], invert(steps[up])
        while (parents != parents[parents]).any():
            result, parents = combine(result, result[parents]), parents[parents]
        return result
