"""Decompositions of more small matrices than one call to torch can take."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MAX_BATCH = 2**14
"""The most matrices in one call. CUDA's batched ``eigh`` is reported to fail above about 32,000."""


def decompose(function: Callable[[Tensor], Any], matrices: Tensor) -> Any:
    """Apply ``torch.linalg.eigh``, ``svd``, ``svdvals`` or the like to ``(n, p, q)`` matrices.

    The result is the function's own tensor or tuple of tensors, computed a part at a time.

    Examples
    --------
    >>> values, vectors = decompose(torch.linalg.eigh, torch.eye(2).expand(40_000, 2, 2))
    >>> values.shape
    torch.Size([40000, 2])
    """
    if len(matrices) <= MAX_BATCH:
        return function(matrices)
    parts = [function(part) for part in matrices.split(MAX_BATCH)]
    if isinstance(parts[0], Tensor):
        return torch.cat(parts)
    return tuple(torch.cat(outputs) for outputs in zip(*parts, strict=True))
