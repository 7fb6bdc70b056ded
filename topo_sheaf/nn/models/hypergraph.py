"""The network of hypergraph sheaf layers."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.hypergraph import HypergraphSheafLayer, checked_hyperedges
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.options import Activation, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class HypergraphSheafNetwork(Network):
    """An encoder, `HypergraphSheafLayer`s and a linear read-out, for predictions on nodes.

    `Network` and `HypergraphSheafLayer` describe the parameters that are not listed here.

    Parameters
    ----------
    n_layers : int
        The number of layers.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[1.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
    >>> HypergraphSheafNetwork(5, 8, 3)(torch.randn(4, 5), incidence_1).shape
    torch.Size([4, 3])
    """

    layer_type = HypergraphSheafLayer
    layers: Any

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "diagonal",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        normalization: Normalization = "augmented",
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "elu",
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        layer = partial(
            self.layer_type, hidden_channels, stalk_dim, maps, normalization=normalization,
            orthogonal=orthogonal, update_func=update_func, dropout=dropout,
            edge_channels=edge_channels,
        )  # fmt: skip
        self.layers.extend(layer() for _ in range(n_layers))
        self.edge_channels = self.layers[0].edge_channels

    def structure(self, cx: Complex) -> tuple[Tensor, ...]:
        """Return the incidence matrix and any weights, which can follow `x_0` in place of `cx`."""
        incidence_1 = cx.incidence_matrix(1, signed=False, dtype=self.readout.weight.dtype)
        if cx.weight_array is None:
            return (incidence_1,)
        return incidence_1, torch.tensor(cx.weight_array).to(incidence_1.device, incidence_1.dtype)

    def hidden_states(
        self, x_0: Tensor, incidence_1: Tensor | Complex, weight_1: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer."""
        x_0 = self.encode(x_0)
        hyperedges = checked_hyperedges(self, x_0, incidence_1, weight_1)
        yield x_0
        for layer in self.layers:
            x_0 = layer.update(x_0, layer.restriction_maps(x_0, hyperedges))
            yield x_0

    def forward(
        self, x_0: Tensor, incidence_1: Tensor | Complex, weight_1: Tensor | None = None
    ) -> Tensor:
        """Return logits of shape ``(n_nodes, out_channels)``. The call is that of the layers."""
        return self.decode(self.hidden_states(x_0, incidence_1, weight_1))

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        check_complex(cx)
        states = self.hidden_states(x_0, cx)
        return [layer.sheaf(x, cx) for layer, x in zip(self.layers, states, strict=False)]
