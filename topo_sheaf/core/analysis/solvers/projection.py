"""The orthogonal projection of signals onto a kernel, however large."""

import contextlib

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array
from topo_sheaf.core.analysis.solvers.component import MAX_SMALL, TooManyVectors
from topo_sheaf.core.analysis.solvers.kernels import ROUGH_ACCURACY, kernel
from topo_sheaf.core.analysis.solvers.preconditioner import Preconditioner
from topo_sheaf.core.analysis.solvers.singular_values import least_singular_values
from topo_sheaf.core.analysis.solvers.system import LinearSystem

#: A basis of a kernel is computed if it has about this many vectors in each large component.
MAX_BASIS_VECTORS = 16
MAX_ITERATIONS = 20_000


class KernelProjection:
    """Projects columns onto the kernel of a system M of known rank.

    A small kernel is given a basis. Otherwise x loses its part Mᵀz in the row space, where
    M Mᵀ z = M x is solved by SciPy's conjugate gradients.
    """

    def __init__(self, system: LinearSystem, rank: int) -> None:
        self._basis = _small_kernel(system, rank)
        if self._basis is None:
            self._system = system = system.scale_rows()
            self._transpose = system.matrix.T.tocsr()
            self._solve = Preconditioner(self._transpose, system.row_cells, shift=1e-9)
            # Rows that depend on one another up to rounding must not be solved for.
            exact = sparse.csc_array((system.matrix.shape[0], 0))
            self._dependent = _small_kernel(system.T, rank) if system.noise.nnz else exact

    def __call__(self, x: Array) -> Array:
        """Project each column of `x`."""
        if self._basis is not None:
            return self._basis @ (self._basis.T @ x)
        result = np.empty_like(x)
        for column in range(x.shape[1]):
            result[:, column] = self._project_by_solving(x[:, column])
        return result

    def _deflate(self, y: Array) -> Array:
        """Remove from `y` the combinations of rows that add up to zero."""
        return y if self._dependent is None else y - self._dependent @ (self._dependent.T @ y)

    def _project_by_solving(self, x: Array) -> Array:
        matrix, transpose, deflate = self._system.matrix, self._transpose, self._deflate
        shape = (matrix.shape[0],) * 2
        gram = LinearOperator(shape, lambda z: deflate(matrix @ (transpose @ z)), dtype=float)
        inverse = LinearOperator(shape, lambda z: deflate(self._solve(z[None])[0]), dtype=float)
        length = np.linalg.norm(x)
        x = x / (length or 1)
        for _ in range(2):  # What the first pass leaves is smaller, and so are its rounding errors.
            allowed = RESOLUTION
            if self._dependent is None:  # Too many to list, so stop before rounding is fitted.
                allowed = max(allowed, 4 * float(np.linalg.norm(self._system.noise @ abs(x))))
            residual = deflate(matrix @ x)
            z, failed = cg(gram, residual, rtol=0, atol=allowed, maxiter=MAX_ITERATIONS, M=inverse)
            if failed:
                raise RuntimeError(
                    f"The projection did not converge in {MAX_ITERATIONS} iterations: the spectral "
                    "gap is too small. Use maps that are closer in size, or a smaller part of the "
                    "complex."
                )
            x = x - transpose @ z
        return x * length


def _small_kernel(system: LinearSystem, rank: int) -> sparse.csc_array | None:
    """Return a basis of the kernel, unless it would have many vectors in a large component."""
    rows, cols, _, widths = system.components()
    large = widths > MAX_SMALL
    small = system.select(np.flatnonzero(~large[rows]), np.flatnonzero(~large[cols]))
    in_small = (
        least_singular_values(small.scale_rows(), 0, ROUGH_ACCURACY).noise_ratios <= 1
    ).sum()
    if system.matrix.shape[1] - rank - in_small <= MAX_BASIS_VECTORS * large.sum():
        with contextlib.suppress(TooManyVectors):
            return kernel(system, rank)
    return None
