"""The head that scores pairs of nodes, for link prediction."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.ranks import key

_BLOCK = 2**16
"""Pairs are scored this many at a time, which bounds the memory of prediction."""


class PairHead(nn.Module):
    """Score a pair of nodes by ``MLP([z_u * z_v, |z_u - z_v|])``, whichever of them comes first.

    z is a linear function of the nodes' hidden features.

    Parameters
    ----------
    channels : int
        The width of the hidden features.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> model = ts.nn.WithHead(ts.nn.NSD(5, 8, 1), PairHead(8))
    >>> model(torch.randn(4, 5), ts.lift(nx.path_graph(4)), torch.tensor([[0, 3]])).shape
    torch.Size([1, 2])
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        check_count("channels", channels)
        self.projection = nn.Linear(channels, channels)
        self.layers = nn.Sequential(
            nn.Linear(2 * channels, channels), nn.ReLU(), nn.Linear(channels, 1)
        )

    def forward(self, features: Mapping[str, Tensor], cx: Complex, pairs: Tensor) -> Tensor:
        """Return two logits for each row of the ``(n_pairs, 2)`` `pairs`: no link, and link.

        The first is always 0, so the second is the log-odds of a link.
        """
        if pairs.shape[1:] != (2,):
            raise ValueError(
                f"pairs must have shape (n_pairs, 2), but has shape {tuple(pairs.shape)}. "
                "Transpose an edge_index."
            )
        z, scores = self.projection(features[key(0)]), []
        for block in pairs.split(_BLOCK):
            u, v = (z.index_select(0, rows) for rows in block.T)
            scores.append(self.layers(torch.cat([u * v, (u - v).abs()], 1)))
        return pad(torch.cat(scores), (1, 0))
