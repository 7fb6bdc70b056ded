"""What the models share that lift node features to higher ranks, and predict for nodes."""

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.chain_complex import ChainComplex
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.edge_features import checked_edge_features
from topo_sheaf.nn.heads.nodes import MeansOntoNodes
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.ranks import ByRank, Cells, checked_chain, key, lift_features, rank_matrices


class LiftedNetwork(Network):
    """A subclass sets `layers`, which is called as ``layers(features, chain)``, and adds ranks."""

    def add_ranks(self, max_rank: int, edge_channels: int) -> None:
        """Build the read-outs of the ranks above 0, and the encoder of the edges' features."""
        self.max_rank = max_rank
        self.ranks, width = tuple(range(max_rank + 1)), self.hidden_channels
        self.upper_readouts = MeansOntoNodes(width, self.readout.out_features, max_rank)
        check_count("edge_channels", edge_channels, least=0)
        self.edge_channels = edge_channels
        self.edge_encoder = nn.Linear(edge_channels, width) if edge_channels else None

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
