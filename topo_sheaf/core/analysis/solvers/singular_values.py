"""The least singular values of a system, component by component, and which of them are zero."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array
from topo_sheaf.core.analysis.solvers.component import (
    BATCH_ENTRIES,
    MAX_SMALL,
    solve_large,
    solve_small,
)
from topo_sheaf.core.analysis.solvers.system import LinearSystem


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Some singular values of a system.

    Attributes
    ----------
    values : numpy.ndarray
        The singular values.
    noise_ratios : numpy.ndarray
        Each value, divided by the most that rounding could have made of a zero. Up to 1, the
        value counts as zero.
    vectors : scipy.sparse.csc_array
        The right singular vectors, as columns.
    """

    values: Array
    noise_ratios: Array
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

    # Sort rows and columns by component, and components by size: the matrix is then block diagonal.
    order = np.lexsort((heights, widths))
    order = order[widths[order] > 0]
    position = np.full(len(widths), len(widths))
    position[order] = np.arange(len(order))
    rows, cols = (position[labels].argsort(kind="stable") for labels in (row_labels, col_labels))
    matrix = system.matrix[rows][:, cols]
    row_starts, col_starts = (np.append(0, sizes[order].cumsum()) for sizes in (heights, widths))

    entries, indices, owners = [np.empty(0)], [cols[:0]], [order[:0]]
    for start, stop in _batches(heights[order], widths[order]):
        members, span = order[start:stop], slice(col_starts[start], col_starts[stop])
        part = matrix[row_starts[start] : row_starts[stop], span]
        width, limit = widths[members[0]], limits[members, None]
        if width <= MAX_SMALL and heights[members[-1]] * width <= BATCH_ENTRIES:
            values, vectors = solve_small(part, heights[members])
        else:
            cells = system.col_cells[cols[span]]
            known = None if kernel is None else kernel[:, cols[span]]
            values, vectors = solve_large(part, cells, limit.item(), extra, accuracy, known)
        kept = np.arange(values.shape[1]) < (values <= limit).sum(1, keepdims=True) + extra
        owner = kept.nonzero()[0]
        entries.append(vectors[kept].ravel())
        indices.append(cols[span].reshape(-1, width)[owner].ravel())
        owners.append(members[owner])

    owner = np.concatenate(owners)
    arrays = np.concatenate(entries), np.concatenate(indices), np.append(0, widths[owner].cumsum())
    vectors = sparse.csc_array(arrays, shape=(len(cols), len(owner)))
    n_cycles = (heights - widths + np.bincount(owner, minlength=len(widths))).clip(min=1)
    return compare_with_rounding(system, vectors, RESOLUTION * scales[owner], n_cycles[owner])


def compare_with_rounding(
    system: LinearSystem, vectors: sparse.csc_array, floor: Array | float, n_cycles: Array | int
) -> Spectrum:
    """Measure the singular values of `vectors`, and compare each with the effect of rounding.

    With v and u the right and left singular vectors, errors N in the matrix change the value by at
    most |u|ᵀ N |v|. Rounding errors are at most half of N. Maps that were computed carry a few
    times more, but of either sign, so those add in squares, once for each independent cycle.
    `floor` is the least value that float64 arithmetic can tell from zero.
    """
    images = system.matrix @ vectors
    values = np.sqrt(images.power(2).sum(0))
    tiny = np.finfo(float).tiny
    left = images @ sparse.diags_array(1 / (values + tiny))  # Unit vectors, so nothing overflows.
    terms = abs(left).multiply(system.noise @ abs(vectors))
    bound = terms.sum(0)
    if not system.precision.is_given:
        bound = bound / 2 + 8 * np.minimum(bound, np.sqrt(n_cycles * terms.power(2).sum(0)))
    return Spectrum(values, values / (floor + bound + tiny), vectors)


def _batches(heights: Array, widths: Array) -> Iterator[tuple[int, int]]:
    """Cut components, sorted by width and then height, into runs of about one shape."""
    padded = 2 ** np.ceil(np.log2(np.maximum(heights, widths)))
    starts = np.flatnonzero(np.diff(padded, prepend=0) + np.diff(widths, prepend=0) * 1j)
    for start, stop in zip(starts, np.append(starts, len(widths))[1:], strict=True):
        fits = (
            int(BATCH_ENTRIES / padded[start] / widths[start]) if widths[start] <= MAX_SMALL else 0
        )
        for first in range(start, stop, max(fits, 1)):
            yield first, min(first + max(fits, 1), stop)
