"""Results of the analysis, as tensors on the sheaf's device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.linalg.sparse import at_least_float32, coo_matrix

#: The most entries that a dense set of vectors may have.
MAX_BASIS = 100_000_000


def like_maps(sheaf: Sheaf, tensor: Tensor) -> Tensor:
    """Move a tensor to the maps' device and dtype, but to no less than float32."""
    return tensor.to(at_least_float32(sheaf.maps[0][:0]))


def as_vectors(sheaf: Sheaf, columns: Any, sparse: bool = False) -> Tensor:
    """Convert a SciPy sparse array to a tensor, with the first large entry of each column positive.

    The solvers leave the signs to chance. Fixing them gives the same result on every machine.
    """
    columns = columns.tocsc().sorted_indices()
    starts, counts, sizes = columns.indptr[:-1], np.diff(columns.indptr), abs(columns.data)
    large = np.flatnonzero(sizes > 0.6 * np.maximum.reduceat(sizes, starts).repeat(counts))
    columns.data *= np.sign(columns.data[large[large.searchsorted(starts)]]).repeat(counts)
    entries = columns.tocoo()
    index = torch.from_numpy(np.stack([entries.row, entries.col])).long()
    matrix = like_maps(sheaf, coo_matrix(index, torch.from_numpy(entries.data), columns.shape))
    return matrix.coalesce() if sparse else matrix.to_dense()


def check_dense_size(size: int, count: int, remedy: str) -> None:
    """Refuse `count` dense vectors of length `size` if they would pass `MAX_BASIS`."""
    if size * count > MAX_BASIS:
        raise ValueError(
            f"{count} dense vectors of length {size} have over {MAX_BASIS} entries. {remedy}"
        )
