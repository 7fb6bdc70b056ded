"""The orthogonal projection of signals onto a kernel, however large."""

import contextlib

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import Array
from topo_sheaf.core.analysis.solvers.kernels import ROUGH, kernel
from topo_sheaf.core.analysis.solvers.lobpcg import MAX_ITERATIONS
from topo_sheaf.core.analysis.solvers.preconditioner import Preconditioner
from topo_sheaf.core.analysis.solvers.singular_values import (
    SMALL,
    TooManyVectors,
    least_singular_values,
)
from topo_sheaf.core.analysis.solvers.system import LinearSystem

#: A large component may have about this many vectors in a basis that is called cheap.
FEW = 16


class KernelProjection:
    """Projects columns onto the kernel of a system M of known rank.

    A small kernel is given a basis. Otherwise x loses its part Mᵀz in the row space, where
    M Mᵀ z = M x is solved by conjugate gradients.
    """

    def __init__(self, system: LinearSystem, rank: int) -> None:
        self._basis = _cheap_kernel(system, rank)
        if self._basis is None:
            self._system = system = system.scale_rows()
            self._transpose = system.matrix.T.tocsr()
            self._solve = Preconditioner(self._transpose, system.row_cells, shift=1e-9)
            # Rows that depend on one another up to rounding must not be solved for.
            exact = sparse.csc_array((system.matrix.shape[0], 0))
            self._dependent = _cheap_kernel(system.T, rank) if system.noise.nnz else exact

    def __call__(self, x: Array) -> Array:
        """Project each column of `x`."""
        if self._basis is not None:
            return self._basis @ (self._basis.T @ x)
        result = np.empty_like(x)
        for column in range(x.shape[1]):
            result[:, column] = self._remove_rows(x[:, column].copy())
        return result

    def _deflate(self, y: Array) -> Array:
        return y if self._dependent is None else y - self._dependent @ (self._dependent.T @ y)

    def _remove_rows(self, x: Array) -> Array:
        matrix, noise, length = self._system.matrix, self._system.noise, np.linalg.norm(x)
        allowed = (length * (1e-10 if self._solve.exact else 1e-13)) ** 2
        direction, previous = np.zeros_like(x), 1.0
        for _ in range(4 * MAX_ITERATIONS):
            residual = self._deflate(matrix @ x)
            # Where the dependent rows are too many to list, stop before rounding is fitted.
            if self._dependent is None and (
                np.linalg.norm(residual) <= 4 * np.linalg.norm(noise @ abs(x))
            ):
                return x
            correction = self._deflate(self._solve(residual[None])[0])
            energy = float(residual @ correction)
            if energy <= allowed:
                return x
            direction = self._transpose @ correction + energy / previous * direction
            x -= energy / (direction @ direction) * direction
            previous = energy
        raise RuntimeError(
            f"The projection did not converge in {4 * MAX_ITERATIONS} iterations: the spectral gap "
            "is too small. Use maps that are closer in size, or a smaller part of the complex."
        )


def _cheap_kernel(system: LinearSystem, rank: int) -> sparse.csc_array | None:
    """Return a basis of the kernel, unless it would have many vectors in a large component."""
    rows, cols, _, widths = system.components()
    large = widths > SMALL
    small = system.select(np.flatnonzero(~large[rows]), np.flatnonzero(~large[cols]))
    in_small = (least_singular_values(small.scale_rows(), 0, ROUGH).scores <= 1).sum()
    if system.matrix.shape[1] - rank - in_small <= FEW * large.sum():
        with contextlib.suppress(TooManyVectors):
            return kernel(system, rank)
    return None
