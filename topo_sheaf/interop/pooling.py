"""The read-out for predictions on whole complexes."""

from collections.abc import Mapping

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.interop.features import read_features
from topo_sheaf.nn.heads.graphs import POOLS, Pool, pool_rank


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
    ranked = sorted(read_features(features, cx).items())
    pooled = [pool_rank(x.abs() if signed and k else x, cx, k, pool) for k, x in ranked]
    return torch.cat(pooled, dim=1)
