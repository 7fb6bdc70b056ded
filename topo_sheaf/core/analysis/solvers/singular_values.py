"""The least singular values of a system, component by component, and which of them are zero."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array
from topo_sheaf.core.analysis.solvers.lobpcg import lobpcg
from topo_sheaf.core.analysis.solvers.preconditioner import Preconditioner
from topo_sheaf.core.analysis.solvers.system import LinearSystem
from topo_sheaf.core.analysis.solvers.well_conditioned import least_singular_vector

#: Components with up to this many unknowns are decomposed densely, in batches.
SMALL = 192
#: Those with up to this many are decomposed densely if many of their vectors are needed.
MAX_DENSE = 3000
#: The most vectors, and the most numbers in them and their images, that are iterated at once.
MAX_VECTORS, MAX_ITERATED = 512, 30_000_000
BATCH_ENTRIES = 4_000_000

#: Ascending values, ``(n_components, k)``, and their vectors, ``(n_components, k, width)``.
Batch = tuple[Array, Array]


class TooManyVectors(ValueError):
    """The answer needs more vectors in one connected component than the stated limits allow."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Some singular values of a system.

    Attributes
    ----------
    values : numpy.ndarray
        The singular values.
    scores : numpy.ndarray
        Each value, divided by the most that rounding could have made of a zero.
    vectors : scipy.sparse.csc_array
        The right singular vectors, as columns.
    """

    values: Array
    scores: Array
    vectors: sparse.csc_array


def least_singular_values(
    system: LinearSystem,
    extra: int,
    accuracy: float,
    below: float | None = None,
    kernel: Array | None = None,
) -> Spectrum:
    """Find, in each connected component, the singular values up to `below` and `extra` more.

    Parameters
    ----------
    system : LinearSystem
        The matrix.
    extra : int
        How many values to find above `below`.
    accuracy : float
        The relative residual to reach.
    below : float, optional
        By default it lies above every value that could be a rounded zero.
    kernel : numpy.ndarray, shape = (n_vectors, n_columns), optional
        If known, rows that give a basis of the kernel when cut down to any large component.
    """
    row_labels, col_labels, heights, widths = system.components()
    scales = np.zeros(len(widths))
    np.maximum.at(scales, col_labels, np.sqrt(system.matrix.power(2).sum(0)))
    noisy = np.bincount(col_labels, system.noise.sum(0), len(widths)) > 0
    limits = scales * np.maximum(1e-6, 100 * system.precision.error * noisy)
    limits = limits if below is None else np.full(len(widths), below)

    order = np.lexsort((heights, widths))
    order = order[widths[order] > 0]
    place = np.full(len(widths), len(widths))
    place[order] = np.arange(len(order))
    rows, cols = (place[labels].argsort(kind="stable") for labels in (row_labels, col_labels))
    matrix = system.matrix[rows][:, cols]
    row_starts, col_starts = (np.append(0, sizes[order].cumsum()) for sizes in (heights, widths))

    entries, places, owners = [np.empty(0)], [cols[:0]], [order[:0]]
    for start, stop in _batches(heights[order], widths[order]):
        members, span = order[start:stop], slice(col_starts[start], col_starts[stop])
        part = matrix[row_starts[start] : row_starts[stop], span]
        width, limit = widths[members[0]], limits[members, None]
        if width <= SMALL and heights[members[-1]] * width <= BATCH_ENTRIES:
            values, vectors = _small(part, heights[members])
        else:
            cells = system.col_cells[cols[span]]
            known = None if kernel is None else kernel[:, cols[span]]
            values, vectors = _large(part, cells, limit.item(), extra, accuracy, known)
        kept = np.arange(values.shape[1]) < (values <= limit).sum(1, keepdims=True) + extra
        owner = kept.nonzero()[0]
        entries.append(vectors[kept].ravel())
        places.append(cols[span].reshape(-1, width)[owner].ravel())
        owners.append(members[owner])

    owner = np.concatenate(owners)
    arrays = np.concatenate(entries), np.concatenate(places), np.append(0, widths[owner].cumsum())
    vectors = sparse.csc_array(arrays, shape=(len(cols), len(owner)))
    redundancy = (heights - widths + np.bincount(owner, minlength=len(widths))).clip(min=1)
    return score(system, vectors, RESOLUTION * scales[owner], redundancy[owner])


def score(
    system: LinearSystem, vectors: sparse.csc_array, floor: Array | float, cycles: Array | int
) -> Spectrum:
    """Compare each value with the change |u|ᵀ N |v| that errors N of one sign could make in it.

    Rounding errors are at most half of N. Maps that were computed carry a few times more, but of
    either sign, so those errors add in squares, once for each of the independent `cycles`.
    """
    images = system.matrix @ vectors
    values = np.sqrt(images.power(2).sum(0))
    terms = abs(images).multiply(system.noise @ abs(vectors))
    bound = terms.sum(0)
    if not system.precision.is_given:
        bound = bound / 2 + 8 * np.minimum(bound, np.sqrt(cycles * terms.power(2).sum(0)))
    tiny = np.finfo(float).tiny
    return Spectrum(values, values / (floor + bound / (values + tiny) + tiny), vectors)


def _batches(heights: Array, widths: Array) -> Iterator[tuple[int, int]]:
    """Cut components, sorted by width and then height, into runs of about one shape."""
    padded = 2 ** np.ceil(np.log2(np.maximum(heights, widths)))
    starts = np.flatnonzero(np.diff(padded, prepend=0) + np.diff(widths, prepend=0) * 1j)
    for start, stop in zip(starts, np.append(starts, len(widths))[1:], strict=True):
        fits = int(BATCH_ENTRIES / padded[start] / widths[start]) if widths[start] <= SMALL else 0
        for first in range(start, stop, max(fits, 1)):
            yield first, min(first + max(fits, 1), stop)


def _small(matrix: sparse.csr_array, heights: Array) -> Batch:
    """Decompose the diagonal blocks of `matrix`, which have one width and the given heights."""
    width, entries = matrix.shape[1] // len(heights), matrix.tocoo()
    block, col = np.divmod(entries.col, width)
    dense = np.zeros((len(heights), max(heights.max(), width), width))
    dense[block, entries.row - (heights.cumsum() - heights)[block], col] = entries.data
    return _decompose(dense)


def _decompose(dense: Array) -> Batch:
    _, values, vectors = np.linalg.svd(dense, full_matrices=False)
    return values[:, ::-1], vectors[:, ::-1]


def _large(
    matrix: sparse.csr_array,
    cells: Array,
    below: float,
    extra: int,
    accuracy: float,
    kernel: Array | None,
) -> Batch:
    """Iterate on one component, with more and more vectors until they hold all that is wanted."""
    (height, width), random = matrix.shape, np.random.default_rng(0)
    vectors = np.empty((0, width)) if kernel is None else np.linalg.qr(kernel.T).Q.T
    if kernel is not None and extra == 1:
        least = least_singular_vector(matrix, vectors)
        if least is not None:
            vectors = np.vstack([vectors, least])
            return np.linalg.norm(matrix @ vectors.T, axis=0)[None], vectors[None]

    most = min(MAX_VECTORS, max(MAX_ITERATED // (height + width), 8), width // 4)
    most = min(most, width // 40) if width <= MAX_DENSE else most
    # A flat bundle has a stalk's worth of zeros, and spare vectors speed up the last wanted one.
    stalk = min(width // len(np.unique(cells)), most - extra - 1)
    n_zeros = max(width - height, stalk, 0) if kernel is None and below >= 0 else len(vectors)
    size, solve = n_zeros + extra + 1 + extra // 4, None
    while len(vectors) < size <= most:
        solve = solve or Preconditioner(matrix, cells, RESOLUTION)
        start = np.vstack([vectors, random.standard_normal((size - len(vectors), width))])
        values, vectors = lobpcg(matrix, solve, start, below, extra, accuracy)
        if (values <= below).sum() + extra <= size:
            return values[None], vectors[None]
        size = min(2 * size, most)
    if width > MAX_DENSE:
        raise TooManyVectors(
            f"This needs more than {most} vectors in a connected part with {width} unknowns, and "
            f"above {MAX_DENSE} unknowns that is the limit. Ask for less (betti in place of a "
            "basis, or fewer eigenpairs), or analyse a smaller part of the complex."
        )
    triangle, step = np.zeros((0, width)), max(BATCH_ENTRIES // width, width)
    for first in range(0, height, step):
        stacked = np.vstack([triangle, matrix[first : first + step].toarray()])
        triangle = np.asarray(np.linalg.qr(stacked, "r"))
    return _decompose(np.pad(triangle, ((0, width - len(triangle)), (0, 0)))[None])
