"""Torch's sparse tensors and kernels, without their warnings and gaps."""

import functools
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

SPARSE_DENSITY = 0.1
"""Features with at most this share of non-zeros are faster to drop out and multiply as sparse."""


@functools.cache
def silence_sparse_warnings() -> None:
    """Trigger, unseen, the notices that torch gives once a process about sparse tensors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        one = torch.ones(1, dtype=torch.int64, device="cpu")
        torch.sparse_coo_tensor(one.expand(2, 1), one).to_sparse_csr()


def coo_matrix(
    indices: Tensor, values: Tensor, shape: Sequence[int], *, coalesced: bool = False
) -> Tensor:
    """Build a COO tensor from indices that are known to be in range.

    `coalesced` promises that they are also sorted and distinct.
    """
    silence_sparse_warnings()
    return torch.sparse_coo_tensor(
        indices, values, tuple(shape), check_invariants=False, is_coalesced=coalesced
    )


def stored_arrays(matrix: Tensor) -> tuple[Tensor, ...]:
    """Return the arrays behind a sparse matrix, values last."""
    if matrix.layout == torch.sparse_coo:
        return matrix._indices(), matrix._values()
    if matrix.layout == torch.sparse_csr:
        return matrix.crow_indices(), matrix.col_indices(), matrix.values()
    if matrix.layout == torch.sparse_csc:
        return matrix.ccol_indices(), matrix.row_indices(), matrix.values()
    raise TypeError(
        f"Got a matrix with layout {matrix.layout}, but expected COO, CSR, CSC or dense: "
        "convert it with .to_sparse()."
    )


def at_least_float32(tensor: Tensor) -> Tensor:
    """Widen half precision and integers, which sparse kernels refuse and long sums overwhelm."""
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def _without_autocast(x: Tensor) -> AbstractContextManager[object]:
    kind = x.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def rearrange(values: Tensor, slots: Tensor) -> Tensor:
    """Return ``values[slots]``, without gradients, on all threads: torch would use only one."""
    if len(slots) < 2**16:
        return values.index_select(0, slots)
    result, even = values.new_empty(len(slots)), len(slots) // 16 * 16
    torch.gather(
        values.expand(16, -1), 1, slots[:even].view(16, -1), out=result[:even].view(16, -1)
    )
    result[even:] = values[slots[even:]]
    return result


@dataclass(frozen=True, eq=False)
class CompressedRows:
    """The index arrays of a CSR matrix, and the two kernels that run on them.

    Values stay outside, so that one set of indices serves every matrix with this pattern.
    Neither kernel records gradients.
    """

    pointers: Tensor
    columns: Tensor
    shape: tuple[int, int]

    def matrix(self, values: Tensor) -> Tensor:
        """Return the torch CSR tensor that holds `values`, in CSR order."""
        silence_sparse_warnings()
        return torch.sparse_csr_tensor(
            self.pointers, self.columns, values, self.shape, check_invariants=False
        )

    def multiply(self, values: Tensor, x: Tensor) -> Tensor:
        """Multiply the dense matrix `x` by the matrix that holds `values`, in CSR order."""
        x = x.detach().contiguous()
        if not (x.numel() and values.numel()):
            return x.new_zeros(self.shape[0], x.shape[1])
        if x.is_cpu and x.dtype == torch.float32:
            # A weighted bag of rows is this same product, and has the faster CPU kernel.
            return torch.embedding_bag(
                x, self.columns, self.pointers, per_sample_weights=values, include_last_offset=True
            )[0]
        with _without_autocast(x):
            return self.matrix(values) @ x

    def sample(self, *pairs: tuple[Tensor, Tensor]) -> Tensor:
        """Add up ``left @ right.T`` over some pairs, on the pattern only and in CSR order."""
        first = pairs[0][0]
        values = first.new_zeros(len(self.columns))
        if not (first.numel() and values.numel()):
            return values
        out = self.matrix(values)
        with _without_autocast(first):
            if len(values) > self.shape[0] * self.shape[1]:
                # Positions repeat, and the kernel would stop at the size of the dense matrix.
                rows = torch.repeat_interleave(self.pointers.diff())
                products = torch.stack([left.detach() @ right.detach().T for left, right in pairs])
                return products.sum(0)[rows, self.columns]
            for left, right in pairs:
                torch.sparse.sampled_addmm(out, left.detach(), right.detach().T, out=out)
        return out.values()
