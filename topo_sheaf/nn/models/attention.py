"""The Sheaf Attention Network."""

from collections.abc import Sequence

from topo_sheaf.nn.layers.attention import SheafAttentionLayer
from topo_sheaf.nn.models.base import SheafNetwork, called_like_nsd
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class SheafAttentionNetwork(SheafNetwork):
    """An encoder, `SheafAttentionLayer`s and a linear read-out, for predictions on nodes.

    `NSD` and the layer describe the parameters.
    """

    layer_type = SheafAttentionLayer

    @called_like_nsd
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        fixed: Sequence[Fixed] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        residual: bool = True,
        learner: Learner = "linear",
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        update_func: Activation = "elu",
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, residual=residual, learner=learner,
            orthogonal=orthogonal, gate=gate, update_func=update_func, map_dropout=map_dropout,
            edge_channels=edge_channels,
        )  # fmt: skip
