"""What has been derived from a user's matrix, kept for as long as it stays true."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import torch
from torch import Tensor

from topo_sheaf.linalg.cache import Memo, is_cacheable, memo_of
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import BlockMatrix
from topo_sheaf.linalg.pattern import BlockPattern
from topo_sheaf.linalg.sparse import at_least_float32, silence_sparse_warnings, stored_arrays

T = TypeVar("T")


def _positions(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The row and column of each stored value, or of each non-zero of a dense matrix."""
    if matrix.layout == torch.strided:
        rows, cols = matrix.nonzero().T
    elif matrix.layout == torch.sparse_coo:
        rows, cols = matrix._indices()
    else:
        pointers, minor, _ = stored_arrays(matrix)
        major = torch.repeat_interleave(pointers.diff().long())
        rows, cols = (major, minor) if matrix.layout == torch.sparse_csr else (minor, major)
    return rows.long(), cols.long()


class Entries:
    """The distinct positions at which a matrix stores values, sorted by row and then column.

    It holds copies only, so it does not keep its matrix alive. Get it from `entries_of`.

    Attributes
    ----------
    rows, cols : torch.Tensor, shape = (n_entries,)
        The positions.
    keys : torch.Tensor, shape = (n_entries,)
        The same positions in the flattened matrix.
    memo : Memo
        For anything that follows from the positions.
    """

    def __init__(self, matrix: Tensor) -> None:
        if matrix.is_complex():
            raise TypeError(f"Got a {matrix.dtype} matrix, but expected a real one: use .abs().")
        if matrix.layout != torch.strided and matrix.dense_dim():
            raise TypeError(
                "Got a sparse matrix with dense rows, but expected single entries: "
                "convert it with .to_dense().to_sparse()."
            )
        silence_sparse_warnings()
        self.shape = (matrix.shape[0], matrix.shape[1])
        rows, cols = _positions(matrix)
        width = max(self.shape[1], 1)
        self.keys, self._merge = rows * width + cols, None
        if not (self.keys.diff() > 0).all():
            self.keys, self._merge = self.keys.unique(return_inverse=True)
        self.rows, self.cols = self.keys // width, self.keys % width
        self.memo = Memo()

    @eager
    def values(self, matrix: Tensor) -> Tensor:
        """Read the present values of `matrix` at these positions, keeping their gradient."""
        if matrix.layout == torch.strided:
            return at_least_float32(matrix.take(self.keys))
        if matrix.requires_grad and matrix.layout == torch.sparse_coo:
            return at_least_float32(matrix.coalesce().values())
        values = at_least_float32(stored_arrays(matrix)[-1])
        if self._merge is None:
            return values.clone()
        sums = values.new_zeros(len(self.keys)).index_add(0, self._merge, values)
        return sums.clamp(max=1) if matrix.dtype == torch.bool else sums

    @eager
    def from_values(self, matrix: Tensor, key: Hashable, build: Callable[[Tensor], T]) -> T:
        """Return ``build(values)``, remembered if the matrix `is_cacheable`."""
        if not is_cacheable(matrix):
            return build(self.values(matrix))
        return self.memo(key, lambda: build(self.values(matrix)))

    @eager
    def operator(self, values: Tensor) -> BlockMatrix:
        """Return the matrix that has `values` at these positions."""
        pattern = self.memo("pattern", lambda: BlockPattern(self.rows, self.cols, self.shape))
        return BlockMatrix(pattern, values)


def entries_of(matrix: Tensor) -> Entries:
    """Return the entries of a COO, CSR, CSC or dense matrix, derived once for each matrix."""
    return memo_of(matrix).latest("entries", [matrix], lambda: Entries(matrix), sync=False)
