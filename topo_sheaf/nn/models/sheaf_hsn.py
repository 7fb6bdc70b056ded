"""The High Skip Network on a learned sheaf."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.normalization import (
    Normalization,
)
from topo_sheaf.nn._inputs import Edges
from topo_sheaf.nn.layers.sheaf_hsn import SheafHSNLayer
from topo_sheaf.nn.learners.edges import own_copy
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.options import Activation, Learner, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SheafHSN(Network):
    """An encoder, residual `SheafHSNLayer`s and a linear read-out, for predictions on nodes.

    `NSD` and the layer describe the parameters that are not listed here.

    Parameters
    ----------
    n_layers : int
        The number of layers.
    max_rank : {2, 1}
        The highest rank that messages pass through. With 1, the model is the graph-only control.
    centred : bool
        Whether the layers' sigmoids are centred on 0, which dense complexes need.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = SheafHSN(5, 8, 3)
    >>> model(torch.randn(4, 5), ts.lift(nx.complete_graph(4))).shape
    torch.Size([4, 3])
    """

    layer_type = SheafHSNLayer

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        max_rank: int = 2,
        centred: bool = True,
        learner: Learner = "linear",
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        update_func: Activation = None,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        self.max_rank = max_rank
        for index in range(n_layers):
            rate = dropout if index else 0.0  # The encoder has just dropped the first one's input.
            layer = self.layer_type(
                hidden_channels, stalk_dim, maps, max_rank=max_rank, centred=centred,
                learner=own_copy(learner), orthogonal=orthogonal, gate=gate,
                normalization=normalization, update_func=update_func, dropout=rate,
                map_dropout=map_dropout, edge_channels=edge_channels,
            )  # fmt: skip
            self.layers.append(layer)
        self.edge_channels = layer.edge_channels

    def structure(self, cx: Complex) -> tuple[Tensor, ...]:
        """Return the matrices that can follow `x_0` in a call, in place of `cx`."""
        adjacency_0 = cx.adjacency_matrix(0, dtype=self.readout.weight.dtype)
        above = [cx.incidence_matrix(2)] if self.max_rank == 2 else []
        return cx.incidence_matrix(1), adjacency_0, *above

    def hidden_states(self, x_0: Tensor, *cells: Edges | None) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer, given `forward`'s inputs."""
        x_0 = self.encode(x_0)
        yield x_0
        for layer in self.layers:
            x_0 = x_0 + layer(x_0, *cells)
            yield x_0

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        incidence_2: Tensor | None = None,
    ) -> Tensor:
        """Return logits of shape ``(n_nodes, out_channels)``.

        `x_0` is ``(n_nodes, in_channels)``, sparse or dense. The other arguments are those of
        `SheafHSNLayer.forward`.
        """
        return self.decode(self.hidden_states(x_0, incidence_1, adjacency_0, incidence_2))

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        check_complex(cx)
        layers: list[SheafHSNLayer] = list(self.layers)  # type: ignore[arg-type]
        states = self.hidden_states(x_0, cx)
        return [layer.sheaf(x, cx) for layer, x in zip(layers, states, strict=False)]
