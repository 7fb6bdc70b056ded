"""The layer of a Cooperative Sheaf Neural Network."""

from typing import Any

from torch import Tensor

from topo_sheaf.core.graph import Graph
from topo_sheaf.core.graph_laplacian import EdgeMaps
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.roots import FLOAT32_NOISE, inverse_root, outgrows_float32
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.graph_operators import adjacency, cellwise, end_weights, node_means
from topo_sheaf.nn.learners import Learner, build_learner
from topo_sheaf.nn.mixing import kept, mix
from topo_sheaf.nn.sheaf_diffusion_layer import SheafDiffusionLayer


class CooperativeSheafLayer(SheafDiffusionLayer):
    r"""Sheaf diffusion in which each node chooses whether to speak, by S, and to listen, by T.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X
        - \sigma(\Delta_{in}^T \Delta_{out} (I \otimes W_1) X W_2)

    Before they are normalised by their own block diagonals, the two Laplacians are
    (L_out x)_v = Σ_u (S_vᵀ S_v x_v - T_vᵀ S_u x_u) and
    (L_inᵀ x)_v = Σ_u (T_vᵀ T_v x_v - T_vᵀ S_u x_u). Both of a node's maps are made from the mean of
    Φ(x_v, x_u) over its neighbours.

    Parameters
    ----------
    channels, stalk_dim, learner
        As in `SheafLayer`.
    maps : {"orthogonal", "diagonal", "general", "identity"}
        Orthogonal maps are made conformal, by a learned factor between 0 and 2.
    **options
        `orthogonal`, `normalization`, `epsilon`, `update_func`, `dropout` and `map_dropout`: see
        `SheafDiffusionLayer`.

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

    takes_sheaf = False

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: str = "orthogonal",
        *,
        learner: Learner = "linear",
        gate: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(channels, stalk_dim, maps, gate=gate or False, **options)
        self.refuse_edge_options()
        self.n_numbers = self.map_type.n_numbers + (maps == "orthogonal")
        if self.n_numbers:
            self.learner = build_learner(learner, channels, 2 * self.n_numbers, stalk_dim)

    def node_maps(
        self, x_0: Tensor, incidence_1: Tensor, adjacency_0: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return S and T, each of shape ``(n_nodes, stalk_dim, stalk_dim)``, for a call."""
        (source, _), (target, _) = self._maps(*self._checked(x_0, incidence_1, adjacency_0))
        d = self.stalk_dim
        return blocks.as_full(source, d).permute(2, 0, 1), blocks.as_full(target, d).permute(
            2, 0, 1
        )

    def _maps(self, x_0: Tensor, graph: Graph) -> list[tuple[Tensor, Tensor]]:
        """Return S with Sᵀ S, and then T with Tᵀ T, as one block for each node."""
        numbers, pairs = self.learn(self.learner_input(x_0), graph, 2 * self.n_numbers)[0], []
        for own in node_means(graph, numbers).tensor_split(2):
            if self.map_type.maps == "orthogonal":
                factor = 1 + own[-1:]
                pairs.append((self.map_type.blocks(own[:-1]) * factor, factor.square()))
            else:
                maps = self.map_type.blocks(own)
                pairs.append((maps, blocks.product(blocks.transpose(maps), maps)))
        return pairs

    def step(self, x_0: Tensor, graph: Graph) -> Tensor:
        """Apply both Laplacians, each as one product with A between maps at the nodes."""
        (source, source_square), (target, target_square) = self._maps(x_0, graph)
        neighbours, degree = adjacency(graph, source.dtype), end_weights(graph, source.dtype)[1]
        z = mix(dropout(x_0, self.dropout, self.training), self.w1, self.w2)
        for maps, square in ((source, source_square), (target, target_square)):
            own, speak, listen = square * degree, source, target
            if self.normalization is not None:
                augmented, noise = self.normalization == "augmented", 0.0
                if outgrows_float32(own, augmented):
                    maps, noise = maps.double(), FLOAT32_NOISE
                    own = blocks.product(blocks.transpose(maps), maps) * degree
                    speak, listen = source.double(), target.double()
                scale = inverse_root(own, augmented=augmented, noise=noise)
                own = blocks.product(scale, blocks.product(own, scale))
                speak, listen = blocks.product(speak, scale), blocks.product(listen, scale)
            heard = cellwise(graph, listen).T @ neighbours.multiply(cellwise(graph, speak) @ z)
            z = (z * own.T if own.shape[:-1] == (1,) else cellwise(graph, own) @ z) - heard
        return kept(x_0, self.eps) - ACTIVATIONS[self.update_func](z.to(x_0.dtype))

    def edge_maps(self, x_0: Tensor, graph: Graph) -> EdgeMaps:
        """Refuse, since the two directions of an edge have different maps."""
        raise TypeError(
            "A cooperative layer learns a sheaf on a directed graph, which a Sheaf cannot hold. "
            "Read its maps with node_maps(x_0, incidence_1)."
        )
