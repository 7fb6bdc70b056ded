"""The least singular values of a sparse matrix, by preconditioned iteration.

This is LOBPCG (Knyazev, 2001) on MᵀM, except that it keeps M X and never forms XᵀMᵀM X as such.
It therefore resolves singular values to machine precision. SciPy's LOBPCG resolves only their
squares, which cannot tell a section from the lowest modes of a long cycle. Vectors are rows here.
"""

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array
from topo_sheaf.core.analysis.solvers.preconditioner import Preconditioner

MAX_ITERATIONS = 5000


def lobpcg(
    matrix: sparse.csr_array,
    preconditioner: Preconditioner,
    start: Array,
    below: float,
    extra: int,
    accuracy: float,
) -> tuple[Array, Array]:
    """Improve the rows of `start` towards the right singular vectors of the least values.

    It stops when all values up to `below` and `extra` more have a relative residual of
    `accuracy`, or as soon as it is plain that `start` has too few rows to hold them all.

    Returns
    -------
    values, vectors : numpy.ndarray
        As many as `start` has rows, in ascending order.
    """
    size, scale = len(start), np.sqrt(preconditioner.diagonal.max())
    transpose = matrix.T.tocsr()
    # The current vectors, their last steps and their corrections, all orthonormal.
    basis, images = (np.empty((3 * size, length)) for length in matrix.shape[::-1])
    n_kept, corrections = 0, start
    for _ in range(MAX_ITERATIONS):
        corrections = _orthonormal(corrections, basis[:n_kept])
        n_used = n_kept + len(corrections)
        basis[n_kept:n_used] = corrections
        for row in range(n_kept, n_used):
            images[row] = matrix @ basis[row]
        coefficients = _rayleigh_ritz(images[:n_used], size)
        n_kept = len(coefficients)
        _combine(coefficients, basis[:n_used])
        _combine(coefficients, images[:n_used])

        vectors = basis[:size]
        values = np.sqrt(np.einsum("ij,ij->i", images[:size], images[:size]))
        n_wanted = (values <= below).sum() + extra
        if n_wanted > size:
            return values, vectors.copy()
        residuals = np.stack([transpose @ image for image in images[:size]])
        residuals -= values[:, None] ** 2 * vectors
        corrections = preconditioner(residuals)
        allowed = (accuracy * values) ** 2
        relative_energy = values**2 / (vectors**2 @ preconditioner.diagonal)
        if preconditioner.exact:
            allowed += (RESOLUTION * scale / 100) ** 2
        else:  # Jacobi's method understates the error in smooth vectors by about this factor.
            allowed *= relative_energy.clip(1e-6, 1)
            attainable = np.where(values < 1e-5 * scale, 1e-5, 1e-9)
            allowed = np.maximum(allowed, (attainable * values) ** 2)
        done = np.einsum("ij,ij->i", residuals, corrections) <= allowed
        done |= values <= RESOLUTION * scale / 4
        if done[:n_wanted].all():
            return values, vectors.copy()
        corrections = corrections[~done]
        if not preconditioner.exact and relative_energy[:n_wanted].max() < 0.02:
            corrections = preconditioner.refine(corrections)
    raise RuntimeError(
        f"The eigensolver did not converge in {MAX_ITERATIONS} iterations on {matrix.shape[1]} "
        "unknowns: the lowest eigenvalues lie too close together. Ask for more of them with "
        "eigenpairs, try normalization='symmetric', or analyse a smaller part of the complex."
    )


def _combine(coefficients: Array, rows: Array) -> None:
    """Overwrite the leading `rows` with ``coefficients @ rows``, in pieces that fit the cache."""
    for start in range(0, rows.shape[1], 8192):
        piece = rows[:, start : start + 8192]
        piece[: len(coefficients)] = coefficients @ piece


def _correlations(rows: Array) -> tuple[Array, Array, Array]:
    """Return the rows' lengths, and the eigenvalues and eigenvectors of their correlations."""
    gram = rows @ rows.T
    lengths = np.sqrt(gram.diagonal()).clip(min=1e-150)
    weights, directions = np.linalg.eigh(gram / lengths / lengths[:, None])
    return lengths, weights.clip(min=0), directions.T


def _orthonormal(rows: Array, against: Array) -> Array:
    """Return an orthonormal basis of what `rows` add to the orthonormal rows of `against`."""
    for _ in range(2):
        rows = rows - (rows @ against.T) @ against
        lengths, weights, directions = _correlations(rows)
        independent = weights > 1e-12
        rows = (directions[independent] / np.sqrt(weights[independent, None]) / lengths) @ rows
    return rows


def _rayleigh_ritz(images: Array, size: int) -> Array:
    """Return the coefficients of the `size` best vectors in a basis, then those of their steps."""
    lengths, weights, directions = _correlations(images)
    right = np.linalg.svd(np.sqrt(weights[:, None]) * directions * lengths).Vh
    best, others = right[::-1][:size], right[::-1][size:]
    steps = np.linalg.qr(others[:, size:] @ best[:, size:].T).Q.T @ others
    return np.vstack([best, steps])
