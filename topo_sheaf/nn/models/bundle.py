"""The Bundle Neural Network."""

from topo_sheaf.nn.layers.bundle import BundleLayer
from topo_sheaf.nn.models.base import SheafNetwork, called_like_nsd
from topo_sheaf.nn.options import Activation, Kernel, Learner, Maps, Orthogonal


class BundleNetwork(SheafNetwork):
    """An encoder, `BundleLayer`s and a linear read-out, for predictions on nodes.

    `NSD` and the layer describe the parameters.
    """

    layer_type = BundleLayer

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
        n_bundles: int | None = None,
        kernel: Kernel = "heat",
        time: float = 1.0,
        degree: int | None = None,
        residual: bool = True,
        learner: Learner = "linear",
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "relu",
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.add_layers(
            n_layers, stalk_dim, maps, n_bundles=n_bundles, kernel=kernel, time=time, degree=degree,
            residual=residual, learner=learner, orthogonal=orthogonal, update_func=update_func,
            map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
