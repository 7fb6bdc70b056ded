"""A high skip layer whose messages travel along a learned sheaf."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.core.chain_complex import averaging, read_incidence
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.graph import Graph, tails_and_heads
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import NORMALIZATIONS, Normalization, normalize
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import (
    Edges,
    check_domain,
    check_matrix,
    incidence_of,
)
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.chunks import on_current_backend
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.layers.base import GraphLayer
from topo_sheaf.nn.layers.updates import mix, reset_mixing
from topo_sheaf.nn.learners.cells import CellLearner, free_maps
from topo_sheaf.nn.options import Activation, Learner, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SheafHSNLayer(GraphLayer):
    r"""Two hops between nodes, a skip up to the edges, and a skip up to the triangles.

    .. math::
        X \leftarrow A \sigma(A X \Theta_1) \Theta_2 + \delta_0^T \sigma(\delta_0 X \Theta_3)
        \Theta_4 + \delta_0^T \delta_1^T \sigma(\delta_1 \delta_0 X \Theta_5) \Theta_6

    A is the sheaf's adjacency, with blocks F_vᵀ F_u, and σ the sigmoid. The coboundaries δ are
    unsigned, so the result does not depend on how the nodes are numbered, and each Θ is W1ᵀ ⊗ W2.
    The map from an edge to a triangle is learned from the mean features of the nodes of each.
    With identity maps and no normalization, the first two branches are `HSNLayer` on ``|B|``.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    max_rank : {2, 1}
        The highest rank that messages pass through. With 1, the layer has no third branch.
    centred : bool
        Whether σ is the sigmoid minus 1/2. Otherwise that half comes back from every edge and
        triangle through the learned maps, and at a node of high degree drowns the messages.
    update_func : {None, "sigmoid", "relu", "leaky_relu", "elu", "tanh"}
        An activation on the result.
    normalization : {"augmented", "symmetric", None}
        Scale each δ by its own degrees: by (D + I)^(-1/2), by D^(-1/2), or not at all.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.complete_graph(4))
    >>> layer, x_0 = SheafHSNLayer(8), torch.randn(4, 8)
    >>> layer(x_0, cx).shape
    torch.Size([4, 8])

    References
    ----------
    .. [1] Hajij, Ramamurthy, Guzmán-Sáenz and Zamzmi. High skip networks: a higher order
        generalization of skip connections. ICLR 2022 workshop on geometrical and topological
        representation learning. https://openreview.net/pdf?id=Sc8glB-k6e9
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        max_rank: int = 2,
        centred: bool = False,
        update_func: Activation = None,
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, orthogonal=orthogonal, learner=learner, gate=gate,
            dropout=dropout, map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
        check_option("normalization", normalization, NORMALIZATIONS)
        check_option("max_rank", max_rank, (1, 2))
        check_option("centred", centred, (True, False))
        check_option("update_func", update_func, ACTIVATIONS)
        self.normalization = normalization
        self.max_rank, self.centred, self.update_func = max_rank, centred, update_func
        n_thetas, f, n = 2 * max_rank + 2, channels // stalk_dim, self.map_type.n_numbers
        self.w1 = nn.ParameterList(torch.empty(stalk_dim, stalk_dim) for _ in range(n_thetas))
        self.w2 = nn.ParameterList(torch.empty(f, f) for _ in range(n_thetas))
        self.triangle_learner = CellLearner(channels, 2 * n) if n and max_rank == 2 else None
        self._reset_thetas()

    def _reset_thetas(self) -> None:
        for w1, w2 in zip(self.w1, self.w2, strict=True):
            reset_mixing(w1, w2)

    def reset_parameters(self) -> None:
        """Start again: new map learners, every W1 = I and every W2 random and orthogonal."""
        super().reset_parameters()
        self._reset_thetas()

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        incidence_2: Tensor | None = None,
    ) -> Tensor:
        """Return the new ``(n_nodes, channels)`` features on the nodes.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            The features on the nodes.
        incidence_1 : Complex, or torch.Tensor of shape (n_nodes, n_edges)
            The complex, in place of all three matrices. Or its incidence matrix: signed or not, in
            any sparse layout or dense.
        adjacency_0 : torch.Tensor, shape = (n_nodes, n_nodes), optional
            The weights of the edges.
        incidence_2 : torch.Tensor, shape = (n_edges, n_triangles), optional
            The triangles or polygons, signed or not. Without it, the third branch is left out.
        """
        x_0, graph = self.checked(x_0, incidence_1, adjacency_0)
        triangles = self._triangles(x_0, graph, incidence_1, incidence_2)
        return self.update(x_0, self.operator(x_0, graph, triangles))

    def _triangles(
        self, x_0: Tensor, graph: Graph, incidence_1: Edges, incidence_2: Tensor | None
    ) -> Incidence | None:
        """Return the incidences of the third branch, if there is one."""
        if isinstance(incidence_1, Complex):
            check_domain(incidence_1, 0, x_0, incidence_2=incidence_2)
            if self.max_rank < 2:
                return None
            return on_current_backend(incidence_of(incidence_1, 2, x_0.device))
        if incidence_2 is None:
            return None
        if self.max_rank < 2:
            raise ValueError("This layer has max_rank=1: leave out incidence_2, or use max_rank=2.")
        check_matrix("incidence_2", incidence_2, (graph.n_edges, None), x_0)
        return on_current_backend(read_incidence(incidence_2))

    def _all_maps(
        self, x_0: Tensor, graph: Graph, triangles: Incidence | None
    ) -> list[RestrictionMaps]:
        """Learn the maps from nodes to edges and, given triangles, from edges to them."""
        to_edges = self.restriction_maps(x_0, graph)
        if triangles is None:
            return [to_edges]
        dtype = to_edges.blocks.dtype
        if self.triangle_learner is None:
            maps = triangles.ones(1, dtype)
        else:
            # The learner is linear, so its few numbers are averaged in place of the features.
            numbers = self.triangle_learner(dropout(x_0, self.map_dropout, self.training))
            as_face, as_cell = (averaging(graph, dtype) @ numbers.T).chunk(2, 1)
            as_cell = averaging(triangles, dtype) @ as_cell
            maps = free_maps(self.map_type, triangles, as_face.T, as_cell.T)
        return [to_edges, RestrictionMaps(triangles, maps, orthogonal=self.map_type.is_orthogonal)]

    def operator(
        self, x_0: Tensor, graph: Graph, triangles: Incidence | None = None
    ) -> list[Operator]:
        """Learn the maps, and return A, δ_0 and, given triangles, δ_1."""
        ranks = self._all_maps(x_0, graph, triangles)
        ranks = [normalize([maps], self.normalization)[0] for maps in ranks]
        at_edges = _across_edges(ranks[0].weighted_blocks())
        at_nodes = x_0.new_zeros(*at_edges.shape[:-1], graph.n_nodes, dtype=at_edges.dtype)
        hop = graph.symmetric_matrix([at_edges], [at_nodes])
        return [hop, *(maps.operator(signed=False) for maps in ranks)]

    def update(self, x_0: Tensor, operator: list[Operator]) -> Tensor:
        """Add up the branches."""
        hop, to_edges, *above = operator
        x_0 = dropout(x_0, self.dropout, self.training)
        # Every Θ acts on the nodes, before or after the far more numerous edges and triangles.
        result = self._theta(1, hop @ self._sigmoid(hop @ self._theta(0, x_0)))
        skipped = to_edges.round_trip(self._theta(2, x_0), self._sigmoid, to_edges.T)
        result = result + self._theta(3, skipped)
        for up in above:
            on_edges = up.round_trip(to_edges @ self._theta(4, x_0), self._sigmoid, up.T)
            result = result + self._theta(5, to_edges.T @ on_edges)
        return ACTIVATIONS[self.update_func](result)

    def _sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid_() - 0.5 if self.centred else x.sigmoid_()

    def _theta(self, index: int, x: Tensor) -> Tensor:
        return mix(x, self.w1[index], self.w2[index])

    def sheaf(self, x_0: Tensor, cx: Complex) -> "Sheaf":
        """Return the sheaf that the layer learns from `x_0`, with the triangles if `cx` has rank 2.

        Its maps include gates and edge weights. They need not commute.
        """
        from topo_sheaf.core.sheaf import Sheaf

        check_complex(cx)
        x_0, graph = self.checked(x_0, cx)
        triangles = self._triangles(x_0, graph, cx, None) if cx.max_rank >= 2 else None
        ranks = self._all_maps(x_0, graph, triangles)
        return Sheaf(cx.to(x_0.device), [maps.matrices(self.stalk_dim) for maps in ranks])


@per_cell
def _across_edges(maps: Tensor) -> Tensor:
    """Return F_tailᵀ F_head: the blocks of the unsigned δᵀδ that lie off its diagonal."""
    at_tails, at_heads = tails_and_heads(maps)
    return blocks.product(blocks.transpose(at_tails), at_heads)
