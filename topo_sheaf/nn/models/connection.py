"""Conn-NSD."""

from collections.abc import Sequence
from typing import Literal

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.connection import ConnectionLayer
from topo_sheaf.nn.models.base import SheafNetwork, called_like_nsd
from topo_sheaf.nn.options import Activation, Fixed


class ConnNSD(SheafNetwork):
    """An encoder, `ConnectionLayer`s that share the input's connection, and a linear read-out.

    `NSD` and the layer describe the parameters.
    """

    layer_type = ConnectionLayer

    @called_like_nsd
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Literal["orthogonal", "identity"] = "orthogonal",
        fixed: Sequence[Fixed] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        epsilon: bool = True,
        normalization: Normalization = "augmented",
        update_func: Activation = "elu",
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, epsilon=epsilon, normalization=normalization,
            update_func=update_func,
        )  # fmt: skip
