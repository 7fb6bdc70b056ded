"""The layer of Conn-NSD."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.graph_laplacian import EdgeMaps
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.map_types import MapType
from topo_sheaf.nn.sheaf_diffusion_layer import SheafDiffusionLayer


class ConnectionLayer(SheafDiffusionLayer):
    r"""Sheaf diffusion along a connection that is computed from the features, not learned.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X - \sigma(\Delta_F (I \otimes W_1) X W_2), \quad
        F_{v \le e}^T F_{u \le e} = \mathrm{polar}(O_v^T O_u)

    O_v spans the tangent space at v, found by PCA of the differences to its neighbours. No
    gradient passes through it. The connection is costly, and is kept until the features change, so
    it suits features that are fixed: a model computes it once, from its input.

    Parameters
    ----------
    channels, stalk_dim
        As in `SheafLayer`. The tangent spaces have `stalk_dim` dimensions.
    maps : {"orthogonal", "identity"}
        ``"identity"`` computes nothing, and serves as a control.
    **options
        `fixed`, `normalization`, `epsilon`, `update_func` and `dropout`: see
        `SheafDiffusionLayer`.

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

    reads_input = True

    def __init__(
        self, channels: int, stalk_dim: int = 2, maps: str = "orthogonal", **options: Any
    ) -> None:
        check_option("maps of a connection", maps, ("orthogonal", "identity"))
        if maps == "orthogonal" and stalk_dim == 1:
            raise ValueError("A connection needs a stalk_dim of 2 or more, but got 1.")
        super().__init__(channels, stalk_dim, "identity", **options)
        if self.gate is not None or options.get("learner", "linear") != "linear":
            raise ValueError("A connection is computed, not learned: leave out gate and learner.")
        self.map_type = MapType(maps, stalk_dim)

    @eager
    def edge_maps(self, x_0: Tensor, graph: Graph) -> EdgeMaps:
        """Return the connection of `x_0`, which may be sparse and of any width."""
        dtype = torch.promote_types(self.w1.dtype, torch.float32)
        if self.map_type.maps == "identity":
            shape = (self.stalk_dim, 2 * graph.n_edges)
            return EdgeMaps(self.w1.new_ones(shape, dtype=dtype), orthogonal=True)
        from topo_sheaf.nn.tangents import aligning_transports

        x_0 = x_0.detach() if x_0.layout == torch.strided else x_0.detach().to_sparse().coalesce()
        kind = ("connection", self.stalk_dim, dtype, x_0.shape, x_0.layout)
        last = graph.patterns(kind, dict)  # type: ignore[var-annotated]
        # Only content tells: a tensor can be changed through an alias without a trace.
        content = [x_0.indices(), x_0.values()] if x_0.is_sparse else [x_0]
        content.append(
            graph.ends[:0] if graph.weight is None else (graph.weight == 0).nonzero()[:, 0]
        )
        if not (last and all(map(torch.equal, last["content"], content))):
            with torch.inference_mode(False):
                heads = aligning_transports(x_0, graph, self.stalk_dim).to(x_0.device, dtype)
                at_ends = torch.cat([blocks.identity_like(heads).expand_as(heads), heads], 2)
                copies = [part.clone() for part in content]
                last.update(content=copies, maps=EdgeMaps(at_ends, orthogonal=True))
        return last["maps"]

    @eager
    def laplacian(self, x_0: Tensor, graph: Graph) -> Operator:
        """Return the connection's Laplacian, which lasts as long as the maps and the weights."""
        by_maps: WeakKeyDictionary[EdgeMaps, Memo] = graph.memo("connections", WeakKeyDictionary)
        maps = self.edge_maps(x_0, graph)
        memo = by_maps.setdefault(maps, Memo())
        return memo((self.fixed, self.normalization), lambda: self._assemble(maps, graph))
