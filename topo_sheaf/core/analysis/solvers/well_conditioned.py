"""The least non-zero singular value of a well-conditioned matrix M, by SciPy's eigensolvers.

They need no factorisation and iterate on a single vector, so they are the quickest where they
apply. But they work on MᵀM, which loses small singular values, and they find a repeated one once.
"""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, lobpcg

from topo_sheaf.core.analysis.solvers.blocks import Array

#: The residual to reach, relative to the eigenvalue.
ACCURACY = 1e-6
#: The least eigenvalue, relative to MᵀM, at which rounding errors allow that residual.
LEAST_EIGENVALUE = 1e-8
#: The ratios of MᵀM's size to the eigenvalue, past which a factorisation is likely to be quicker.
MAX_CONDITION_LANCZOS, MAX_CONDITION_LOBPCG = 5000, 50
#: The degree of the Chebyshev polynomial of MᵀM that one Lanczos step applies. It must be odd.
DEGREE = 7


def least_singular_vector(matrix: sparse.csr_array, kernel: Array) -> Array | None:
    """Return the right singular vector of the least value outside the orthonormal rows `kernel`.

    The result is None if the matrix is not one for these solvers, which shows in a few steps.
    """
    height, width = matrix.shape
    is_nearly_a_tree = height < 1.05 * width
    if is_nearly_a_tree or np.square(np.diff(matrix.indptr), dtype=float).sum() > 32 * matrix.nnz:
        return None  # A tree factorises at no cost, and long rows would make MᵀM too large.
    gram = (matrix.T @ matrix).tocsr()
    gram /= gram.diagonal().max()
    start = _orthogonal(np.random.default_rng(0).standard_normal(width), kernel)
    # Lanczos steps cost less, but only LOBPCG can make up for very unequal degrees.
    solver = _by_lanczos if gram.diagonal().min() > 0.2 else _by_lobpcg
    try:
        return solver(gram, start / np.linalg.norm(start), kernel)
    except ArpackError:
        return None


def _by_lanczos(gram: sparse.csr_array, vector: Array, kernel: Array) -> Array | None:
    top = 1.05 * eigsh(gram, 1, v0=vector, ncv=12, tol=0.05, return_eigenvectors=False)[0]
    value = vector @ (gram @ vector)
    # Two short runs estimate the eigenvalue, which tells how to filter and when to stop.
    for is_estimate in (True, True, False):
        filtered = _chebyshev_filter(gram, min(1.2 * value, (value + top) / 2), top, kernel)
        tolerance = 1 if is_estimate else ACCURACY * min(DEGREE**2 * value / top, 1) / 4
        _, vectors = eigsh(filtered, 1, which="LA", v0=vector, ncv=12, tol=tolerance, maxiter=200)
        vector = _orthogonal(vectors[:, 0], kernel)
        value = vector @ (gram @ vector)
        if value * MAX_CONDITION_LANCZOS < top:
            return None
    return vector


def _by_lobpcg(gram: sparse.csr_array, vector: Array, kernel: Array) -> Array | None:
    diagonal, value = gram.diagonal(), vector @ (gram @ vector)
    options = {"M": sparse.diags_array(1 / diagonal), "Y": kernel.T if len(kernel) else None}
    for n_steps in (15, 30, 500, 100):
        with warnings.catch_warnings(action="ignore"):  # It warns whenever its steps run out.
            tolerance = ACCURACY * value / 2
            values, vectors = lobpcg(
                gram, vector[:, None], tol=tolerance, maxiter=n_steps, largest=False, **options
            )
        value, vector = values[0], vectors[:, 0]
        if value < LEAST_EIGENVALUE or value * MAX_CONDITION_LOBPCG < diagonal @ vector**2:
            return None
        if np.linalg.norm(gram @ vector - value * vector) <= ACCURACY * value:
            return vector
    return None


def _orthogonal(vector: Array, kernel: Array) -> Array:
    for row in kernel:
        vector -= (row @ vector) * row
    return vector


def _chebyshev_filter(
    gram: sparse.csr_array, low: float, high: float, kernel: Array
) -> LinearOperator:
    """Return a polynomial of `gram` that is at most 1 above `low`, and grows quickly below it.

    A step of `eigsh` costs as much as several products with `gram`, so longer steps save time.
    """
    identity = sparse.eye_array(gram.shape[0], format="csr")
    doubled = ((high + low) * identity - 2 * gram) * (2 / (high - low))

    def apply(vector: Array) -> Array:
        previous, current = vector, doubled @ vector / 2
        for _ in range(DEGREE - 1):
            previous, current = current, doubled @ current - previous
        return _orthogonal(current, kernel)

    return LinearOperator(gram.shape, apply, dtype=float)
