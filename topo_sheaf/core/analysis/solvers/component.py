"""The least singular values of connected components, each by the solver that suits its size."""

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array
from topo_sheaf.core.analysis.solvers.lobpcg import lobpcg
from topo_sheaf.core.analysis.solvers.preconditioner import Preconditioner
from topo_sheaf.core.analysis.solvers.well_conditioned import least_singular_vector

#: Components with up to this many unknowns are decomposed densely, in batches.
MAX_SMALL = 192
#: Those with up to this many are decomposed densely if many of their vectors are needed.
MAX_DENSE = 3000
#: The most vectors, and the most numbers in them and their images, that are iterated at once.
MAX_VECTORS, MAX_ITERATED = 512, 30_000_000
#: The most entries that are made dense at once.
BATCH_ENTRIES = 4_000_000

#: Ascending values, ``(n_components, k)``, and their vectors, ``(n_components, k, width)``.
Batch = tuple[Array, Array]


class TooManyVectors(ValueError):
    """The answer needs more vectors in one connected component than the stated limits allow."""


def solve_small(matrix: sparse.csr_array, heights: Array) -> Batch:
    """Decompose the diagonal blocks of `matrix`, which have one width and the given heights."""
    width, entries = matrix.shape[1] // len(heights), matrix.tocoo()
    block, col = np.divmod(entries.col, width)
    dense = np.zeros((len(heights), max(heights.max(), width), width))
    dense[block, entries.row - (heights.cumsum() - heights)[block], col] = entries.data
    return _svd(dense)


def solve_large(
    matrix: sparse.csr_array,
    cells: Array,
    below: float,
    extra: int,
    accuracy: float,
    kernel: Array | None,
) -> Batch:
    """Find the singular values of one component up to `below`, and `extra` more.

    `cells` holds the cell of each column, and the rows of `kernel`, if known, span the kernel.
    One value above a known kernel is left to SciPy. Otherwise a block of vectors is iterated, and
    doubled until it holds all that are wanted. If they are too many, a dense SVD finds them.
    """
    (height, width), random = matrix.shape, np.random.default_rng(0)
    vectors = np.empty((0, width)) if kernel is None else np.linalg.qr(kernel.T).Q.T
    if kernel is not None and extra == 1:
        least = least_singular_vector(matrix, vectors)
        if least is not None:
            vectors = np.vstack([vectors, least])
            return np.linalg.norm(matrix @ vectors.T, axis=0)[None], vectors[None]

    max_count = min(MAX_VECTORS, max(MAX_ITERATED // (height + width), 8), width // 4)
    max_count = min(max_count, width // 40) if width <= MAX_DENSE else max_count
    n_zeros = len(vectors)
    if kernel is None and below >= 0:  # Expect a stalk's worth, as a flat bundle has.
        stalk_dim = width // len(np.unique(cells))
        n_zeros = max(width - height, min(stalk_dim, max_count - extra - 1), 0)
    count = n_zeros + extra + 1 + extra // 4  # Spare vectors speed up the last wanted one.
    preconditioner = None
    while len(vectors) < count <= max_count:
        preconditioner = preconditioner or Preconditioner(matrix, cells, RESOLUTION)
        start = np.vstack([vectors, random.standard_normal((count - len(vectors), width))])
        values, vectors = lobpcg(matrix, preconditioner, start, below, extra, accuracy)
        if (values <= below).sum() + extra <= count:
            return values[None], vectors[None]
        count = min(2 * count, max_count)

    if width > MAX_DENSE:
        raise TooManyVectors(
            f"This needs more than {max_count} vectors in a connected part with {width} unknowns, "
            f"and above {MAX_DENSE} unknowns that is the limit. Ask for less (betti in place of a "
            "basis, or fewer eigenpairs), or analyse a smaller part of the complex."
        )
    return _svd(_triangular_factor(matrix)[None])


def _triangular_factor(matrix: sparse.csr_array) -> Array:
    """Return the square R of M = QR, making only some rows of M dense at a time."""
    height, width = matrix.shape
    triangle, step = np.zeros((0, width)), max(BATCH_ENTRIES // width, width)
    for first in range(0, height, step):
        stacked = np.vstack([triangle, matrix[first : first + step].toarray()])
        triangle = np.asarray(np.linalg.qr(stacked, "r"))
    return np.pad(triangle, ((0, width - len(triangle)), (0, 0)))


def _svd(dense: Array) -> Batch:
    _, values, vectors = np.linalg.svd(dense, full_matrices=False)
    return values[:, ::-1], vectors[:, ::-1]
