"""The copresheaf network, which runs on every kind of domain."""

from torch import nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.chain_complex import ChainComplex
from topo_sheaf.nn.layers.copresheaf import CopresheafLayer
from topo_sheaf.nn.models.lifted import LiftedNetwork
from topo_sheaf.nn.options import Activation, Maps
from topo_sheaf.nn.ranks import ByRank


class CopresheafNetwork(LiftedNetwork):
    """Lift encoded node features to every rank, and pass messages between the ranks.

    `Network` and `CopresheafLayer` describe the parameters that are not listed here.

    Parameters
    ----------
    n_layers : int
        The number of layers.
    edge_channels : int
        The width of ``cx.x_1``. It is encoded, and added to what the edges get from their nodes.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = CopresheafNetwork(5, 8, 3)
    >>> model(torch.randn(4, 5), ts.lift(nx.path_graph(4, nx.DiGraph))).shape
    torch.Size([4, 3])
    """

    layer_type = CopresheafLayer
    follows_arcs = True

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        max_rank: int = 1,
        stalk_dim: int = 2,
        maps: Maps = "general",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        update_func: Activation = "elu",
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        self.layers = _Layers(
            self.layer_type(
                hidden_channels, max_rank, stalk_dim, maps, update_func=update_func, dropout=dropout
            )
            for _ in range(n_layers)
        )
        self.add_ranks(max_rank, edge_channels)


class _Layers(nn.ModuleList):
    def forward(self, features: ByRank, chain: ChainComplex) -> ByRank:
        for layer in self:
            features = layer(features, chain)
        return features
