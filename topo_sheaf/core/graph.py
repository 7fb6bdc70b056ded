"""The graph that a layer on nodes works on, and how it is read from matrices."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from topo_sheaf.core.incidence import Incidence
from topo_sheaf.linalg.backends import Values
from topo_sheaf.linalg.cache import Memo, is_cacheable
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.pattern import BlockPattern, SquarePattern, SymmetricPattern
from topo_sheaf.linalg.roots import magnitude
from topo_sheaf.linalg.stored import Entries, entries_of


def tails_and_heads(at_ends: Tensor) -> tuple[Tensor, Tensor]:
    """Split values that are listed by end, along their last axis, into the two halves."""
    at_tails, at_heads = at_ends.split_with_sizes([at_ends.shape[-1] // 2] * 2, -1)
    return at_tails, at_heads


class Graph(Incidence):
    """The incidences of two-ended edges, with optional weights, in a layout that is faster.

    They are listed by *end*: the tails of all edges, then their heads. So the two maps of every
    edge lie in two contiguous halves. `sorted_by_cell` restores the usual order.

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
    features : torch.Tensor of shape (n_edges, edge_channels), or None
        The edges' features, for map learners to read.
    direction : torch.Tensor of shape (n_edges,), or None
        +1 for an arc from tail to head, -1 for the reverse, and 0 for both.
    """

    features: Tensor | None = None
    direction: Tensor | None = None
    split = staticmethod(tails_and_heads)

    def __init__(self, edges: Tensor, n_nodes: int) -> None:
        self.n_nodes, self.n_edges = self.shape = n_nodes, len(edges)
        with torch.inference_mode(False):
            ring = torch.cat([edges[:, 0], edges[:, 1], edges[:, 0]])
            self.ends, self.opposite = ring[: 2 * len(edges)], ring[len(edges) :]
        self.faces = self.ends
        self.weight: Tensor | None = None
        self.patterns, self.memo = Memo(), Memo()

    @staticmethod
    def of(incidence: Incidence) -> "Graph | None":
        """Return the graph with these incidences, if each cell has two faces of opposite sign."""
        if isinstance(incidence, Graph):
            return incidence

        def build() -> Graph | None:
            n_faces, n_cells = incidence.shape
            if len(incidence.faces) != 2 * n_cells:
                return None
            cells, signs = incidence.cells.view(-1, 2), incidence.signs.view(-1, 2)
            if ((cells[:, 0] != cells[:, 1]) | (signs[:, 0] == signs[:, 1])).any():
                return None
            return Graph(incidence.faces.view(-1, 2), n_faces)

        return incidence.patterns("graph", build)

    @property
    def cells(self) -> Tensor:  # type: ignore[override]
        """The edge of each end."""
        count, device = self.n_edges, self.ends.device
        return self.patterns("cells", lambda: torch.arange(count, device=device).repeat(2))

    @property
    def signs(self) -> Tensor:  # type: ignore[override]
        """-1 at each tail and +1 at each head."""

        def build() -> Tensor:
            signs = torch.ones_like(self.ends, dtype=torch.int8)
            signs[: self.n_edges] = -1
            return signs

        return self.patterns("signs", build)

    def _bounds(self, size: int) -> list[int]:
        return [*range(0, self.n_edges, size), self.n_edges]

    def sorted_by_cell(self, values: Tensor) -> Tensor:
        """Put the values of each edge's two ends side by side."""
        return values.unflatten(-1, (2, self.n_edges)).mT.flatten(-2)

    def weighted(self, weight: Tensor | None) -> "Graph":
        """Return the same edges with other weights, sharing their index structure."""
        graph = copy.copy(self)
        graph.weight, graph.memo = weight, Memo()
        return graph

    def with_features(self, features: Tensor | None) -> "Graph":
        """Return the same graph with features on its edges, sharing all that is cached."""
        if features is self.features:
            return self
        graph = copy.copy(self)
        graph.features = features
        return graph

    def with_direction(self, direction: Tensor | None) -> "Graph":
        """Return the same graph with directions on its edges, sharing all that is cached."""
        if direction is self.direction:
            return self
        graph = copy.copy(self)
        graph.direction = None if direction is None else direction.to(self.ends.device)
        return graph

    def edge_weights(self, dtype: torch.dtype) -> Values | None:
        """Hand the backend the edges' weights, if they have any."""
        return None if self.weight is None else self.listed(self.weight.to(dtype))

    def from_opposite(self, at_nodes: Tensor) -> Values:
        """Give each end the entry of the node at the other end of its edge."""
        return self.backend.gather(at_nodes, self.opposite)

    def matrix(self, at_ends: Sequence[Values], at_nodes: Sequence[Tensor] = ()) -> Operator:
        """Return a matrix on the nodes, with a block from each end's opposite node to its own.

        Each block is the direct sum of one from every stack of `at_ends`. The stacks of
        `at_nodes`, if there are any, fill the diagonal in the same way.

        Examples
        --------
        >>> edge = Graph(torch.tensor([[0, 1]]), n_nodes=2)
        >>> edge.matrix([torch.tensor([[2.0, 3.0]])], [torch.tensor([[1.0, 4.0]])]).to_dense()
        tensor([[1., 2.],
                [3., 4.]])
        """
        return self._matrix(SquarePattern if at_nodes else BlockPattern, at_ends, at_nodes)

    def symmetric_matrix(self, at_edges: Sequence[Values], at_nodes: Sequence[Tensor]) -> Operator:
        """Return a symmetric matrix, given its blocks at (tail, head) and on the diagonal."""
        return self._matrix(SymmetricPattern, at_edges, at_nodes)

    def _matrix(
        self, kind: type[BlockPattern], listed: Sequence[Values], at_nodes: Sequence[Tensor]
    ) -> Operator:
        parts = tuple(part.shape[:-1] for part in listed)

        def build() -> BlockPattern:
            places = tails_and_heads(self.ends) if kind.symmetric else (self.ends, self.opposite)
            return kind(*places, (self.n_nodes, self.n_nodes), *parts)

        return self.backend.matrix(self.patterns((kind.__name__, parts), build), *listed, *at_nodes)


@eager
def read_graph(incidence_1: Tensor, adjacency_0: Tensor | None = None) -> Graph:
    """Read edges from the columns of `incidence_1`, and their weights from `adjacency_0`.

    Signs and sizes in `incidence_1` play no part. An edge weighs the mean of the entries that are
    stored among ``|A[u, v]|`` and ``|A[v, u]|``, or 0 if neither is. A dense matrix counts as
    storing its non-zeros. The diagonal is ignored.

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
        if adjacency_0.layout == torch.strided:  # Its zeros need gradients too.
            at_ends = adjacency_0[graph.ends, graph.opposite].to(values.dtype)
        else:
            at_ends = pad(values, (0, 1))[slots]
        sizes = magnitude(at_ends)
        count = (slots < len(values)).view(2, graph.n_edges).sum(0)
        weight = sizes.view(2, graph.n_edges).sum(0) / count.masked_fill(count == 0, 2)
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
