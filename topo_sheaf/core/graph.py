"""The graph that a layer reads from its incidence and adjacency matrices."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from topo_sheaf.linalg.cache import Memo, is_cacheable
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.pattern import BlockShape, SymmetricPattern
from topo_sheaf.linalg.stored import Entries, entries_of


class Graph:
    """Edges, with optional weights, and the index structure derived from them.

    Whatever belongs to a node and an edge together, such as a restriction map, is listed by
    *end*: the tails of all edges, then their heads.

    Parameters
    ----------
    edges : torch.Tensor, shape = (n_edges, 2)
        The tail and the head of each edge.
    n_nodes : int
        The number of nodes.

    Attributes
    ----------
    ends, opposite : torch.Tensor, shape = (2 * n_edges,)
        The node at each end, and the node at the other end of the same edge.
    weight : torch.Tensor of shape (n_edges,), or None
        The edges' weights.
    memo, patterns : Memo
        For anything that follows from the edges and their weights, and from the edges alone.
    laplacian_of : callable or None
        Set on a stand-in for a graph too large to hold: it gives a layer's Laplacian, from the
        layer and its features.
    """

    laplacian_of: Callable[[Any, Tensor], Any] | None = None

    def __init__(self, edges: Tensor, n_nodes: int) -> None:
        self.n_nodes, self.n_edges = n_nodes, len(edges)
        with torch.inference_mode(False):
            tails, heads = edges.T.clone()
            self.ends, self.opposite = torch.cat([tails, heads]), torch.cat([heads, tails])
        self.weight: Tensor | None = None
        self.memo, self.patterns = Memo(), Memo()

    def weighted(self, weight: Tensor | None) -> "Graph":
        """Return the same edges with other weights, sharing their index structure."""
        graph = copy.copy(self)
        graph.weight, graph.memo = weight, Memo()
        return graph

    def split(self, at_ends: Tensor) -> tuple[Tensor, Tensor]:
        """Split values listed by end, along their last axis, into the tails' and the heads'."""
        at_tails, at_heads = at_ends.split_with_sizes([self.n_edges] * 2, -1)
        return at_tails, at_heads

    def pattern(self, parts: tuple[BlockShape, ...]) -> SymmetricPattern:
        """Return the pattern of a symmetric operator on this graph, with blocks of `parts`."""
        return self.patterns(
            parts, lambda: SymmetricPattern(*self.split(self.ends), self.n_nodes, parts)
        )


@eager
def read_graph(incidence_1: Tensor, adjacency_0: Tensor | None = None) -> Graph:
    """Read edges from the columns of `incidence_1`, and their weights from `adjacency_0`.

    Signs and sizes in `incidence_1` play no part. An edge weighs the mean of the non-zero ones
    among ``|A[u, v]|`` and ``|A[v, u]|``, or 0 if there are none; the diagonal is ignored.

    Examples
    --------
    >>> graph = read_graph(torch.tensor([[-1.0], [1.0]]), torch.tensor([[0.0, 5.0], [0.0, 0.0]]))
    >>> graph.ends, graph.weight
    (tensor([0, 1]), tensor([5.]))
    """
    incidence = entries_of(incidence_1)
    graph = incidence.memo("graph", lambda: _edges(incidence, incidence.values(incidence_1)))
    if adjacency_0 is None:
        return graph
    adjacency = entries_of(adjacency_0)
    memo = incidence.memo.tied_to(adjacency)

    def weigh() -> Graph:
        slots, strays = memo("slots", lambda: _match(graph, adjacency))
        values = adjacency.values(adjacency_0)
        if len(strays):
            _refuse_strays(adjacency, strays[values[strays] != 0])
        both_ways = pad(values.abs(), (0, 1))[slots].view(2, graph.n_edges)
        weight = both_ways.sum(0) / (both_ways != 0).sum(0).clamp(min=1)
        if not is_cacheable(adjacency_0):
            return graph.weighted(weight)
        if not weight.isfinite().all():
            raise ValueError("adjacency_0 holds NaN or infinity: edge weights must be finite.")
        return graph if (weight == 1).all() else graph.weighted(weight)

    return memo("graph", weigh) if is_cacheable(adjacency_0) else weigh()


def _edges(incidence: Entries, values: Tensor) -> Graph:
    """Pair up the two non-zeros of every column."""
    (n_nodes, n_edges), present = incidence.shape, values != 0
    rows, cols = incidence.rows[present], incidence.cols[present]
    counts = cols.bincount(minlength=n_edges)
    if (counts != 2).any():
        column = int((counts != 2).nonzero()[0])
        transposed = bool((rows.bincount(minlength=n_nodes) == 2).all())
        raise ValueError(
            f"Column {column} of incidence_1 has {int(counts[column])} non-zero entries, but "
            "expected two, one for each end of its edge. "
            + (
                "Every row has two, so it looks transposed: pass incidence_1.T."
                if transposed
                else "Drop self-loops and hyperedges. lift(graph).incidence_matrix(1) has none."
            )
        )
    return Graph(rows[cols.argsort(stable=True)].view(n_edges, 2), n_nodes)


def _match(graph: Graph, adjacency: Entries) -> tuple[Tensor, Tensor]:
    """Find each end's entry (one past the last if it has none), and the entries of no edge."""
    count = len(adjacency.keys)
    wanted = graph.ends * graph.n_nodes + graph.opposite
    slots = torch.searchsorted(adjacency.keys, wanted)
    slots[pad(adjacency.keys, (0, 1), value=-1)[slots] != wanted] = count
    stray = pad(adjacency.rows != adjacency.cols, (0, 1)).index_fill_(0, slots, False)
    return slots, stray.nonzero()[:, 0]


def _refuse_strays(adjacency: Entries, strays: Tensor) -> None:
    if len(strays):
        raise ValueError(
            f"adjacency_0 joins nodes {int(adjacency.rows[strays[0]])} and "
            f"{int(adjacency.cols[strays[0]])}, but no column of incidence_1 does. Take both "
            "matrices from the same complex, or leave adjacency_0 out."
        )
