"""Dropout that spends 16 random bits on each number."""

from numbers import Real

import torch
from torch import Tensor

_LEVELS = 2**16


def check_probability(name: str, p: float) -> None:
    """Raise unless `p` can be a dropout probability."""
    if not (isinstance(p, Real) and 0 <= p < 1):
        raise ValueError(f"{name} must be at least 0 and below 1, but got {p!r}.")


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    """Zero each entry with probability `p`, and scale the others to keep the mean.

    Torch's CPU dropout draws a double for every entry, which can cost more than the rest of a
    sheaf layer. Here one draw serves four entries, and `p` is rounded to a multiple of 1 / 65536.
    """
    if not training or p == 0:
        return x
    if not x.is_cpu or torch.compiler.is_compiling():
        return torch.nn.functional.dropout(x, p)
    n_kept = max(round((1 - p) * _LEVELS), 1)
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    lanes = words.view(torch.int16)[: x.numel()].view(x.shape)
    return x * lanes.le_(n_kept - 1 - _LEVELS // 2).to(x.dtype).mul_(_LEVELS / n_kept)
