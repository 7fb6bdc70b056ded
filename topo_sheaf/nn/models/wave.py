"""Neural Sheaf Propagation."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from topo_sheaf.core.graph import Graph
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.layers.wave import SheafWaveLayer
from topo_sheaf.nn.models.base import SheafNetwork
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class SheafWaveNetwork(SheafNetwork):
    """An encoder, `SheafWaveLayer`s whose wave starts at rest, and a linear read-out.

    `NSD` and the layer describe the parameters.
    """

    layer_type = SheafWaveLayer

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
            n_layers, stalk_dim, maps, fixed=fixed, learner=learner, orthogonal=orthogonal,
            gate=gate, normalization=normalization, update_func=update_func,
            map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip

    def run_layers(self, x_0: Tensor, graph: Graph, sheaf: Operator | None) -> Iterator[Tensor]:
        """Yield `x_0` and the features after each layer, which also sees the step before."""
        previous = None
        yield x_0
        for layer in self.layers:
            previous, x_0 = x_0, layer(x_0, graph, sheaf=sheaf, previous=previous)
            yield x_0
