"""The head for predictions on whole graphs and complexes."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn._inputs import incidence_of
from topo_sheaf.nn.ranks import key

Pool = Literal["mean", "sum", "max"]
POOLS = get_args(Pool)


def pool_rank(x: Tensor, cx: Complex, rank: int, pool: Pool) -> Tensor:
    """Pool the features of one rank over each complex of a union. Without cells it gets zeros."""
    batch, count = cx.batch(rank).to(x.device), len(cx.part_sizes)
    sizes = batch.bincount(minlength=count)[:, None]
    if pool == "max":
        start = x.new_full((count, x.shape[1]), -torch.inf)
        largest = start.scatter_reduce(0, batch[:, None].expand_as(x), x, "amax")
        return largest.masked_fill(sizes == 0, 0)
    sums = x.new_zeros(count, x.shape[1]).index_add(0, batch, x)
    return sums if pool == "sum" else sums / sizes.clamp(min=1)


class GraphHead(nn.Module):
    """Pool every rank over each complex, and apply two linear layers to the joined results.

    A rank on which the model has no features gets them here, from a layer on the sum of each
    cell's faces. So rings and triangles count even for a model that stays on the nodes.

    Parameters
    ----------
    channels, out_channels : int
        The widths of the hidden features and of the output.
    max_rank : int
        The highest rank to pool.
    ranks : sequence of int
        The ranks on which the model has features.
    pool : {"sum", "mean", "max"}
        Only a sum sees how large a complex is.
    signed : bool
        Whether the model's features above rank 0 are flows, whose absolute values are then used.
    dropout : float
        The dropout between the two layers.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> model = ts.nn.WithHead(ts.nn.NSD(5, 8, 1), GraphHead(8, 3, max_rank=2))
    >>> model(torch.randn(6, 5), ts.lift(nx.cycle_graph(6), max_ring=6)).shape
    torch.Size([1, 3])
    """

    def __init__(
        self,
        channels: int,
        out_channels: int,
        max_rank: int = 1,
        ranks: Sequence[int] = (0,),
        pool: Pool = "sum",
        signed: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_count("max_rank", max_rank, least=0)
        check_option("pool", pool, POOLS)
        self.max_rank, self.pool, self.signed = max_rank, pool, signed
        missing = (rank for rank in range(1, max_rank + 1) if rank not in ranks)
        self.from_faces = nn.ModuleDict({key(k): nn.Linear(channels, channels) for k in missing})
        hidden = nn.Linear((max_rank + 1) * channels, channels)
        self.layers = nn.Sequential(
            hidden, nn.ELU(), nn.Dropout(dropout), nn.Linear(channels, out_channels)
        )

    def embed(self, features: Mapping[str, Tensor], cx: Complex) -> Tensor:
        """Return the pooled features of all ranks, side by side, with a row for each complex."""
        x, pooled = features[key(0)], []
        for rank in range(self.max_rank + 1):
            if key(rank) in self.from_faces:
                incidence = incidence_of(cx, rank, x.device)
                sums = x.new_zeros(incidence.shape[1], x.shape[1])
                sums = sums.index_add(0, incidence.cells, x.index_select(0, incidence.faces))
                x = elu(self.from_faces[key(rank)](sums))
            elif rank:
                x = features[key(rank)].abs() if self.signed else features[key(rank)]
            pooled.append(pool_rank(x, cx, rank, self.pool))
        return torch.cat(pooled, dim=1)

    def forward(self, features: Mapping[str, Tensor], cx: Complex) -> Tensor:
        """Return ``(n_complexes, out_channels)`` outputs, from features keyed by rank."""
        pooled = self.embed(features, cx)
        if self.pool == "sum":  # Sums over some tens of cells would swamp the first steps.
            pooled = pooled / 16
        return self.layers(pooled)
