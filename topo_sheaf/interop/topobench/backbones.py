"""Sequences of sheaf layers, each with the call of one of TopoBench's wrappers.

TopoBench supplies the encoder and the read-out. Its ``GNNWrapper`` takes an `EdgeIndexWrapper`.
"""

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.interop.topomodelx.sheaf_cwn import by_ranks
from topo_sheaf.nn.layers.hypergraph import HypergraphSheafLayer
from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer
from topo_sheaf.nn.models.simplicial import SimplicialLayers
from topo_sheaf.nn.options import Maps
from topo_sheaf.nn.ranks import ByRank, key


class _UpToFaces(nn.Module):
    def __init__(
        self,
        channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_count("n_layers", n_layers)
        self.out_channels = channels
        self.layers = SimplicialLayers(
            SimplicialSheafLayer(channels, 2, stalk_dim, maps, signed=False, dropout=dropout)
            for _ in range(n_layers)
        )


class SimplicialBackbone(_UpToFaces):
    """`n_layers` of `SimplicialSheafLayer` on ranks 0 to 2, for TopoBench's ``SCCNWrapper``.

    The other parameters are those of the layer. Orientations are not read.
    """

    def forward(self, features: ByRank, incidences: ByRank, laplacians: ByRank) -> ByRank:
        """Return the new features of each rank. The layers build their own Laplacians."""
        return self.layers(features, incidences)


class CellBackbone(_UpToFaces):
    """`n_layers` of `SimplicialSheafLayer` on ranks 0 to 2, for TopoBench's ``CWNWrapper``.

    The other parameters are those of the layer. Orientations are not read.
    """

    def forward(
        self,
        x_0: Tensor,
        x_1: Tensor,
        x_2: Tensor,
        adjacency_0: Tensor | None,
        incidence_2: Tensor,
        incidence_1_t: Tensor,
    ) -> tuple[Tensor, ...]:
        """Return the new features of the nodes, edges and faces. `adjacency_0` is not read."""
        features = self.layers(*by_ranks(x_0, x_1, x_2, incidence_2, incidence_1_t))
        return tuple(features[key(rank)] for rank in range(3))


class HypergraphBackbone(nn.Module):
    """`n_layers` of `HypergraphSheafLayer`, for TopoBench's ``HypergraphWrapper``.

    The other parameters are those of the layer.
    """

    def __init__(
        self,
        channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "diagonal",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_count("n_layers", n_layers)
        self.out_channels = channels
        self.layers = nn.ModuleList(
            HypergraphSheafLayer(channels, stalk_dim, maps, dropout=dropout)
            for _ in range(n_layers)
        )

    def forward(self, x_0: Tensor, incidence_1: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new features of the nodes, and those of the hyperedges."""
        for layer in self.layers:
            x_0, x_1 = layer(x_0, incidence_1)
        return x_0, x_1
