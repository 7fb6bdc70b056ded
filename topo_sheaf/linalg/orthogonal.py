"""Orthogonal matrices from free numbers.

Each function takes ``(d (d - 1) / 2, n)`` numbers, which fill the part of a matrix below its
diagonal row by row, and returns ``(d, d, n)`` orthogonal blocks.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.eager import eager

_ORDERS = Memo()


def householder(numbers: Tensor, d: int) -> Tensor:
    """Return H_1 ... H_d, where H_j reflects along column j of a unit lower-triangular matrix.

    H_j leaves the first j - 1 coordinates alone, so the product grows from its last corner, by
    one row and one column for each reflection.

    Examples
    --------
    >>> householder(torch.ones(1, 1), 2)[:, :, 0]
    tensor([[ 0.,  1.],
            [-1.,  0.]])
    """
    order = _ORDERS((d, numbers.device), lambda: _column_order(d, numbers.device))
    entries = torch.cat([numbers.new_ones(1, numbers.shape[1]), numbers])
    return _Reflections.apply(entries.index_select(0, order), d)


def _column_order(d: int, device: torch.device) -> Tensor:
    """Where each column but the last finds its entries, among a 1 followed by the numbers."""
    columns = ([0, *(1 + i * (i - 1) // 2 + j for i in range(j + 1, d))] for j in range(d - 1))
    return torch.tensor([at for column in columns for at in column], device=device).long()


def _mirrors(columns: Tensor, d: int) -> list[tuple[Tensor, Tensor]]:
    """Return each reflection's vector v, without its leading zeros, and v / |v|^2."""
    return [(v, v / (v * v).sum(0)) for v in columns.split_with_sizes([*range(d, 1, -1)])]


class _Reflections(torch.autograd.Function):
    """The product of reflections, whose gradient needs none of the partial products."""

    @staticmethod
    def forward(ctx: Any, columns: Tensor, d: int) -> Tensor:
        result = columns.new_zeros(d, d, columns.shape[1])
        result.diagonal().fill_(1)
        result[-1, -1].fill_(-1)
        for j, (v, scaled) in reversed([*enumerate(_mirrors(columns, d))]):
            corner = result[j:, j:] if j else result
            corner.addcmul_(scaled.unsqueeze(1), (v.unsqueeze(1) * corner).sum(0), value=-2)
        ctx.save_for_backward(columns, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        # A change of v turns the product by 2 (dv vᵀ - v dvᵀ) / |v|², in the frame of the
        # reflections before it. So carry the gradient's torque from each frame to the next.
        columns, result = ctx.saved_tensors
        torque = blocks.product(grad, blocks.transpose(result))
        torque, gradients = 2 * (torque - blocks.transpose(torque)), []
        for v, scaled in _mirrors(columns, len(result)):
            gradients.append((torque * scaled).sum(1))
            if len(v) > 2:
                turn = v[1:].unsqueeze(1) * gradients[-1][1:]
                torque = torque[1:, 1:].add(turn - blocks.transpose(turn), alpha=2)
        return torch.cat(gradients), None


def _skew(numbers: Tensor, d: int) -> Tensor:
    lower = numbers.new_zeros(d, d, numbers.shape[1])
    rows, cols = torch.tril_indices(d, d, -1, device=numbers.device)
    lower[rows, cols] = numbers
    return lower - blocks.transpose(lower)


def cayley(numbers: Tensor, d: int) -> Tensor:
    """Return (I + A / 2) (I - A / 2)^-1, where A is skew-symmetric."""
    half = _skew(numbers / 2, d)
    identity = blocks.identity_like(half)
    return 2 * _inverse(identity - half) - identity


def _inverse(matrices: Tensor) -> Tensor:
    """Invert by Gauss-Jordan elimination, with no pivoting: the symmetric part is the identity."""
    for k, unit in enumerate(blocks.identity_like(matrices)):
        column = matrices[:, k]
        row = (matrices[k] + unit) / column[k]
        matrices = matrices.addcmul((column - unit)[:, None], row, value=-1)
    return matrices


@eager
def matrix_exp(numbers: Tensor, d: int) -> Tensor:
    """Return exp(A), where A is skew-symmetric, by squaring the Taylor series of exp(A / 2^s).

    These products of blocks are many times faster than torch's batched function. The length of
    the numbers bounds the norm of A. A device is not asked for it: angles may reach 1024.
    """
    squarings = 10
    if numbers.is_cpu:
        length = pad(numbers.detach().square().sum(0), (0, 1)).max().sqrt()
        squarings = max(math.frexp(length)[1], 0)
    skew = _skew(numbers / 2**squarings, d)
    identity, square = blocks.identity_like(skew), blocks.product(skew, skew)
    # Horner's rule in A^2, on pairs of terms. The leading I is kept out, not to round A away.
    last = 18 if numbers.dtype == torch.float64 else 10
    change = skew / (last + 1)
    for k in range(last - 2, -1, -2):
        higher = blocks.product(square, change + identity)
        change = skew.add(higher, alpha=1 / (k + 2)) / (k + 1)
    for _ in range(squarings):
        change = blocks.product(change, change).add(change, alpha=2)
    return change + identity


PARAMETRIZATIONS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "householder": householder,
    "cayley": cayley,
    "matrix_exp": matrix_exp,
}
