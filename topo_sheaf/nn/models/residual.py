"""Deep sheaf networks of residual blocks."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.normalization import (
    Normalization,
)
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.connection import ConnectionLayer
from topo_sheaf.nn.layers.residual import OPERATORS, OperatorName, ResidualSheafLayer
from topo_sheaf.nn.models.base import SheafNetwork
from topo_sheaf.nn.options import Fixed, Learner, Maps, Orthogonal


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
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_option("operator", operator, OPERATORS)  # One module cannot serve every block.
        self.shared_sheaf = shared_sheaf
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, operator=operator, learner=learner,
            orthogonal=orthogonal, gate=gate, normalization=normalization, map_dropout=map_dropout,
            n_bundles=n_bundles, degree=degree, time=time,
        )  # fmt: skip
        if shared_sheaf and not isinstance(self.layers[0].layer, SheafLayer):
            raise ValueError(
                f"The operator {operator!r} applies no sheaf Laplacian that others could share: "
                "leave out shared_sheaf."
            )

    def shared_source(self, x_0: Tensor, hidden: Tensor) -> tuple[Any, Tensor] | None:
        """Return the first block's inner layer, and the features that it makes the sheaf from."""
        block: Any = self.layers[0]
        if isinstance(block.layer, ConnectionLayer):
            return block.layer, x_0
        return (block.layer, block.normalized(hidden)) if self.shared_sheaf else None
