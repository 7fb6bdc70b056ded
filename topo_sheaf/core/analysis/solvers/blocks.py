"""Block-sparse matrices in NumPy, and the error that their entries carry."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]

#: Singular values below this share of a matrix's size are lost in float64 arithmetic.
RESOLUTION = 1e-13


@dataclass(frozen=True)
class Precision:
    """The relative error of the maps, and whether a caller gave it or it comes from a dtype."""

    error: float
    is_given: bool = False

    @property
    def singular_ratio(self) -> float:
        """The ratio of singular values at which one block counts as singular."""
        return (1 if self.is_given else 4) * self.error + RESOLUTION


@dataclass(frozen=True, eq=False)
class Blocks:
    """A matrix of the blocks `values`, ``(n, p, q)``, at `rows` and `cols` of a grid of `shape`."""

    values: Array
    rows: Array
    cols: Array
    shape: tuple[int, int]

    @classmethod
    def diagonal(cls, values: Array) -> "Blocks":
        """Return the block-diagonal matrix with these blocks."""
        places = np.arange(len(values))
        return cls(values, places, places, (len(values),) * 2)

    @property
    def T(self) -> "Blocks":
        """The transpose."""
        return Blocks(self.values.swapaxes(1, 2), self.cols, self.rows, self.shape[::-1])

    def select(self, kept: Array) -> "Blocks":
        """Keep some of the blocks, in the same grid."""
        return Blocks(self.values[kept], self.rows[kept], self.cols[kept], self.shape)

    def compact(self) -> "Blocks":
        """Drop the empty rows and columns of the grid."""
        used_rows, rows = np.unique(self.rows, return_inverse=True)
        used_cols, cols = np.unique(self.cols, return_inverse=True)
        return Blocks(self.values, rows, cols, (len(used_rows), len(used_cols)))

    def full_rank(self, precision: Precision) -> Array:
        """Mark the blocks that are injective or surjective, well beyond rounding."""
        if min(self.values.shape[1:]) == 1:
            return np.count_nonzero(self.values, (1, 2)) > 0
        sizes = np.linalg.svd(self.values, compute_uv=False)
        return sizes[:, -1] > 4 * precision.singular_ratio * sizes[:, 0]

    def matrix(self) -> sparse.csr_array:
        """Return the matrix, with no stored zeros."""
        (_, p, q), order = self.values.shape, self.rows.argsort(kind="stable")
        starts = np.append(0, np.bincount(self.rows, minlength=self.shape[0]).cumsum())
        arrays = self.values[order], self.cols[order].astype(np.int32), starts.astype(np.int32)
        matrix = sparse.bsr_array(arrays, shape=(self.shape[0] * p, self.shape[1] * q)).tocsr()
        matrix.eliminate_zeros()
        return matrix

    def noise(self, precision: Precision) -> sparse.csr_array:
        """Return the error of each entry. Blocks of small integers are taken to have none."""
        sizes = np.sqrt(np.square(self.values).mean((1, 2), keepdims=True))
        if not precision.is_given:
            whole = self.values == self.values.round().clip(-128, 128)
            sizes[whole.all((1, 2))] = 0
        errors = np.broadcast_to(sizes * precision.error, self.values.shape)
        return replace(self, values=errors).matrix()
