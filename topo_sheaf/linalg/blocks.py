"""Arithmetic on many small matrices at once.

The batch comes last, so that every operation runs along long contiguous vectors. A stack of full
matrices has the shape ``(p, q, n)`` and a stack of diagonal ones ``(d, n)``; ``(1, n)`` stands for
multiples of the identity of any size.
"""

from typing import Any

import torch
from torch import Tensor


def transpose(blocks: Tensor) -> Tensor:
    """Transpose every block."""
    return blocks if blocks.ndim == 2 else blocks.transpose(0, 1)


def identity_like(blocks: Tensor) -> Tensor:
    """Return an identity that broadcasts against square `blocks`."""
    if blocks.ndim == 2:
        return blocks.new_ones(1, 1)
    return torch.eye(len(blocks), dtype=blocks.dtype, device=blocks.device)[:, :, None]


def as_full(blocks: Tensor, size: int) -> Tensor:
    """Write diagonal blocks out as full ``(size, size)`` ones."""
    if blocks.ndim == 3:
        return blocks
    return torch.eye(size, dtype=blocks.dtype, device=blocks.device)[:, :, None] * blocks


def product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two stacks, block by block.

    Examples
    --------
    >>> swap = torch.tensor([[0.0, 1.0], [1.0, 0.0]])[:, :, None]
    >>> product(torch.tensor([[2.0], [3.0]]), swap)[:, :, 0]
    tensor([[0., 2.],
            [3., 0.]])
    """
    if right.ndim == 2:
        return left * right
    if left.ndim == 2:
        return left[:, None] * right
    if left.numel() * right.shape[1] < 2**15:  # So few terms that the calls are the cost.
        return (left.unsqueeze(2) * right).sum(1)
    if torch.is_grad_enabled() and (left.requires_grad or right.requires_grad):
        return _FullProduct.apply(left, right)
    return _full_product(left, right)


def _full_product(left: Tensor, right: Tensor) -> Tensor:
    result = left.new_empty(left.shape[0], right.shape[1], left.shape[2])
    terms = zip(left.unsqueeze(2).unbind(1), right.unbind(), strict=True)
    for k, (column, row) in enumerate(terms):
        if k == 0:
            torch.mul(column, row, out=result)
        else:
            result.addcmul_(column, row)
    return result


class _FullProduct(torch.autograd.Function):
    """The product of full blocks. Autograd's own gradient would form every term's separately."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _full_product(left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        return (
            product(grad, transpose(right)) if ctx.needs_input_grad[0] else None,
            product(transpose(left), grad) if ctx.needs_input_grad[1] else None,
        )


def take(blocks: Tensor, index: Tensor, dim: int = -1) -> Tensor:
    """Pick the blocks at `index` or, with ``dim=0``, the rows."""
    if dim == 0:
        return blocks.index_select(0, index)
    return blocks.gather(-1, index.expand(*blocks.shape[:-1], -1))


def add_at(total: Tensor, index: Tensor, blocks: Tensor, dim: int = -1) -> Tensor:
    """Add block k, or with ``dim=0`` row k, to that of `total` at ``index[k]``, in place."""
    if dim == 0:
        return total.index_add_(0, index, blocks)
    return total.scatter_add_(-1, index.expand(blocks.shape), blocks)


def sum_by(blocks: Tensor, index: Tensor, size: int) -> Tensor:
    """Add the blocks up in `size` groups, block k going to group ``index[k]``."""
    return add_at(blocks.new_zeros(*blocks.shape[:-1], size), index, blocks)
