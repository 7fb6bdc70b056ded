"""The read-out for predictions on whole complexes."""

from collections.abc import Mapping
from typing import Literal, get_args

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.interop.features import read_features

Pool = Literal["mean", "sum", "max"]
POOLS = get_args(Pool)


def pool_cells(
    features: Tensor | Mapping[str, Tensor], cx: Complex, pool: Pool = "mean", signed: bool = False
) -> Tensor:
    """Pool each rank's features over each complex of a batch, and join the ranks in order.

    Parameters
    ----------
    features : torch.Tensor or dict
        Node features, or features keyed ``rank_0``, ``rank_1``, ...
    cx : Complex
        One complex, or the ``complex`` of a batch.
    pool : {"mean", "sum", "max"}
        How to pool. A complex without cells of some rank gets zeros there.
    signed : bool
        Whether features above rank 0 are flows. Their absolute values are then pooled, so that
        the result does not depend on orientations.

    Returns
    -------
    torch.Tensor, shape = (n_complexes, sum of channels)

    Examples
    --------
    >>> from topo_sheaf.lifting import from_edges
    >>> features = {"rank_0": torch.tensor([[1.0], [3.0]]), "rank_1": torch.tensor([[7.0]])}
    >>> pool_cells(features, from_edges([(0, 1)], 2))
    tensor([[2., 7.]])
    """
    check_option("pool", pool, POOLS)
    pooled = []
    for rank, x in sorted(read_features(features, cx).items()):
        x = x.abs() if signed and rank else x
        batch, count = cx.batch(rank).to(x.device), len(cx.part_sizes)
        sizes = batch.bincount(minlength=count)[:, None]
        if pool == "max":
            start = x.new_full((count, x.shape[1]), -torch.inf)
            largest = start.scatter_reduce(0, batch[:, None].expand_as(x), x, "amax")
            pooled.append(largest.masked_fill(sizes == 0, 0))
        else:
            sums = x.new_zeros(count, x.shape[1]).index_add(0, batch, x)
            pooled.append(sums if pool == "sum" else sums / sizes.clamp(min=1))
    return torch.cat(pooled, dim=1)
