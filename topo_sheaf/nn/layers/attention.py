"""The layer of a Sheaf Attention Network."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from topo_sheaf._checks import check_option
from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.layers.graph_operators import transports
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.learners.edges import PairLinear, run_learner
from topo_sheaf.nn.learners.map_types import fixed_maps
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal

_SLOPE = 0.2


class SheafAttentionLayer(DiffusionUpdate):
    r"""Graph attention, in which each message is also transported along a learned sheaf.

    .. math::
        X \leftarrow X + \sigma((M - I) (I \otimes W_1) X W_2), \quad
        M_{vu} = \alpha_{vu} F_{v \le e}^T F_{u \le e}, \quad M_{vv} = \alpha_{vv} I

    α is the softmax of leaky_relu(a · [x_v ‖ x_u]) over v itself and its neighbours u. An edge's
    weight multiplies its term of the softmax.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    residual : bool
        Whether to add the layer's input to its output. If not, the update is σ(M Z), which with
        identity maps is graph attention.
    gate : bool, optional
        Whether to learn a further weight for each edge, alike in both directions. Off by default.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> SheafAttentionLayer(8, stalk_dim=2)(torch.randn(3, 8), incidence_1).shape
    torch.Size([3, 8])

    References
    ----------
    .. [1] Barbero, Bodnar, Sáez de Ocáriz Borde and Liò. Sheaf attention networks. NeurIPS 2022
        workshop on symmetry and geometry in neural representations.
        https://openreview.net/forum?id=LIDvgVjpkZr
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        residual: bool = True,
        update_func: Activation = "elu",
        fixed: Sequence[Fixed] = (),
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, fixed=fixed, orthogonal=orthogonal, learner=learner,
            gate=gate or False, dropout=dropout, map_dropout=map_dropout,
            edge_channels=edge_channels,
        )  # fmt: skip
        self.add_weights(update_func)
        check_option("residual", residual, (True, False))
        self.residual = residual
        self.score = PairLinear(channels, 1, edge_channels=self.edge_channels)
        self.add_edge_signs()

    def attention(self, x_0: Tensor, graph: Graph, weight: Values | None) -> tuple[Values, Tensor]:
        """Return α at each end, and each node's α for itself, given the edges' weights."""
        scores = _rectified(run_learner(self.score, x_0, graph))
        own = leaky_relu((x_0 @ self.score.weight.view(2, -1).sum(0)).to(scores.dtype), _SLOPE)
        top = graph.backend.max_by(_log_terms(scores, weight), graph.ends, own)
        terms, own = _terms(scores, weight, graph.from_faces(top)), (own - top).exp()
        total = own + graph.sum_at_faces(terms)
        return per_cell(torch.div)(terms, graph.from_faces(total)), own / total

    def operator(self, x_0: Tensor, graph: Graph) -> Operator:
        """Learn the maps and the attention, and return M, less the identity if `residual`."""
        parts = [self.restriction_maps(x_0, graph)]
        alpha, own = self.attention(x_0, graph, parts[0].weight)
        own = own - 1 if self.residual else own
        if self.fixed:
            parts.append(fixed_maps(self.fixed, graph, own.dtype))
        at_nodes = [own.expand(part.blocks.shape[0], -1) for part in parts]
        if parts[0].blocks.ndim == 3:
            at_nodes[0] = blocks.as_full(at_nodes[0], self.stalk_dim)
        return graph.matrix([transports(part.blocks, alpha) for part in parts], at_nodes)

    def update(self, x_0: Tensor, operator: Operator) -> Tensor:
        """Take one step."""
        flow = self.flow(x_0, operator)
        return x_0 + flow if self.residual else flow


@per_cell
def _rectified(scores: Tensor) -> Tensor:
    return leaky_relu(scores[0], _SLOPE)


@per_cell
def _log_terms(scores: Tensor, weight: Tensor | None) -> Tensor:
    return scores if weight is None else scores.detach() + weight.detach().log().repeat(2)


@per_cell
def _terms(scores: Tensor, weight: Tensor | None, top: Tensor) -> Tensor:
    """Return the terms of the softmax. Only an edge of next to no weight can reach the clamp."""
    if weight is None:
        return (scores - top).exp()
    return (scores - top).clamp(max=60).exp() * weight.repeat(2)
