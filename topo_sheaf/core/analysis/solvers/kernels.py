"""Ranks, kernels and gaps, which all depend on telling zero singular values from small ones."""

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array
from topo_sheaf.core.analysis.solvers.singular_values import Spectrum, least_singular_values
from topo_sheaf.core.analysis.solvers.system import LinearSystem

#: A singular value is zero up to the noise ratio 1, non-zero above this one, and undecided between.
UNDECIDED_UP_TO = 4
#: The relative residual that is enough to tell a singular value from zero.
ROUGH_ACCURACY = 1e-2


def matrix_rank(system: LinearSystem, is_bundle: bool = False) -> int:
    """Return the rank of a system, without a basis of any large kernel.

    `is_bundle` says that it is δ₀ of invertible maps, whose sections vanish at no node.
    """
    system = system.scale_rows().transpose_wide()
    spectrum = least_singular_values(system, extra=1, accuracy=ROUGH_ACCURACY)
    unclear = (spectrum.noise_ratios > 1) & (spectrum.noise_ratios <= UNDECIDED_UP_TO)
    if unclear.any() and not system.precision.is_given:
        raise RuntimeError(
            "The answer cannot be decided at the precision of these maps: the singular value "
            f"{spectrum.values[unclear][0]:.2g} may or may not be a rounded zero. Compute the maps "
            "in float64 from the start, or state their relative error with tolerance=."
        )
    zero = spectrum.noise_ratios <= 1
    if is_bundle and _vanishes_on_a_cell(spectrum.vectors[:, zero], system.col_cells):
        raise RuntimeError(
            "The number of sections cannot be decided in float64: products of the maps along long "
            "cycles span too many orders of magnitude. Use maps that are closer to orthogonal."
        )
    return system.matrix.shape[1] - int(zero.sum())


def _vanishes_on_a_cell(vectors: sparse.csc_array, cells: Array) -> bool:
    """Tell whether some vector nearly vanishes on a cell of its own component."""
    entries = vectors.tocoo()
    keys = cells[entries.row].astype(np.int64) * vectors.shape[1] + entries.col
    squares = np.bincount(np.unique(keys, return_inverse=True)[1], entries.data**2)
    return bool((squares < (1000 * RESOLUTION) ** 2).any())


def mark_zeros(spectrum: Spectrum, count: int) -> Array:
    """Mark which singular values are the `count` zeros that the rank calls for."""
    zero = spectrum.noise_ratios <= 1
    if zero.sum() != count:
        raise RuntimeError(
            f"The kernel cannot be told from the lowest modes: {zero.sum()} singular values are as "
            f"small as rounding, where the rank calls for {count}. This happens when maps differ "
            "in size by many orders, or their products grow along long paths. Use betti for the "
            "dimension, or maps that are closer to orthogonal and computed in float64."
        )
    return zero


def kernel(system: LinearSystem, rank: int) -> sparse.csc_array:
    """Return an orthonormal basis of the kernel of a system whose rank is known."""
    width = system.matrix.shape[1]
    if rank == width:
        return sparse.csc_array((width, 0))
    spectrum = least_singular_values(system.scale_rows(), extra=1, accuracy=ROUGH_ACCURACY)
    return spectrum.vectors[:, mark_zeros(spectrum, width - rank)]


def least_nonzero(system: LinearSystem, rank: int, known: Array | None = None) -> float:
    """Return the least non-zero singular value of a system whose rank is known and not 0.

    It is found sooner if `known` has rows that give a basis of the kernel of every large component.
    """
    system = system.transpose_wide()
    n_zeros = system.matrix.shape[1] - rank
    known = known if n_zeros else np.empty((0, rank))
    spectrum = least_singular_values(system, extra=1, accuracy=1e-5, kernel=known)
    return float(np.min(spectrum.values[~mark_zeros(spectrum, n_zeros)]))
