"""An approximate inverse of MᵀM: exact where a factorisation is affordable, Jacobi's elsewhere."""

from functools import cached_property

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import Array
from topo_sheaf.core.analysis.solvers.factorization import columns_to_factorise, factorise

#: The degree of the polynomial in `Preconditioner.refine`.
DEGREE = 12


class Preconditioner:
    """Solves approximately with MᵀM, whose diagonal is first raised by the share `shift`.

    Parameters
    ----------
    matrix : scipy.sparse.csr_array
        M.
    cells : numpy.ndarray
        The cell of each column. The columns of a cell are eliminated together.
    shift : float
        Keeps the factors of a singular matrix finite.

    Attributes
    ----------
    diagonal : numpy.ndarray
        The diagonal of MᵀM, with 1 for an empty column.
    exact : bool
        Whether the whole matrix was factorised.
    """

    def __init__(self, matrix: sparse.csr_array, cells: Array, shift: float) -> None:
        self._matrix, squares = matrix, matrix.power(2).sum(0)
        self.diagonal = np.where(squares > 0, squares, 1)
        self._columns = columns_to_factorise(matrix, np.unique(cells, return_inverse=True)[1])
        self.exact = len(self._columns) == len(cells)
        if len(self._columns):
            part = matrix[:, self._columns]
            raised = sparse.diags_array(shift * self.diagonal[self._columns])
            self._factors = factorise(part.T @ part + raised, "NATURAL")

    def __call__(self, vectors: Array) -> Array:
        """Solve for each row of `vectors`."""
        result = vectors / self.diagonal
        if len(self._columns):
            result[:, self._columns] = self._factors.solve(vectors[:, self._columns].T).T
        return result

    def refine(self, solved: Array) -> Array:
        """Improve an inexact solution by Chebyshev's iteration, which suits smooth errors.

        A step of it costs far less than a step of the solver that it saves.
        """
        centre, radius = 0.505 * self._top_eigenvalue, 0.495 * self._top_eigenvalue
        ratio, step = radius / centre, solved / centre
        result, residual = step.copy(), solved.copy()
        for _ in range(DEGREE - 1):
            residual -= self._apply(step)
            previous, ratio = ratio, 1 / (2 * centre / radius - ratio)
            step *= ratio * previous
            step += 2 * ratio / radius * residual
            result += step
        return result

    def _apply(self, vectors: Array) -> Array:
        return self(np.stack([self._matrix.T @ (self._matrix @ vector) for vector in vectors]))

    @cached_property
    def _top_eigenvalue(self) -> float:
        """Somewhat more than the largest eigenvalue of the preconditioned MᵀM."""
        vector = np.random.default_rng(0).standard_normal((1, len(self.diagonal)))
        for _ in range(30):
            vector = self._apply(vector / np.linalg.norm(vector))
        return 1.1 * float(np.linalg.norm(vector))
