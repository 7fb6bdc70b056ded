"""The layer of Conn-NSD."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.learners.map_types import MapType
from topo_sheaf.nn.options import Activation, Fixed


class ConnectionLayer(DiffusionUpdate, SheafLayer):
    r"""Sheaf diffusion along a connection that is computed from the features, not learned.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X - \sigma(\Delta_F (I \otimes W_1) X W_2), \quad
        F_{v \le e}^T F_{u \le e} = \mathrm{polar}(O_v^T O_u)

    O_v spans the tangent space at v, found by PCA of the differences to its neighbours. No
    gradient passes through it. The connection is costly, and is kept until the features change, so
    it suits features that are fixed: a model computes it once, from its input.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    stalk_dim : int
        The dimension of the tangent spaces.
    maps : {"orthogonal", "identity"}
        Whether to compute the connection, or to use identity maps as a control.
    epsilon : bool
        Whether to learn the weight ε of the skip term, one for each stalk dimension.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> ConnectionLayer(8, stalk_dim=2)(torch.randn(3, 8), incidence_1).shape
    torch.Size([3, 8])

    References
    ----------
    .. [1] Barbero, Bodnar, Sáez de Ocáriz Borde, Bronstein, Veličković and Liò. Sheaf neural
        networks with connection Laplacians. 2022. https://arxiv.org/abs/2206.08702
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Literal["orthogonal", "identity"] = "orthogonal",
        *,
        epsilon: bool = True,
        update_func: Activation = "elu",
        fixed: Sequence[Fixed] = (),
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
    ) -> None:
        check_option("maps of a connection", maps, ("orthogonal", "identity"))
        if maps == "orthogonal" and stalk_dim == 1:
            raise ValueError("A connection needs a stalk_dim of 2 or more, but got 1.")
        super().__init__(
            channels, stalk_dim, "identity", fixed=fixed, normalization=normalization,
            dropout=dropout,
        )  # fmt: skip
        self.map_type = MapType(maps, stalk_dim)  # Built as the identity, the layer has no learner.
        self.add_weights(update_func, epsilon)

    @property
    def _dtype(self) -> torch.dtype:
        return torch.promote_types(self.w1.dtype, torch.float32)

    def _memo(self, x_0: Tensor, graph: Graph) -> Memo:
        """Return a memo that lasts until the features change, or the edges that weigh nothing."""
        key = ("connection", self.map_type, self._dtype, x_0.shape, x_0.layout)
        if self.map_type.maps == "identity":
            return graph.patterns(key, Memo)
        absent = graph.ends[:0] if graph.weight is None else (graph.weight == 0).nonzero()[:, 0]
        return graph.patterns.latest(key, [x_0, absent], Memo)

    def _maps(self, x_0: Tensor, graph: Graph, memo: Memo) -> RestrictionMaps:
        def connect() -> Tensor:
            from topo_sheaf.nn.learners.tangents import aligning_transports

            heads = aligning_transports(x_0, graph, self.stalk_dim).to(x_0.device, self._dtype)
            return torch.cat([blocks.identity_like(heads).expand_as(heads), heads], 2)

        if self.map_type.maps == "identity":
            maps = graph.ones(self.stalk_dim, self._dtype)
        else:
            maps = graph.listed(memo("maps", connect))
        return RestrictionMaps(graph, maps, graph.edge_weights(self._dtype), orthogonal=True)

    @eager
    def restriction_maps(self, x_0: Tensor, graph: Graph) -> RestrictionMaps:
        """Return the connection of `x_0`, which may be sparse and of any width."""
        return self._maps(x_0, graph, self._memo(x_0, graph))

    @eager
    def operator(self, x_0: Tensor, graph: Graph) -> Operator:
        """Return the connection's Laplacian, which lasts as long as the maps and the weights."""
        memo = self._memo(x_0, graph)
        return graph.memo.tied_to(memo)(
            (self.fixed, self.normalization),
            lambda: self.laplacian_from(self._maps(x_0, graph, memo), graph),
        )
