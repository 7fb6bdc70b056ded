"""64-bit hashes of ids and of rows of features. Saved runs store them, so they must not change."""

import hashlib
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf.core.complex import Complex

_BLOCK = 2**22
"""Dense features are hashed this many entries at a time."""


def hash_ids(ids: Sequence[Hashable]) -> NDArray[np.int64]:
    """Hash the text of each id."""
    texts = (str(name).encode(errors="surrogatepass") for name in ids)
    return np.frombuffer(b"".join(hashlib.blake2b(t, digest_size=8).digest() for t in texts), "<i8")


def hash_edges(cx: Complex) -> NDArray[np.int64]:
    """Hash each edge by the ids of its two ends, in either order."""
    return (hash_ids(cx.nodes) | 1)[cx.edges.cpu().numpy()].prod(1)


def hash_rows(x: Tensor) -> NDArray[np.int64]:
    """Hash each row to about three digits, alike in any precision and whether sparse or dense.

    Examples
    --------
    >>> x = torch.tensor([[0.0, 0.1], [0.1, 0.0]])
    >>> (hash_rows(x) == hash_rows(x[[0, 0]].double().to_sparse())).tolist()
    [True, False]
    """
    x, factors = x.detach().cpu(), hash_ids(range(x.shape[1]))
    if not x.is_sparse:
        blocks = x.split(max(1, _BLOCK // max(1, x.shape[1])))
        return np.concatenate([_bits(block) @ factors for block in blocks])
    x, hashes = x.coalesce(), np.zeros(len(x), np.int64)
    rows, columns = x.indices().numpy()
    np.add.at(hashes, rows, _bits(x.values()) * factors[columns])
    return hashes


def _bits(values: Tensor) -> NDArray[np.int64]:
    rounded = values.float().bfloat16() + 0.0  # The sum turns -0 into 0.
    return rounded.view(torch.int16).long().numpy()
