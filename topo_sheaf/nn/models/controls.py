"""Models to compare sheaves with: one that learns no maps, and one that reads no edges."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.graph import Graph
from topo_sheaf.nn._inputs import Edges, check_domain, checked_graph
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.models.network import GraphNetwork
from topo_sheaf.nn.models.nsd import NSD
from topo_sheaf.nn.options import Fixed


class IdentityNSD(NSD):
    """`NSD` on the constant sheaf, whose every map is the identity.

    Examples
    --------
    >>> IdentityNSD(5, 8, 2, n_layers=1).layers[0]
    SheafDiffusionLayer(8, stalk_dim=2, maps='identity')
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        *,
        fixed: Sequence[Fixed] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        epsilon: bool = True,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, n_layers, stalk_dim, "identity", fixed,
            dropout, input_dropout, encoder_layers, epsilon=epsilon,
        )  # fmt: skip


class MLP(GraphNetwork):
    """The other models' encoder and read-out, around linear layers that ignore the edges.

    The parameters that are not listed here are those of `Network`.

    Parameters
    ----------
    n_layers : int
        The number of layers. Each is followed by elu and dropout.

    Examples
    --------
    >>> import torch
    >>> MLP(5, 8, 3)(torch.randn(2, 5), torch.tensor([[-1.0], [1.0]])).shape
    torch.Size([2, 3])
    """

    reads_edges = False

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        self.layers.extend(self._layer(hidden_channels) for _ in range(n_layers))

    def _layer(self, channels: int) -> nn.Module:
        return nn.Linear(channels, channels)

    def _step(self, layer: nn.Module, x_0: Tensor, graph: Graph) -> Tensor:
        return elu(layer(x_0))

    def hidden_states(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer."""
        x_0 = self.encode(x_0)
        if isinstance(incidence_1, Complex) and not (incidence_1.is_oriented or self.reads_edges):
            check_domain(incidence_1, 0, x_0, adjacency_0=adjacency_0)
            incidence_1 = Graph(x_0.new_zeros(0, 2, dtype=torch.int64), len(x_0))
        graph = checked_graph(self, x_0, incidence_1, adjacency_0)
        yield x_0
        for layer in self.layers:
            x_0 = dropout(self._step(layer, x_0, graph), self.dropout, self.training)
            yield x_0
