"""A layer that treats a node's incoming and outgoing arcs separately."""

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from topo_sheaf._checks import check_option, check_real
from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg.backends import per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.layers.base import GraphLayer
from topo_sheaf.nn.layers.graph_operators import arc_weights, at_incoming_ends, transports
from topo_sheaf.nn.options import Activation, Learner, Maps, Orthogonal


class InOutSheafLayer(GraphLayer):
    r"""Transport features along arcs and against them, with separate weights for each.

    .. math::
        Y = \sigma(\alpha N (X W + b) + (1 - \alpha) N^T (X W' + b')), \quad
        X \leftarrow X + Y / \sqrt{1 + \mathrm{mean}(Y^2)}

    For an arc u → v of weight w, N_vu = w F_vᵀ F_u / ((1 + in-degree of v) (1 + out-degree of
    u))^(1/4). The power 1/4 leaves the degrees visible, and the mean, over channels, bounds the
    step at a hub. Direction is read from a complex. An edge without one is two arcs.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    incoming_share : float
        The share α of the messages that come along a node's incoming arcs. With 1 or 0, only that
        direction or the other is read.
    residual : bool
        Whether to add the layer's input to its output.
    update_func : {"relu", "elu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> InOutSheafLayer(8)(torch.randn(3, 8), ts.lift(nx.path_graph(3, nx.DiGraph))).shape
    torch.Size([3, 8])

    References
    ----------
    .. [1] Rossi, Charpentier, Di Giovanni, Frasca, Günnemann and Bronstein. Edge directionality
        improves learning on heterophilic graphs. LoG 2023. https://arxiv.org/abs/2305.10498
    """

    follows_arcs = True

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        incoming_share: float = 0.5,
        residual: bool = True,
        update_func: Activation = "relu",
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, orthogonal=orthogonal, learner=learner, gate=gate or False,
            dropout=dropout, map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
        check_real("incoming_share", incoming_share, zero=True)
        if incoming_share > 1:
            raise ValueError(f"incoming_share must be from 0 to 1, but got {incoming_share!r}.")
        check_option("residual", residual, (True, False))
        check_option("update_func", update_func, ACTIVATIONS)
        self.incoming_share, self.residual, self.update_func = incoming_share, residual, update_func
        self.incoming = nn.Linear(channels, channels) if incoming_share > 0 else None
        self.outgoing = nn.Linear(channels, channels) if incoming_share < 1 else None
        self.add_edge_signs()

    def operator(self, x_0: Tensor, graph: Graph) -> Operator:
        """Learn the maps, and return N."""
        maps = self.restriction_maps(x_0, graph)
        _, in_degree, out_degree = arc_weights(graph, maps.blocks.dtype)
        factors = _product(
            at_incoming_ends(graph, maps.weight, maps.blocks.dtype),
            graph.from_faces((1 + in_degree) ** -0.25),
            graph.from_opposite((1 + out_degree) ** -0.25),
        )
        return graph.matrix([transports(maps.blocks, factors)])

    def update(self, x_0: Tensor, operator: Operator) -> Tensor:
        """Gather from both directions, and take one step."""
        z, share = dropout(x_0, self.dropout, self.training), self.incoming_share
        routes = (share, operator, self.incoming), (1 - share, operator.T, self.outgoing)
        first, *others = (a * (hop @ linear(z)) for a, hop, linear in routes if linear is not None)
        y = ACTIVATIONS[self.update_func](sum(others, first)).to(x_0.dtype)
        y = rms_norm(y, y.shape[1:], eps=1.0)
        return x_0 + y if self.residual else y


@per_cell
def _product(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    return torch.mul(first, second) * third
