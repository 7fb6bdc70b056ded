"""The layer of a Cooperative Sheaf Neural Network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.graph import Graph, tails_and_heads
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import (
    NORMALIZATIONS,
    Normalization,
    diagonal_blocks,
    scale_and_degrees,
)
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import per_cell
from topo_sheaf.linalg.operator import block_diagonal
from topo_sheaf.nn._inputs import (
    Edges,
)
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.layers.graph_operators import (
    adjacency,
    arc_weights,
    at_incoming_ends,
    node_means,
)
from topo_sheaf.nn.layers.updates import DiffusionUpdate, skip_term
from topo_sheaf.nn.learners.edges import build_learner
from topo_sheaf.nn.options import Activation, Learner, Maps, Orthogonal


class CooperativeSheafLayer(DiffusionUpdate):
    r"""Sheaf diffusion in which each node chooses whether to speak, by S, and to listen, by T.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X
        - \sigma(\Delta_{in}^T \Delta_{out} (I \otimes W_1) X W_2)

    Before they are normalised by their own block diagonals, the two Laplacians are
    (L_out x)_v = Σ_u (S_vᵀ S_v x_v - T_vᵀ S_u x_u) and
    (L_inᵀ x)_v = Σ_u (T_vᵀ T_v x_v - T_vᵀ S_u x_u). Both of a node's maps are made from the mean of
    Φ(x_v, x_u) over its neighbours. On a directed complex, messages go along arcs u → v: SᵀS is
    summed over a node's outgoing arcs, and the other terms over its incoming ones.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    maps : {"orthogonal", "diagonal", "general", "identity"}
        The kind of restriction map. Orthogonal maps are made conformal, by a learned factor
        between 0 and 2.
    epsilon : bool
        Whether to learn the weight ε of the skip term, one for each stalk dimension.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.
    directed : bool
        Whether to follow the arcs of a directed complex, or to take every edge both ways.

    Examples
    --------
    >>> import torch
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> CooperativeSheafLayer(8, stalk_dim=2)(torch.randn(3, 8), incidence_1).shape
    torch.Size([3, 8])

    References
    ----------
    .. [1] Ribeiro, Tenório, Belieni, Souza and Mesquita. Cooperative sheaf neural networks.
        ICLR 2026. https://arxiv.org/abs/2507.00647
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        epsilon: bool = True,
        update_func: Activation = "elu",
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
        directed: bool = True,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, orthogonal=orthogonal, dropout=dropout,
            map_dropout=map_dropout,
        )  # fmt: skip
        check_option("normalization", normalization, NORMALIZATIONS)
        check_count("edge_channels", edge_channels, least=0)
        self.add_weights(update_func, epsilon)
        check_option("directed", directed, (True, False))
        self.normalization, self.follows_arcs = normalization, directed
        self.n_numbers = self.map_type.n_numbers + (maps == "orthogonal")
        if self.n_numbers:
            count, self.edge_channels = 2 * self.n_numbers, edge_channels
            self.learner = build_learner(learner, channels, count, stalk_dim, edge_channels)

    def node_maps(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return S and T, each of shape ``(n_nodes, stalk_dim, stalk_dim)``, for a call."""
        source, target = self._roles(*self.checked(x_0, incidence_1, adjacency_0))
        return source.full.permute(2, 0, 1), target.full.permute(2, 0, 1)

    def _as_followed(self, graph: Graph) -> Graph:
        return graph if self.follows_arcs else graph.with_direction(None)

    def _roles(self, x_0: Tensor, graph: Graph) -> list["_Role"]:
        """Learn S and T."""
        numbers, roles = self.learn_numbers(x_0, graph, 2 * self.n_numbers)[0], []
        _, in_degree, out_degree = arc_weights(self._as_followed(graph), numbers.dtype)
        nodes = graph.patterns("nodes", lambda: _AtNodes(graph))
        halves = node_means(graph, numbers, continuous=True).tensor_split(2)
        for own, degree in zip(halves, (out_degree, in_degree), strict=True):
            if self.map_type.maps == "orthogonal":
                rotations, factor = self.map_type.blocks(own[:-1]), 1 + own[-1:]
                summed = RestrictionMaps(
                    nodes, rotations, factor.square() * degree, orthogonal=True
                )
                roles.append(_Role(rotations * factor, summed))
            else:
                maps = self.map_type.blocks(own)
                roles.append(_Role(maps, RestrictionMaps(nodes, maps, degree)))
        return roles

    def restriction_maps(self, x_0: Tensor, graph: Graph) -> RestrictionMaps:
        """Return maps to edge stalks of twice the dimension: one half for each direction.

        An edge (u, v) compares S_u x_u with T_v x_v, and T_u x_u with S_v x_v. The Laplacian of
        this sheaf is L_out + L_in. The half of an arc that is not there is zero.
        """
        source, target = (graph.from_faces(role.full) for role in self._roles(x_0, graph))
        entered = at_incoming_ends(self._as_followed(graph), None, source.dtype)
        maps = _both_ways(source, target, entered)
        return RestrictionMaps(graph, maps, graph.edge_weights(source.dtype))

    def operator(self, x_0: Tensor, graph: Graph) -> Callable[[Tensor], Tensor]:
        """Learn S and T, and return the function that applies both Laplacians."""
        source, target = self._roles(x_0, graph)
        graph, memo, dtype = self._as_followed(graph), graph.patterns, source.maps.dtype
        if graph.direction is None:
            neighbours = adjacency(graph, dtype)
        else:
            neighbours = graph.matrix([arc_weights(graph, dtype)[0]])

        def apply(z: Tensor) -> Tensor:
            for role in (source, target):
                scale, degrees = scale_and_degrees([role.summed], self.normalization)
                own, speak, listen = diagonal_blocks(scale, degrees), source.maps, target.maps
                if scale is not None:
                    speak, listen = (
                        blocks.product(m.type_as(scale), scale) for m in (speak, listen)
                    )
                heard = neighbours.multiply(block_diagonal(memo, speak) @ z)
                kept = z * own.T if own.shape[:-1] == (1,) else block_diagonal(memo, own) @ z
                z = kept - block_diagonal(memo, listen).T @ heard
            return z

        return apply

    def update(self, x_0: Tensor, operator: Callable[[Tensor], Tensor]) -> Tensor:  # type: ignore[override]
        """Take one step."""
        flow = ACTIVATIONS[self.update_func](operator(self.mixed(x_0)).to(x_0.dtype))
        return skip_term(x_0, self.eps) - flow


class _Role(NamedTuple):
    """Each node's S, or its T: as blocks, and weighted so that their degrees are Σ_u S_vᵀ S_v."""

    maps: Tensor
    summed: RestrictionMaps

    @property
    def full(self) -> Tensor:
        return blocks.as_full(self.maps, len(self.maps))


class _AtNodes(Incidence):
    """One incidence for each node, for maps that belong to nodes and not to edges."""

    def __init__(self, graph: Graph) -> None:
        nodes = torch.arange(graph.n_nodes, device=graph.ends.device)
        super().__init__(nodes, nodes, torch.ones_like(nodes), (graph.n_nodes, graph.n_nodes))

    def sum_at_faces(self, values: Any) -> Tensor:
        return values


@per_cell
def _both_ways(source: Tensor, target: Tensor, entered: Tensor) -> Tensor:
    (s_u, s_v), (t_u, t_v) = tails_and_heads(source), tails_and_heads(target)
    back, forth = tails_and_heads(entered)
    return torch.cat(
        [torch.cat([s_u * forth, t_u * back]), torch.cat([t_v * forth, s_v * back])], -1
    )
