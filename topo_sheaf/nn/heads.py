"""Heads: from hidden features to a model's output, where that takes more than a linear layer."""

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


class FlowHead(nn.Sequential):
    """Sum magnitudes over the edges of each flow, normalise them, and apply two linear layers."""

    def __init__(self, channels: int, out_channels: int) -> None:
        hidden, output = nn.Linear(channels, channels), nn.Linear(channels, out_channels)
        super().__init__(nn.LayerNorm(channels), hidden, nn.ELU(), output)

    def forward(self, flows: Tensor, batch: Tensor | None = None) -> Tensor:
        """Return a row of logits for each flow. `batch` numbers the flow of each edge."""
        sizes = flows.abs()
        if batch is None:
            return super().forward(sizes.sum(0, keepdim=True))
        if batch.shape != sizes.shape[:1]:
            raise ValueError(
                f"batch has shape {tuple(batch.shape)}, but expected ({len(sizes)},): "
                "give the number of its flow for each edge."
            )
        totals = sizes.new_zeros(len(batch.bincount()), sizes.shape[1])
        return super().forward(totals.index_add(0, batch, sizes))
