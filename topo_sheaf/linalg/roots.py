"""Inverse square roots of positive semi-definite blocks."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.batched import decompose
from topo_sheaf.linalg.eager import eager


def inverse_root(matrices: Tensor, *, augmented: bool, noise: float = 0.0) -> Tensor:
    """Return (M + I)^(-1/2) if `augmented`, and otherwise the root of M's pseudo-inverse.

    The gradient is finite at repeated eigenvalues. That of the pseudo-inverse holds along changes
    that keep M's rank, which are the only ones along which it is continuous. Eigenvalues of a full
    block count as 0 below rounding error, or below the share `noise` of its largest.

    Examples
    --------
    >>> inverse_root(torch.tensor([[4.0], [0.0]]), augmented=False)
    tensor([[0.5000],
            [0.0000]])
    """
    if matrices.ndim == 3:
        return _newton_schulz(matrices) if augmented else _PseudoInverseRoot.apply(matrices, noise)
    if augmented:
        return (matrices + 1).rsqrt()
    singular = matrices == 0
    return matrices.masked_fill(singular, 1).rsqrt().masked_fill(singular, 0)


def magnitude(numbers: Tensor) -> Tensor:
    """Return absolute values, whose gradient at 0 is 1, so that a weight at 0 can grow."""
    return torch.where(numbers < 0, -numbers, numbers)


def root(numbers: Tensor) -> Tensor:
    """Return square roots, whose gradient at 0 is 0 instead of infinite."""
    zero = numbers == 0
    return numbers.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def _step_sizes(spread: float, eps: float) -> Iterator[float]:
    """Yield the factors that bring numbers between `spread` ** -0.5 and 1 to 1 the fastest.

    A step maps t to a t (3 - (a t)^2) / 2. The factor a makes both ends of the range land
    together, but is held back from sqrt(3), where rounding could flip a sign.
    """
    low = spread**-0.5
    while 1 - low > eps:
        a = min(math.sqrt(3 / (1 + low + low * low)), 1.6)
        low = min(a * t * (3 - (a * t) ** 2) / 2 for t in (low, 1))
        yield a


@eager
def _newton_schulz(matrices: Tensor) -> Tensor:
    """Return (M + I)^(-1/2) by the coupled Newton-Schulz iteration.

    It takes only products, which are far faster than an eigensolver on small blocks, and which
    autograd differentiates to any order. The eigenvalues of M + I lie between 1 and 1 + trace(M),
    which fixes the number of steps beforehand.
    """
    identity, eps = blocks.identity_like(matrices), torch.finfo(matrices.dtype).eps
    top = 1 + matrices.detach().diagonal().sum(1)
    # Past 1 / eps, rounding has swallowed the identity. A device is not asked for the true bound.
    spread = 1 / eps
    if top.is_cpu and len(top):
        spread = min(spread, max(float(top.max()), 1.0))
    inverse = identity * top.rsqrt()
    root = (matrices + identity) * top.rsqrt()
    # One plain step more, so that the derivative has converged too.
    for a in (*_step_sizes(spread, 4 * eps), 1.0):
        square = blocks.product(inverse, root)
        step = torch.add(identity * (1.5 * a), square, alpha=-0.5 * a**3)
        root, inverse = blocks.product(root, step), blocks.product(step, inverse)
    return inverse


class _PseudoInverseRoot(torch.autograd.Function):
    """The inverse root by eigenvectors, with the Daleckii-Krein formula for its gradient."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor, share: float) -> Tensor:
        values, vectors = decompose(torch.linalg.eigh, matrices.permute(2, 0, 1))
        values, vectors = values.T.contiguous(), vectors.permute(1, 2, 0).contiguous()
        noise = values[-1:] * max(share, 4 * len(values) * torch.finfo(values.dtype).eps)
        inverse = inverse_root(values.masked_fill(values <= noise, 0), augmented=False)
        ctx.save_for_backward(vectors, inverse)
        return blocks.product(vectors * inverse, blocks.transpose(vectors))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                "The symmetric normalization of general maps has a first derivative only: drop "
                "create_graph=True, or use normalization='augmented'."
            )
        vectors, inverse = ctx.saved_tensors
        a, b = inverse[:, None], inverse[None]
        # Divided differences of t^(-1/2), in a form that does not subtract.
        slopes = torch.where(a * b > 0, -((a * b) ** 2) / (a + b), (a + b) ** 3)
        rotated = blocks.product(blocks.transpose(vectors), blocks.product(grad, vectors))
        result = blocks.product(vectors, slopes * rotated)
        return blocks.product(result, blocks.transpose(vectors)), None
