"""Linear systems M x = 0 whose coefficients carry rounding errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array, Blocks, Precision


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """A linear system M x = 0 whose coefficients are known only to some precision.

    Attributes
    ----------
    matrix, noise : scipy.sparse.csr_array
        M, and the size of the error in each of its entries.
    row_cells, col_cells : numpy.ndarray
        The cell to which each row and each column belongs.
    precision : Precision
        The error from which `noise` was made.
    """

    matrix: sparse.csr_array
    noise: sparse.csr_array
    row_cells: Array
    col_cells: Array
    precision: Precision

    @property
    def T(self) -> "LinearSystem":
        """The transposed system."""
        matrix, noise = self.matrix.T.tocsr(), self.noise.T.tocsr()
        return LinearSystem(matrix, noise, self.col_cells, self.row_cells, self.precision)

    def select(self, rows: Array, cols: Array) -> "LinearSystem":
        """Return the given rows and columns, in the given order."""
        matrix, noise = self.matrix[rows][:, cols], self.noise[rows][:, cols]
        return LinearSystem(
            matrix, noise, self.row_cells[rows], self.col_cells[cols], self.precision
        )

    def scale_rows(self) -> "LinearSystem":
        """Scale the rows of each cell to size 1, so that a weak cell binds as a strong one does."""
        squares = np.bincount(self.row_cells, self.matrix.power(2).sum(1))
        scale = sparse.diags_array(np.where(squares > 0, squares, 1)[self.row_cells] ** -0.5)
        return replace(self, matrix=scale @ self.matrix, noise=scale @ self.noise)

    def scale_columns(self, scale: sparse.csr_array) -> "LinearSystem":
        """Return the system M S."""
        return replace(self, matrix=self.matrix @ scale, noise=self.noise @ abs(scale))

    def components(self) -> tuple[Array, Array, Array, Array]:
        """Split the system into independent ones.

        Returns the component of each row and of each column, then each one's height and width.
        """
        (height, width), matrix = self.matrix.shape, self.matrix
        starts = np.append(np.zeros(width, matrix.indptr.dtype), matrix.indptr)
        links = sparse.csr_array((matrix.data, matrix.indices, starts), (height + width,) * 2)
        count, labels = connected_components(links, directed=False)
        rows, cols = labels[width:], labels[:width]
        return rows, cols, np.bincount(rows, minlength=count), np.bincount(cols, minlength=count)

    def transpose_wide(self) -> "LinearSystem":
        """Transpose the wide components: the non-zero singular values stay, and many zeros go."""
        rows, cols, heights, widths = self.components()
        wide = widths > heights + 8
        if not wide.any():
            return self
        one = self.select(np.flatnonzero(~wide[rows]), np.flatnonzero(~wide[cols]))
        other = self.select(np.flatnonzero(wide[rows]), np.flatnonzero(wide[cols])).T
        return LinearSystem(
            sparse.block_diag([one.matrix, other.matrix], "csr"),
            sparse.block_diag([one.noise, other.noise], "csr"),
            _join([one.row_cells, other.row_cells]),
            _join([one.col_cells, other.col_cells]),
            self.precision,
        )


def stack(factors: Sequence[Blocks], precision: Precision) -> tuple[LinearSystem, sparse.csr_array]:
    """Stack the factors of a Laplacian into one system, whose MᵀM is that Laplacian.

    Stalks with directions that no map reads or writes are rotated so that those directions become
    empty columns and rows, which cost a solver nothing. The second result is the orthogonal
    matrix that takes the system's unknowns back to the stalks' own coordinates.
    """
    matrices, row_cells = [], []
    for factor in factors:
        matrix, height = factor.matrix(), factor.values.shape[1]
        _, row_axes = _principal_axes(matrix.T.tocsr(), height, precision)
        matrices.append((row_axes.T @ matrix).tocsr())
        row_cells.append(np.arange(matrix.shape[0]) // height)
    matrix, dim = sparse.vstack(matrices, "csr"), factors[0].values.shape[2]
    noise = sparse.vstack([factor.noise(precision) for factor in factors], "csr")
    system = LinearSystem(
        matrix, noise, _join(row_cells), np.arange(matrix.shape[1]) // dim, precision
    )
    axes, column_axes = _principal_axes(system.scale_rows().matrix, dim, precision)
    return replace(system, matrix=matrix @ column_axes), axes


def _join(cells: Sequence[Array]) -> Array:
    """Concatenate several numberings of cells, keeping them apart."""
    return np.concatenate([part * len(cells) + k for k, part in enumerate(cells)])


def column_grams(matrix: sparse.csr_array, dim: int) -> Array:
    """Return the diagonal blocks of MᵀM, ``(n_cells, dim, dim)``."""
    pieces = matrix.tobsr((1, dim))
    grams = np.empty((matrix.shape[1] // dim, dim, dim))
    for i, j in zip(*np.triu_indices(dim), strict=True):
        products = pieces.data[:, 0, i] * pieces.data[:, 0, j]
        grams[:, i, j] = grams[:, j, i] = np.bincount(pieces.indices, products, len(grams))
    return grams


def _principal_axes(
    matrix: sparse.csr_array, dim: int, precision: Precision
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return orthonormal axes for each cell's columns, and the same with unused ones zeroed."""
    grams = column_grams(matrix, dim)
    squares = np.linalg.eigvalsh(grams)
    is_singular = squares[:, 0] < (4 * precision.singular_ratio**2 + RESOLUTION) * squares[:, -1]
    axes = np.tile(np.eye(dim), (len(grams), 1, 1))
    axes[is_singular] = np.linalg.eigh(grams[is_singular]).eigenvectors
    rotation = Blocks.diagonal(axes).matrix()
    if not is_singular.any():
        return rotation, rotation
    # Squaring lost half the digits of the small lengths, so they are measured afresh.
    lengths = np.sqrt((matrix @ rotation).power(2).sum(0)).reshape(-1, 1, dim)
    used = lengths > precision.singular_ratio * lengths.max(2, keepdims=True)
    return rotation, Blocks.diagonal(axes * used).matrix()
