"""The head for predictions on edges or higher cells."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from topo_sheaf.core.chain_complex import averaging
from topo_sheaf.core.complex import Complex
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn._inputs import incidence_of
from topo_sheaf.nn.ranks import key


class CellHead(nn.Module):
    """Two linear layers on the mean and the variance of the features of each cell's nodes.

    Neither depends on the order of the nodes, so the outputs ignore orientations.

    Parameters
    ----------
    channels, out_channels : int
        The widths of the hidden features and of the output.
    rank : int
        The rank of the cells: 1 for edges.
    own_features : bool
        Whether the model has features on that rank, which the head then reads too.
    dropout : float
        The dropout between the two layers.
    edge_channels : int
        For edges, the width of ``cx.x_1``, which the head then reads too.
    """

    def __init__(
        self,
        channels: int,
        out_channels: int,
        rank: int,
        own_features: bool = False,
        dropout: float = 0.0,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        self.rank, self.own_features, self.edge_channels = rank, own_features, edge_channels
        hidden = nn.Linear((2 + own_features) * channels + edge_channels, channels)
        self.layers = nn.Sequential(
            hidden, nn.ELU(), nn.Dropout(dropout), nn.Linear(channels, out_channels)
        )

    def embed(self, features: Mapping[str, Tensor], cx: Complex) -> Tensor:
        """Return what the layers read, with a row for each cell."""
        x_0 = at_least_float32(features[key(0)])
        moments = torch.cat([x_0, x_0.square()], 1)
        for rank in range(1, self.rank + 1):
            moments = averaging(incidence_of(cx, rank, x_0.device), x_0.dtype) @ moments
        mean, squares = moments.chunk(2, 1)
        own = [features[key(self.rank)]] if self.own_features else []
        own += [cast(Tensor, cx.x_1).to(x_0)] if self.edge_channels else []
        return torch.cat([mean, squares - mean.square(), *own], 1).to(features[key(0)].dtype)

    def forward(self, features: Mapping[str, Tensor], cx: Complex) -> Tensor:
        """Return ``(n_cells, out_channels)`` outputs, from features keyed by rank."""
        return self.layers(self.embed(features, cx))
