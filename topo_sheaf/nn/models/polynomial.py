"""Polynomial Neural Sheaf Diffusion."""

from collections.abc import Sequence

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.polynomial import PolynomialSheafLayer
from topo_sheaf.nn.models.base import SheafNetwork
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class PolynomialNSD(SheafNetwork):
    """An encoder, `PolynomialSheafLayer`s and a linear read-out, for predictions on nodes.

    `NSD` and the layer describe the parameters.
    """

    layer_type = PolynomialSheafLayer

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
        degree: int = 3,
        epsilon: bool = True,
        learner: Learner = "linear",
        shared_sheaf: bool = False,
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        update_func: Activation = "elu",
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.shared_sheaf = shared_sheaf
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, degree=degree, epsilon=epsilon, learner=learner,
            orthogonal=orthogonal, gate=gate, normalization=normalization, update_func=update_func,
            map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
