"""Sheaf diffusion in which an arc turns what it carries."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from topo_sheaf._checks import check_count, check_real
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.laplacian import laplacian_blocks
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.options import Activation, Learner, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class PhaseSheafLayer(DiffusionUpdate, SheafLayer):
    r"""`SheafDiffusionLayer`'s step, on a sheaf whose arcs turn their messages by a phase.

    .. math::
        L_{uv} = -F_u^T F_v \otimes R(2 \pi q) \quad \text{for an arc } u \to v

    Each stalk dimension is a complex number, held as two real ones, and R is a rotation of those.
    So this is an ordinary real sheaf with stalks of ``2 * stalk_dim``, and `channels` is a multiple
    of that. Direction is read from a complex. An edge without one does not turn.

    The parameters that are not listed here are those of `SheafDiffusionLayer`.

    Parameters
    ----------
    charge : float
        The phase q of an arc, as a share of a full turn. At 0 and 1/2 its direction is lost.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.path_graph(3, nx.DiGraph))
    >>> PhaseSheafLayer(8, stalk_dim=2).sheaf(torch.randn(3, 8), cx).stalk_dims
    (4, 4)
    """

    follows_arcs = True

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        charge: float = 0.25,
        epsilon: bool = True,
        update_func: Activation = "elu",
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        check_count("channels", channels)
        check_count("stalk_dim", stalk_dim)
        if channels % (2 * stalk_dim):
            raise ValueError(
                f"channels={channels} (in a model, hidden_channels) cannot hold two parts for each "
                f"of stalk_dim={stalk_dim} dimensions: use a multiple of {2 * stalk_dim}."
            )
        super().__init__(
            channels, stalk_dim, maps, orthogonal=orthogonal, learner=learner, gate=gate,
            normalization=normalization, dropout=dropout, map_dropout=map_dropout,
            edge_channels=edge_channels,
        )  # fmt: skip
        check_real("charge", charge, zero=True)
        self.charge, self.n_dims = charge, 2 * stalk_dim
        self.add_weights(update_func, epsilon)

    def laplacian_from(self, maps: RestrictionMaps, graph: Graph) -> Operator:
        """Return the Laplacian of `maps`, with its blocks turned. Turning changes no degree."""
        at_edges, at_nodes = laplacian_blocks(maps, self.normalization)
        ways = None if graph.direction is None else graph.listed(graph.direction)
        return graph.symmetric_matrix(
            _turned(at_edges, ways, self.charge), _turned(at_nodes, None, self.charge)
        )

    def as_sheaf(self, maps: RestrictionMaps, cx: Complex) -> "Sheaf":
        """Return the sheaf with F ⊗ I at the tail of each edge, and F ⊗ R at its head."""
        from topo_sheaf.core.sheaf import Sheaf

        stack, ways = maps.matrices().permute(1, 2, 0), cx.direction
        if ways is not None:
            ways = torch.stack([torch.zeros_like(ways), ways], 1).flatten().to(stack.device)
        return Sheaf(cx.to(stack.device), [_turned(stack, ways, self.charge)[0].permute(2, 0, 1)])


@per_cell
def _turned(matrices: Tensor, ways: Tensor | None, charge: float) -> tuple[Tensor, ...]:
    """Return each block ⊗ R(2π q way): one stack, or one for each entry of diagonal blocks."""
    rotations = blocks.as_full(matrices.new_ones(1, 1), 2)
    if ways is not None:
        angles = ways.to(matrices.dtype) * (2 * math.pi * charge)
        cos, sin = angles.cos(), angles.sin()
        rotations = torch.stack([cos, -sin, sin, cos]).unflatten(0, (2, 2))
    if matrices.ndim == 2:
        return tuple(entry * rotations for entry in matrices)
    return ((matrices[:, None, :, None] * rotations[:, None]).flatten(2, 3).flatten(0, 1),)
