"""The head that reads the nodes' predictions from every rank."""

from typing import Any

from torch import Tensor, nn

from topo_sheaf.core.chain_complex import ChainComplex, averaging
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn.ranks import ByRank, key


class MeansOntoNodes(nn.ModuleList):
    """A linear layer for each rank above 0, whose outputs are averaged down onto the nodes."""

    def __init__(self, channels: int, out_channels: int, max_rank: int) -> None:
        super().__init__(nn.Linear(channels, out_channels, bias=False) for _ in range(max_rank))

    def forward(self, features: ByRank, chain: ChainComplex) -> Tensor:
        """Return ``(n_nodes, out_channels)``: what the cells around each node add to its logits."""
        total: Any = 0
        for rank in range(len(self), 0, -1):
            total = at_least_float32(self[rank - 1](features[key(rank)]) + total)
            total = averaging(chain.incidences[rank - 1], total.dtype, downward=True) @ total
        return total
