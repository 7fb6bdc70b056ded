"""The Cooperative Sheaf Neural Network."""

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.cooperative import CooperativeSheafLayer
from topo_sheaf.nn.models.base import SheafNetwork, called_like_nsd
from topo_sheaf.nn.options import Activation, Learner, Maps, Orthogonal


class CooperativeSheafNetwork(SheafNetwork):
    """An encoder, `CooperativeSheafLayer`s and a linear read-out, for predictions on nodes.

    `NSD` and the layer describe the parameters.
    """

    layer_type = CooperativeSheafLayer

    @called_like_nsd
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        epsilon: bool = True,
        learner: Learner = "linear",
        orthogonal: Orthogonal = "householder",
        normalization: Normalization = "augmented",
        update_func: Activation = "elu",
        map_dropout: float | None = None,
        edge_channels: int = 0,
        directed: bool = True,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.follows_arcs = directed
        self.add_layers(
            n_layers, stalk_dim, maps, epsilon=epsilon, learner=learner, orthogonal=orthogonal,
            normalization=normalization, update_func=update_func, map_dropout=map_dropout,
            edge_channels=edge_channels, directed=directed,
        )  # fmt: skip
