"""Deep sheaf networks of residual blocks."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.normalization import (
    Normalization,
)
from topo_sheaf.nn.layers.residual import OPERATORS, OperatorName, ResidualSheafLayer
from topo_sheaf.nn.models.base import SheafNetwork
from topo_sheaf.nn.options import Fixed, Kernel, Learner, Maps, Orthogonal


class ResidualNSD(SheafNetwork):
    """An encoder, `ResidualSheafLayer`s and a linear read-out, for predictions on nodes.

    `NSD` and the layer describe the parameters.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = ResidualNSD(5, 16, 2, n_layers=10, operator="bundle")
    >>> model(torch.randn(3, 5), ts.lift(nx.path_graph(3))).shape
    torch.Size([3, 2])
    """

    layer_type = ResidualSheafLayer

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
        operator: OperatorName = "laplacian",
        learner: Learner = "linear",
        shared_sheaf: bool = False,
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        map_dropout: float | None = None,
        n_bundles: int | None = None,
        degree: int | None = None,
        time: float | None = None,
        kernel: Kernel | None = None,
        epsilon: bool | None = None,
        residual: bool | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_option("operator", operator, OPERATORS)  # One module cannot serve every block.
        self.shared_sheaf = shared_sheaf
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, operator=operator, learner=learner,
            orthogonal=orthogonal, gate=gate, normalization=normalization, map_dropout=map_dropout,
            n_bundles=n_bundles, degree=degree, time=time, kernel=kernel, epsilon=epsilon,
            residual=residual, edge_channels=edge_channels,
        )  # fmt: skip

    def first_layer(self) -> Any:
        """Return the first block's inner layer."""
        return self.layers[0].layer

    def shared_source(self, x_0: Tensor, hidden: Tensor) -> Tensor | None:
        """Return the input, for a connection, or what the first block would give its layer."""
        source = super().shared_source(x_0, hidden)
        return self.layers[0].normalized(hidden) if source is hidden else source  # type: ignore[operator]
