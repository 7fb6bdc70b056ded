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
    solve: Preconditioner,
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
    size, scale = len(start), np.sqrt(solve.diagonal.max())
    transpose = matrix.T.tocsr()
    # The current vectors, their last steps and their corrections, all orthonormal.
    basis, images = (np.empty((3 * size, length)) for length in matrix.shape[::-1])
    kept, fresh = 0, start
    for _ in range(MAX_ITERATIONS):
        fresh = _orthonormal(fresh, basis[:kept])
        used = kept + len(fresh)
        basis[kept:used] = fresh
        for row in range(kept, used):
            images[row] = matrix @ basis[row]
        mix = _rayleigh_ritz(images[:used], size)
        kept = len(mix)
        _combine(mix, basis[:used])
        _combine(mix, images[:used])

        vectors = basis[:size]
        values = np.sqrt(np.einsum("ij,ij->i", images[:size], images[:size]))
        wanted = (values <= below).sum() + extra
        if wanted > size:
            return values, vectors.copy()
        residuals = np.stack([transpose @ image for image in images[:size]])
        residuals -= values[:, None] ** 2 * vectors
        fresh = solve(residuals)
        allowed = (accuracy * values) ** 2
        roughness = values**2 / (vectors**2 @ solve.diagonal)
        if solve.exact:
            allowed += (RESOLUTION * scale / 100) ** 2
        else:  # Jacobi's method understates the error in smooth vectors by about this factor.
            allowed *= roughness.clip(1e-6, 1)
            enough = np.where(values < 1e-5 * scale, 1e-5, 1e-9)
            allowed = np.maximum(allowed, (enough * values) ** 2)
        done = np.einsum("ij,ij->i", residuals, fresh) <= allowed
        done |= values <= RESOLUTION * scale / 4
        if done[:wanted].all():
            return values, vectors.copy()
        fresh = fresh[~done]
        if not solve.exact and roughness[:wanted].max() < 0.02:
            fresh = solve.refine(fresh)
    raise RuntimeError(
        f"The eigensolver did not converge in {MAX_ITERATIONS} iterations on {matrix.shape[1]} "
        "unknowns: the lowest eigenvalues lie too close together. Ask for more of them with "
        "eigenpairs, try normalization='symmetric', or analyse a smaller part of the complex."
    )


def _combine(mix: Array, rows: Array) -> None:
    """Overwrite the leading `rows` with ``mix @ rows``, in pieces that stay in the cache."""
    for start in range(0, rows.shape[1], 8192):
        piece = rows[:, start : start + 8192]
        piece[: len(mix)] = mix @ piece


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
