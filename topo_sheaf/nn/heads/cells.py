"""The head for predictions on edges or higher cells."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from topo_sheaf.core.chain_complex import averaging
from topo_sheaf.core.complex import Complex
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn._inputs import incidence_of
from topo_sheaf.nn.dropout import check_probability, dropout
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
        check_probability("dropout", dropout)
        self.rank, self.dropout = rank, dropout
        self.own_features, self.edge_channels = own_features, edge_channels
        self.hidden = nn.Linear((2 + own_features) * channels + edge_channels, channels)
        self.output = nn.Linear(channels, out_channels)

    def _blocks(self, features: Mapping[str, Tensor], cx: Complex) -> list[Tensor]:
        """Return the mean, the variance and any features of each cell's own."""
        x_0 = at_least_float32(features[key(0)])
        mean, squares = x_0, x_0.square()
        if cx.is_oriented or self.rank == 1:
            steps = [incidence_of(cx, rank, x_0.device) for rank in range(1, self.rank + 1)]
        else:  # A group need not have faces one rank down.
            steps = [cx.to(x_0.device).containment(0, self.rank)]
        for incidence in steps:
            average = averaging(incidence, x_0.dtype)
            mean, squares = average @ mean, average @ squares
        blocks = [mean, squares.addcmul(mean, mean, value=-1)]
        blocks += [features[key(self.rank)]] if self.own_features else []
        blocks += [cast(Tensor, cx.x_1)] if self.edge_channels else []
        return [block.to(features[key(0)]) for block in blocks]

    def embed(self, features: Mapping[str, Tensor], cx: Complex) -> Tensor:
        """Return the features that the last linear layer reads, with a row for each cell."""
        blocks = self._blocks(features, cx)
        total: Tensor = self.hidden.bias
        weights = self.hidden.weight.split([block.shape[1] for block in blocks], 1)
        for block, weight in zip(blocks, weights, strict=True):  # Joining them would copy them.
            total = torch.addmm(total, block, weight.T)
        return relu(total, inplace=True)

    def forward(self, features: Mapping[str, Tensor], cx: Complex) -> Tensor:
        """Return ``(n_cells, out_channels)`` outputs, from features keyed by rank."""
        return self.output(dropout(self.embed(features, cx), self.dropout, self.training))
