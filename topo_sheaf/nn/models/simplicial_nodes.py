"""The simplicial sheaf network that classifies nodes."""

from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.chain_complex import ChainComplex
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.nn.edge_features import checked_edge_features
from topo_sheaf.nn.heads.nodes import MeansOntoNodes
from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.models.simplicial import SimplicialLayers
from topo_sheaf.nn.options import Activation, Maps, Orthogonal
from topo_sheaf.nn.ranks import ByRank, Cells, checked_chain, key, lift_features, rank_matrices

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SimplicialNodeClassifier(Network):
    """Lift encoded node features to every rank, diffuse them, and average them back to the nodes.

    The signs of the incidences are not read, so predictions do not depend on how the nodes are
    numbered. The read-out is linear in each node's own features and in the mean of those on the
    cells of each rank around it.

    `NSD` and `SimplicialSheafLayer` describe the parameters that are not listed here.

    Parameters
    ----------
    n_layers : int
        The number of layers.
    max_rank : int
        The highest rank that has features. With 1, the model is the graph-only control.
    edge_channels : int
        The width of ``cx.x_1``. It is encoded, and added to what the edges get from their nodes.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = SimplicialNodeClassifier(5, 8, 3)
    >>> model(torch.randn(4, 5), ts.lift(nx.complete_graph(4))).shape
    torch.Size([4, 3])
    """

    layer_type = SimplicialSheafLayer
    layers: SimplicialLayers

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        max_rank: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        flat: bool = True,
        defect_weight: float = 0.1,
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "tanh",
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        layer = partial(
            self.layer_type, hidden_channels, max_rank, stalk_dim, maps, signed=False, flat=flat,
            defect_weight=defect_weight, orthogonal=orthogonal, update_func=update_func,
            dropout=dropout,
        )  # fmt: skip
        self.max_rank, self.layers = max_rank, SimplicialLayers(layer() for _ in range(n_layers))
        self.ranks = tuple(range(max_rank + 1))
        self.upper_readouts = MeansOntoNodes(hidden_channels, out_channels, max_rank)
        check_count("edge_channels", edge_channels, least=0)
        self.edge_channels = edge_channels
        self.edge_encoder = nn.Linear(edge_channels, hidden_channels) if edge_channels else None

    def structure(self, cx: Complex) -> tuple[ByRank, ByRank]:
        """Return the incidences and adjacencies that can follow `x_0` in place of `cx`."""
        return rank_matrices(cx, self.max_rank, dtype=self.readout.weight.dtype)

    def _lifted(
        self, x_0: Tensor, incidences: Cells, adjacencies: ByRank | None = None
    ) -> tuple[ByRank, ChainComplex]:
        """Return encoded features on every rank, and the incidences."""
        x_0 = self.encode(x_0)
        chain = checked_chain({0: x_0}, incidences, adjacencies, self.max_rank)
        features = lift_features(x_0, chain, signed=False)
        given = incidences.x_1 if isinstance(incidences, Complex) else None
        x_1 = checked_edge_features(self, given, self.encoder.weight)
        if x_1 is not None and self.edge_encoder is not None:
            features[key(1)] = features[key(1)] + self.edge_encoder(x_1)
        return features, chain

    def embed(self, x_0: Tensor, cx: Complex) -> dict[str, Tensor]:
        """Return the hidden features of every rank after the last layer."""
        return self.layers(*self._lifted(x_0, cx))

    def forward(self, x_0: Tensor, incidences: Cells, adjacencies: ByRank | None = None) -> Tensor:
        """Return logits of shape ``(n_nodes, out_channels)``.

        `x_0` is ``(n_nodes, in_channels)``, sparse or dense. The complex, or its matrices, are as
        in `SimplicialSheafLayer.forward`.
        """
        features, chain = self._lifted(x_0, incidences, adjacencies)
        features = self.layers(features, chain)
        from_above = self.upper_readouts(features, chain)
        own = self.readout(features[key(0)])
        return own + from_above.to(own.dtype)

    def penalty(self) -> Tensor:
        """Return the weighted commutativity defect of the latest call, to add to the loss."""
        return self.layers.penalty()

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        check_complex(cx)
        return self.layers.sheaves(self._lifted(x_0, cx)[0], cx)
